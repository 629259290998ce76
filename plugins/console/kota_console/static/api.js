// Asking the gateway: as its owner, with the key that a link bought, or as an admin or a user, with a token.

import { parse, stringify } from "./exact.js";

const REFUSED_TOKEN = "The gateway does not accept this token. It may be mistyped, revoked or expired.";
const stored = () => JSON.parse(sessionStorage.getItem("kota") ?? "null");

export const isSignedIn = () => stored() !== null;

export const isUser = () => stored()?.role === "user";

/** Why the gateway has signed this tab out, if it has. */
export let farewell = "";

export async function post(path, given, headers = {}, read = JSON.parse) {
  const request = { method: "POST", headers: { "content-type": "application/json", ...headers }, body: stringify(given) };
  let response, answer;
  try {
    response = await fetch(path, request);
    answer = read(await response.text());
  } catch {
    document.getElementById("offline").hidden = false;
    throw Object.assign(new Error("The gateway does not answer. Is it still running?"), { isOffline: true });
  }
  document.getElementById("offline").hidden = true;
  if (response.ok) return answer;
  const isRefusedToken = response.status === 401 && "authorization" in headers;
  const message = isRefusedToken ? REFUSED_TOKEN : answer.error?.message ?? answer.error;
  throw Object.assign(new Error(message), { status: response.status, signsOut: isRefusedToken || answer.signed_out });
}

const askAs = ({ role, headers }, action, given, read) => post(`ui/${role}/${action}`, given, headers, read);

export async function ask(action, given = {}, read = JSON.parse) {
  if (!isSignedIn()) throw new Error(farewell || "You are signed out.");
  try {
    return await askAs(stored(), action, given, read);
  } catch (error) {
    if (error.signsOut) forget(error.message);
    throw error;
  }
}

/** For an answer that holds a server's or a user's own numbers. */
export const askExactly = (action, given) => ask(action, given, parse);

export async function signInWithCode(code) {
  const { key } = await askAs({ role: "owner", headers: { "x-kota-console": code } }, "sign_in", {});
  sessionStorage.setItem("kota", JSON.stringify({ role: "owner", headers: { "x-kota-console": key } }));
}

export async function signInWithToken(token) {
  const odd = token.trim().match(/[^ -~]/u)?.[0];
  if (odd) throw new Error(`A token has only plain characters, and this one has ${odd} (U+${odd.codePointAt(0).toString(16).toUpperCase()}). Paste it again without that.`);
  const way = { role: "user", headers: { authorization: `Bearer ${token.trim()}` } };
  await askAs(way, "accounts", { link: "" }).catch((error) => {
    if (error.status !== 403) throw error;
    way.role = "admin";
    return askAs(way, "overview", {});
  });
  sessionStorage.setItem("kota", JSON.stringify(way));
}

export async function signOut() {
  if (stored().role === "owner") await ask("sign_out");
  forget("");
}

function forget(why) {
  farewell = why;
  sessionStorage.removeItem("kota");
  dispatchEvent(new Event("hashchange"));
}

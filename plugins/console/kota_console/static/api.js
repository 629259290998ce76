// Asking the gateway: as its owner, with the key that a link bought, or as an admin or a user, with a token.

const stored = () => JSON.parse(sessionStorage.getItem("kota") ?? "null");

export const isSignedIn = () => stored() !== null;

export const isUser = () => stored()?.role === "user";

export async function post(path, given, headers = {}) {
  const request = { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(given) };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The gateway does not answer. Is it still running?");
  });
  const answer = await response.json();
  if (response.status === 401 && isSignedIn()) forget();
  if (!response.ok) throw Object.assign(new Error(answer.error?.message ?? answer.error), { status: response.status });
  return answer;
}

const askAs = ({ role, headers }, action, given) => post(`ui/${role}/${action}`, given, headers);

export const ask = (action, given = {}) => askAs(stored(), action, given);

export async function signInWithCode(code) {
  const { key } = await askAs({ role: "owner", headers: { "x-kota-console": code } }, "sign_in", {});
  sessionStorage.setItem("kota", JSON.stringify({ role: "owner", headers: { "x-kota-console": key } }));
}

export async function signInWithToken(token) {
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
  forget();
}

function forget() {
  sessionStorage.removeItem("kota");
  dispatchEvent(new Event("hashchange"));
}

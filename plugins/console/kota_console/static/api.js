// Asking the gateway: as its owner, with the key that a link bought, or as an admin, with a token.

const stored = () => JSON.parse(sessionStorage.getItem("kota") ?? "null");

export const isSignedIn = () => stored() !== null;

async function post({ role, headers }, action, given) {
  const request = { method: "POST", headers: { "content-type": "application/json", ...headers }, body: JSON.stringify(given) };
  const response = await fetch(`ui/${role}/${action}`, request).catch(() => {
    throw new Error("The gateway does not answer. Is it still running?");
  });
  const answer = await response.json();
  if (response.status === 401 && isSignedIn()) forget();
  if (!response.ok) throw new Error(answer.error?.message ?? answer.error);
  return answer;
}

export const ask = (action, given = {}) => post(stored(), action, given);

export async function signInWithCode(code) {
  const { key } = await post({ role: "owner", headers: { "x-kota-console": code } }, "sign_in", {});
  sessionStorage.setItem("kota", JSON.stringify({ role: "owner", headers: { "x-kota-console": key } }));
}

export async function signInWithToken(token) {
  const way = { role: "admin", headers: { authorization: `Bearer ${token.trim()}` } };
  await post(way, "overview", {});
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

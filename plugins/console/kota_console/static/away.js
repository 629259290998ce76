// Leaving for a sign-in page, and coming back. What the answer must match stays in this tab, so no other can use it.

export const randomText = () => Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export function leave(url, back, kept) {
  if (new URL(back).origin !== location.origin) {
    throw new Error(`A sign-in comes back to ${new URL(back).origin}. Open this page there, or have console.url corrected.`);
  }
  sessionStorage.setItem("kota-away", JSON.stringify({ ...kept, back, from: location.hash }));
  location.assign(url);
}

/** If a sign-in page has sent the browser here: what `leave` kept, and the answer's `query`. */
export function cameBack() {
  const [, place, query] = location.hash.match(/^#back\/([^?]*)\?(.*)/) ?? [];
  if (place === undefined) return null;
  const kept = JSON.parse(sessionStorage.getItem("kota-away") ?? "null");
  sessionStorage.removeItem("kota-away");
  history.replaceState(null, "", kept?.from || "#accounts");
  if (!kept?.back.endsWith(`/back/${place}`)) throw new Error("That sign-in was not begun in this tab, so nothing was connected.");
  return { ...kept, query };
}

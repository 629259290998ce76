// Signing in at the team's own issuer, for users who have no token of KOTA's.

import { post, signInWithToken } from "./api.js";
import { leave, randomText } from "./away.js";

const BACK = new URL("ui/back/-", location.href).href;

export const offersIssuer = async () => (await post("ui/owner/ways", {})).issuer;

export async function leaveForIssuer() {
  const [state, verifier] = [randomText(), randomText()];
  const { url } = await post("oidc/begin", { redirect_uri: BACK, state, verifier });
  leave(url, BACK, { state, verifier });
}

export async function finishAtIssuer({ state, verifier, query }) {
  const answer = new URLSearchParams(query);
  if (answer.get("state") !== state) throw new Error("That sign-in was not begun in this tab.");
  if (!answer.has("code")) throw new Error(`You were not signed in: ${answer.get("error")}.`);
  await signInWithToken((await post("oidc/finish", { redirect_uri: BACK, code: answer.get("code"), verifier })).token);
}

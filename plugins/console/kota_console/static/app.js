// Signing in, and choosing the page.

import { accountsPage, finishConnecting } from "./accounts.js";
import { isSignedIn, isUser, signInWithCode, signInWithToken, signOut } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { cameBack } from "./away.js";
import { el, fill, heading, labelled, reporting } from "./dom.js";
import { historyPage } from "./history.js";
import { finishAtIssuer, leaveForIssuer, offersIssuer } from "./issuer.js";
import { bundlesPage, serversPage } from "./switches.js";
import { toolsPage } from "./tools.js";
import { usagePage } from "./usage.js";

const USERS_PAGES = { accounts: ["Accounts", accountsPage] };
const OWNERS_PAGES = {
  servers: ["Servers", serversPage],
  bundles: ["Bundles", bundlesPage],
  tools: ["Tools", toolsPage],
  history: ["History", historyPage],
  usage: ["Usage", usagePage],
  approvals: ["Approvals", approvalsPage],
};
const [nav, main] = [document.querySelector("nav"), document.querySelector("main")];

async function signInPage() {
  const token = el("input", { type: "password", required: true, autocomplete: "off" });
  const submit = async () => {
    await signInWithToken(token.value);
    await show();
  };
  const isForUser = location.hash.startsWith("#accounts");
  return [
    heading("Sign in"),
    isForUser
      ? el("p", "To connect your accounts, first show who you are, as your assistant does.")
      : el("p", "On the gateway's machine, run ", el("code", "kota ui"), " and open the link that it prints."),
    (await offersIssuer()) && el("p", el("button.primary", { click: leaveForIssuer }, "Use your organisation's sign-in")),
    el("form.bar", { submit }, labelled(isForUser ? "Your token" : "Or enter your own or an admin's token", token), el("button.primary", "Sign in")),
  ];
}

async function show() {
  const code = location.hash.match(/^#code=(.+)/)?.[1];
  if (code) {
    history.replaceState(null, "", "#servers");
    await reporting(() => signInWithCode(code))();
  }
  await reporting(async () => {
    const answer = cameBack();
    if (answer) await (answer.verifier ? finishAtIssuer : finishConnecting)(answer);
  })();
  nav.hidden = !isSignedIn();
  if (nav.hidden) return fill(main, await signInPage());
  const PAGES = isUser() ? USERS_PAGES : OWNERS_PAGES;
  const [, named, rest] = location.hash.match(/^#(\w+)\/?(.*)/) ?? [];
  const [key, hash] = [Object.hasOwn(PAGES, named) ? named : Object.keys(PAGES)[0], location.hash];
  const links = Object.entries(PAGES).map(([each, [title]]) => el("a", { href: `#${each}`, "aria-current": each === key && "page" }, title));
  fill(nav, links, el("button", { click: signOut }, "Sign out"));
  const content = await PAGES[key][1](decodeURIComponent(rest ?? ""));
  if (hash !== location.hash || !isSignedIn()) return;
  fill(main, content).querySelector("h1").focus();
  document.title = `${PAGES[key][0]} · KOTA`;
}

addEventListener("hashchange", reporting(show));
reporting(show)();

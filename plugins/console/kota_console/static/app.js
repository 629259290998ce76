// Signing in, and choosing the page.

import { isSignedIn, signInWithCode, signInWithToken, signOut } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { el, fill, heading, labelled, reporting } from "./dom.js";
import { historyPage } from "./history.js";
import { bundlesPage, serversPage } from "./switches.js";
import { toolsPage } from "./tools.js";
import { usagePage } from "./usage.js";

const PAGES = {
  servers: ["Servers", serversPage],
  bundles: ["Bundles", bundlesPage],
  tools: ["Tools", toolsPage],
  history: ["History", historyPage],
  usage: ["Usage", usagePage],
  approvals: ["Approvals", approvalsPage],
};
const [nav, main] = [document.querySelector("nav"), document.querySelector("main")];

function signInPage() {
  const token = el("input", { type: "password", required: true, autocomplete: "off" });
  const submit = async () => {
    await signInWithToken(token.value);
    await show();
  };
  return [
    heading("Sign in"),
    el("p", "On the gateway's machine, run ", el("code", "kota ui"), " and open the link that it prints."),
    el("form.bar", { submit }, labelled("Or enter an admin's token", token), el("button.primary", "Sign in")),
  ];
}

async function show() {
  const code = location.hash.match(/^#code=(.+)/)?.[1];
  if (code) {
    history.replaceState(null, "", "#servers");
    await reporting(() => signInWithCode(code))();
  }
  nav.hidden = !isSignedIn();
  if (nav.hidden) return fill(main, signInPage());
  const [, named, rest] = location.hash.match(/^#(\w+)\/?(.*)/) ?? [];
  const [key, hash] = [Object.hasOwn(PAGES, named) ? named : "servers", location.hash];
  const links = Object.entries(PAGES).map(([each, [title]]) => el("a", { href: `#${each}`, "aria-current": each === key && "page" }, title));
  fill(nav, links, el("button", { click: signOut }, "Sign out"));
  const content = await PAGES[key][1](decodeURIComponent(rest ?? ""));
  if (hash !== location.hash || !isSignedIn()) return;
  fill(main, content).querySelector("h1").focus();
  document.title = `${PAGES[key][0]} · KOTA`;
}

addEventListener("hashchange", reporting(show));
reporting(show)();

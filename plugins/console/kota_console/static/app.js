// Signing in, and choosing the page.

import { accountsPage, finishConnecting } from "./accounts.js";
import { addPage } from "./adding.js";
import { farewell, isSignedIn, isUser, signInWithCode, signInWithToken, signOut } from "./api.js";
import { cameBack } from "./away.js";
import { bundlesPage } from "./bundles.js";
import { button, el, fill, form, heading, labelled, reporting } from "./dom.js";
import { historyPage } from "./history.js";
import { homePage } from "./home.js";
import { finishAtIssuer, leaveForIssuer, offersIssuer } from "./issuer.js";
import { address, leavePage, restorePlace } from "./place.js";
import { secretsPage } from "./secrets.js";
import { serversPage } from "./servers.js";
import { sessionsPage } from "./sessions.js";
import { toolsPage } from "./tools.js";
import { usagePage } from "./usage.js";

const USERS_PAGES = { accounts: ["Accounts", accountsPage] };
// A third item names the page under whose link it stands.
const OWNERS_PAGES = {
  home: ["Home", homePage],
  sessions: ["Sessions", sessionsPage],
  servers: ["Servers", serversPage],
  add: ["Add a server", addPage, "servers"],
  tools: ["Tools", toolsPage],
  history: ["History", historyPage],
  usage: ["Usage", usagePage],
  bundles: ["Bundles", bundlesPage],
  secrets: ["Secrets", secretsPage],
};
const [nav, main] = [document.querySelector("nav"), document.querySelector("main")];
let turn = 0;

async function signInPage(why) {
  const token = el("input", { type: "password", required: true, autocomplete: "off" });
  const submit = async () => {
    await signInWithToken(token.value);
    await show();
  };
  const isForUser = location.hash.startsWith("#accounts");
  return [
    heading("Sign in"),
    why && el("p.warning", why),
    isForUser
      ? el("p", "To connect your accounts, first show who you are, as your assistant does.")
      : el("p", "On the gateway's machine, run ", el("code", "kota ui"), " and open the link that it prints."),
    (await offersIssuer()) && el("p", el("button.primary", { click: leaveForIssuer }, "Use your organisation's sign-in")),
    form(".bar", submit, labelled(isForUser ? "Your token" : "Or enter your own or an admin's token", token), el("button.primary", "Sign in")),
  ];
}

async function show() {
  leavePage();
  const [own, code] = [++turn, location.hash.match(/^#code=([\w-]+)/)?.[1]];
  let refusal;
  if (code) {
    history.replaceState(null, "", "#home");
    await signInWithCode(code).catch((error) => (refusal = error.message)); // a tab that is signed in stays so
  }
  await reporting(async () => {
    const answer = cameBack();
    if (answer) await (answer.verifier ? finishAtIssuer : finishConnecting)(answer);
  })();
  nav.hidden = !isSignedIn();
  if (nav.hidden) return fill(main, await signInPage(refusal ?? farewell));
  const [pages, { page, rest }] = [isUser() ? USERS_PAGES : OWNERS_PAGES, address()];
  const key = Object.hasOwn(pages, page) ? page : Object.keys(pages)[0];
  const [title, make, under = key] = pages[key];
  const links = Object.entries(pages).filter(([, each]) => !each[2]).map(([each, [text]]) => el("a", { href: `#${each}`, "aria-current": each === under && "page" }, text));
  fill(nav, links, button("Sign out", null, signOut));
  const content = await make(key === page ? rest : "").catch((error) => [heading(title), el("p.warning", error.message), button("Try again", null, show)]);
  if (own !== turn) return;
  main.replaceChildren();
  restorePlace(fill(main, content));
  document.title = `${main.querySelector("h1").textContent} · KOTA`;
}

addEventListener("hashchange", reporting(show));
reporting(show)();

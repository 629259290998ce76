// A user's own accounts at servers and services.

import { ask } from "./api.js";
import { leave, randomText } from "./away.js";
import { confirmed, el, fill, heading, labelled, list, say, state } from "./dom.js";
import { waitingCalls } from "./waiting.js";

export async function finishConnecting({ name, session, query }) {
  await ask("finish_sign_in", { name, query, session });
  say(`${name} is connected.`);
}

function keyForm({ name, title, fields, where, connected }, draw) {
  const inputs = fields.map((field) => el("input", { type: "password", required: true, autocomplete: "off", "aria-label": `${field} for ${title}` }));
  const submit = async () => {
    await ask("save_keys", { name, values: Object.fromEntries(fields.map((field, n) => [field, inputs[n].value])) });
    say(`${title} is connected.`);
    await draw();
  };
  return el("div.inset",
    el("form.bar", { submit }, fields.map((field, n) => labelled(field, inputs[n])),
      el(connected ? "button" : "button.primary", { "aria-label": `${connected ? "Replace" : "Save"} ${title}` }, connected ? "Replace" : "Save")),
    where && el("span.quiet", `Make one at ${where}.`));
}

function row(account, draw) {
  const { name, title, fields, connected } = account;
  const connect = async () => {
    const session = randomText();
    const { url, back } = await ask("begin_sign_in", { name, session });
    leave(url, back, { name, session });
  };
  const disconnect = async () => {
    if (!(await confirmed(`Disconnect ${title}?`, fields ? "Your keys for it are deleted." : "You would have to sign in again.", "Disconnect it"))) return;
    await ask("disconnect", { name, keys: Boolean(fields) });
    say(`${title} is disconnected.`);
    await draw();
  };
  return el("div.item",
    el("div.row", el("strong.grow", title), state(connected ? "connected" : "not connected"),
      !fields && el(connected ? "button" : "button.primary", { "aria-label": `${connected ? "Sign in again to" : "Connect"} ${title}`, click: connect }, connected ? "Sign in again" : "Connect"),
      connected && el("button", { "aria-label": `Disconnect ${title}`, click: disconnect }, "Disconnect")),
    fields && keyForm(account, draw));
}

/** `rest` comes from a link: whom it is for, and the server or bundle that has asked. */
export async function accountsPage(rest) {
  const [, link, source] = rest.match(/^([^/]*)\/?(.*)/s);
  const node = el("div");
  const draw = async () => {
    const { user, accounts } = await ask("accounts", { link });
    const asked = accounts.filter((each) => each.sources.includes(source));
    const others = accounts.filter((each) => !asked.includes(each));
    fill(node,
      el("p", "You are ", el("strong", user), ". Only your own calls use these accounts."),
      asked.length > 0 && [el("h2", "Your assistant has asked for"), list(asked.map((each) => row(each, draw))), others.length > 0 && el("h2", "Others")],
      (others.length > 0 || !asked.length) && list(others.map((each) => row(each, draw)), "No server or service here takes an account of your own."));
  };
  await draw().catch((error) => fill(node, el("p.failed", error.message), el("a", { href: "#accounts" }, "Go to your own accounts")));
  return [heading("Your accounts"), await waitingCalls(), node];
}

// Adding a server: from the registry, or by its command or URL.

import { ask } from "./api.js";
import { code, el, fill, form, heading, labelled, list, say } from "./dom.js";
import { address, href, setParams } from "./place.js";

const field = (title, about, control) => el("label.field", el("span", title), about && el("span.quiet.prose", about), control);
const input = (name, more = {}) => el("input", { name, autocomplete: "off", spellcheck: "false", ...more });

function addingForm(action, name, fields, given) {
  const toClients = el("input", { type: "checkbox", checked: true });
  const submit = async () => {
    say((await ask(action, { name: name.value.trim(), to_clients: toClients.checked, ...given() })).message);
    location.hash = href("servers", name.value.trim());
  };
  return form(".card.padded", submit, field("Name", "It stands before the names of its tools.", name), fields,
    el("label.check", toClients, " Give it to the clients that are set up"), el("div.bar", el("button.primary", "Add and start it")));
}

function byHand() {
  const [target, lines] = [input("target", { required: true, placeholder: "npx -y PACKAGE" }), el("textarea", { name: "values", rows: 2, spellcheck: "false" })];
  const pair = (line, index) => {
    const found = line.match(/^\s*(?:export\s+)?([^\s=:]+)\s*[=:]\s*(.*?)\s*$/);
    if (!found) throw new Error(`Variables or headers, entry ${index + 1}: expected NAME=VALUE.`);
    return [found[1], found[2].replace(/^(["'])(.*)\1$/, "$2")];
  };
  const given = () => ({ target: target.value, values: Object.fromEntries(lines.value.split("\n").filter((line) => line.trim()).map(pair)) });
  return addingForm("add_server", input("name", { required: true }), [
    field("Command or URL", null, target),
    field("Variables or headers", "One NAME=VALUE a line. For a key, write ${secret:NAME}, and then set it under Secrets.", lines),
  ], given);
}

function suggestedName(listed) {
  const [publisher, own = ""] = listed.split("/");
  return /^(remote[-_])?(mcp([-_](servers?|remote))?|server)$/i.test(own) ? publisher.split(".").at(-1) : own;
}

async function listedPage(listed) {
  const [version, name] = [address().params.version ?? "latest", suggestedName(listed)];
  const { entry, fields, deprecated } = await ask("listed_form", { listed, version, name });
  const controls = fields.map(({ name: key, required, secret, choices, default: usual }) => {
    const control = choices.length
      ? el("select", { name: key, required }, el("option", { value: "" }, "–"), choices.map((each) => el("option", each)))
      : input(key, { required, type: secret ? "password" : "text", placeholder: usual });
    if (required && usual && !secret) control.value = usual;
    return control;
  });
  const about = (each) => [each.description, each.required ? "Required." : "Optional.", each.secret && "It goes to your secret store."].filter(Boolean).join(" ");
  const given = () => ({ listed, version, values: Object.fromEntries(controls.map((control) => [control.name, control.value])) });
  return [
    heading(`${listed} ${version}`), el("p.prose", entry.description), deprecated && el("p.warning", "Its publisher has deprecated it."),
    el("h2", entry.url ? "Its entry" : "Its entry, a program that runs with your rights"), code({ ...entry, description: undefined }),
    addingForm("add_listed", input("name", { required: true, value: name }), fields.map((each, index) => field(each.name, about(each), controls[index])), given),
  ];
}

export async function addPage(listed) {
  const { why_not_manage: why } = await ask("overview");
  if (why) throw new Error(why);
  if (listed) return listedPage(listed);
  const [words, found] = [input("words", { type: "search", required: true, value: address().params.q }), el("div", { "aria-live": "polite" })];
  const row = ({ name, version, description }) => el("div.row.item",
    el("div.grow", el("a", { href: href("add", name, { version }) }, el("strong", name)), " ", el("span.quiet", version), el("div.quiet", description)));
  const search = async () => {
    setParams({ q: words.value });
    const { servers, more } = await ask("find_listed", { words: words.value });
    fill(found, list(servers.map(row), "No listed server matches. Try one word of its name."), more && el("p.quiet", "There are more. Add a word."));
  };
  if (words.value) await search().catch((error) => fill(found, el("p.problem", error.message)));
  return [
    heading("Add a server"),
    form(".bar", search, labelled("Search the registry", words), el("button", "Search")), found,
    el("h2", "Or by its command or URL"), byHand(),
  ];
}

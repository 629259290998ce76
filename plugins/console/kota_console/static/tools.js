// Searching as a model would, and trying a tool through a form made from its schema.

import { ask, askExactly } from "./api.js";
import { code, count, el, fill, form, heading, labelled, list, state } from "./dom.js";
import { address, href, setParams } from "./place.js";
import { waitingCalls } from "./waiting.js";

const IMAGE_TYPES = /^image\/(png|jpeg|gif|webp)$/;
const MEANINGS = { hidden: "It runs, but is not listed.", ask: "It runs only after a yes.", off: "It is switched off.", deny: "It is denied." };
/** What has been typed, by tool. It is only in memory, since it may hold a key. */
const drafts = new Map();

function shown({ result, tokens }) {
  const block = (each) => {
    if (each?.type === "image" && IMAGE_TYPES.test(each.mimeType)) return el("img", { alt: "The tool's image", src: `data:${each.mimeType};base64,${each.data}` });
    return code(each?.type === "text" ? each.text : each);
  };
  const hasContent = Array.isArray(result.content) && result.content.length > 0;
  return el("div.card.padded",
    el("div", state(result.isError ? "error" : "ok"), " ", el("span.number", `about ${count(tokens, "token")}`)),
    hasContent ? result.content.map(block) : code(result.structuredContent ?? result),
    hasContent && result.structuredContent && el("details", el("summary", "Its structured content"), code(result.structuredContent)));
}

function why({ verdict, reasons, kind, source }) {
  const link = (reason) => {
    if (reason.name.includes("PinFilter")) return el("a", { href: "#home" }, "Read the change");
    return reason.then === "off" && el("a", { href: href(kind === "bundle" || !source ? "bundles" : "servers", source) }, "Go to its switch");
  };
  return verdict !== "allow" && el("div.warning", el("strong", MEANINGS[verdict]),
    reasons.filter((reason) => reason.then !== "allow").map((reason) => el("div", `It is ${reason.says} (${reason.source}: ${reason.name}). `, link(reason))));
}

async function trial(name, { definition, readOnly }) {
  const [{ argumentsForm }, { again }] = [await import("./form.js"), address().params];
  const recorded = again && (await askExactly("record", { id: Number(again) })).arguments;
  if (recorded?.constructor === Object) drafts.set(name, { data: recorded });
  if (!drafts.has(name)) drafts.set(name, {});
  const [fields, output] = [el("div.arguments"), el("div", { "aria-live": "polite" })];
  const check = argumentsForm(fields, definition.inputSchema, drafts.get(name));
  const submit = async () => {
    const given = check();
    fill(output, given && el("p.quiet", "Running…"));
    if (!given) return fields.querySelector("[aria-invalid=true]")?.focus();
    fill(output, shown(await askExactly("call", { name, arguments: given }).finally(() => fill(output))));
  };
  const node = form(".card.padded", submit, fields,
    el("div.row.flush", el("button.primary", "Run"), el("span.quiet", readOnly ? "It only reads." : "This really runs the tool, which may change something.")));
  node.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && node.requestSubmit());
  return [node, await waitingCalls(), output];
}

async function toolPage(name) {
  const tool = await askExactly("tool", { name });
  const { definition, verdict } = tool;
  return [
    heading(name), why(tool),
    definition && [
      el("p.prose", String(definition.description ?? "")),
      !["off", "deny"].includes(verdict) && (await trial(name, tool)),
      el("details", el("summary", "The definition that a model gets"), code(definition)),
    ],
  ];
}

export async function toolsPage(name) {
  if (name) return toolPage(name);
  const { tools } = await ask("overview");
  const [query, output] = [el("input", { name: "q", type: "search", placeholder: "What do you want to do?", value: address().params.q }), el("div")];
  const row = (tool) => el("div.row.item", el("div.grow", el("a.name", { href: href("tools", tool.name) }, tool.name),
    el("div.quiet", tool.summary ?? String(tool.description ?? "").split("\n")[0]), tool.why && el("div.quiet.blocked", `It is ${tool.why}.`)));
  const search = async () => {
    const words = query.value.trim();
    setParams({ q: words || null });
    if (!words) return fill(output, list([...tools].sort((a, b) => b.kind.localeCompare(a.kind)).map(row), "No tools are known yet."));
    const answer = await ask("call", { name: "kota_search", arguments: { query: words } });
    const { tools: best = [], more = [] } = answer.result.structuredContent ?? {};
    const unseen = tools.filter((tool) => !tool.usable && tool.name.toLowerCase().includes(words.toLowerCase()));
    fill(output, list([...best, ...more].map(row), "Nothing matched."),
      unseen.length > 0 && [el("h2", "What a model does not find"), list(unseen.map(row))], el("h2", "What a model gets"), shown(answer));
  };
  await search();
  return [heading("Tools"), form(".bar", search, labelled("Search as a model would", query), el("button.primary", "Search")), output];
}

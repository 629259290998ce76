// Searching as a model would, and trying a tool through a form made from its schema.

import { ask } from "./api.js";
import { code, count, el, fill, heading, labelled, list, state } from "./dom.js";

const IMAGE_TYPES = /^image\/(png|jpeg|gif|webp)$/;
const link = (name) => el("a.name", { href: `#tools/${encodeURIComponent(name)}` }, name);

function shown({ result, tokens }) {
  const block = (each) => {
    if (each?.type === "image" && IMAGE_TYPES.test(each.mimeType)) return el("img", { alt: "The tool's image", src: `data:${each.mimeType};base64,${each.data}` });
    return code(each?.type === "text" ? each.text : each);
  };
  const blocks = Array.isArray(result.content) && result.content.length ? result.content.map(block) : code(result.structuredContent ?? result);
  return [el("div", state(result.isError ? "error" : "ok"), " ", el("span.number", `about ${count(tokens, "token")}`)), blocks];
}

/** A control for one argument. `read` gives its value, or undefined when it is left empty. */
function control(name, declared, required) {
  const options = (declared?.anyOf ?? [declared ?? {}]).filter((option) => option.type !== "null");
  const schema = { ...declared, ...(options.length === 1 && options[0]) };
  const types = [schema.type].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : undefined;
  const choices = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  const attributes = { name, required, placeholder: schema.default != null && JSON.stringify(schema.default) };
  let input, parse;
  if (choices) {
    input = el("select", attributes, el("option", { value: "" }, "–"), choices.map((choice, index) => el("option", { value: index }, String(choice))));
    parse = (index) => choices[index];
  } else if (type === "integer" || type === "number") {
    [input, parse] = [el("input", { ...attributes, type: "number", step: type === "integer" ? 1 : "any" }), Number];
  } else {
    input = el("textarea", { ...attributes, rows: type === "string" ? 1 : 3 });
    parse = (text) => (type === "string" ? text : fromJson(name, text, type === undefined));
  }
  const kind = choices ? "" : type === "object" || type === "array" ? `${type}, as JSON` : (type ?? "text or JSON");
  const title = el("span", el("span.name", name), " ", el("span.quiet", [kind, required && "required"].filter(Boolean).join(", ")));
  const node = el("label.field", title, schema.description && el("span.quiet.prose", String(schema.description)), input);
  return { name, node, read: () => (input.value === "" ? undefined : parse(input.value)) };
}

function fromJson(name, text, mayBeText) {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (mayBeText) return text;
    throw new Error(`${name}: ${error.message}`);
  }
}

async function trialPage(name) {
  const { definition, readOnly } = await ask("tool", { name });
  const { properties, required } = definition.inputSchema;
  const fields = Object.entries(properties ?? {}).map(([key, schema]) => control(key, schema, Array.isArray(required) && required.includes(key)));
  const free = !fields.length && definition.inputSchema.additionalProperties !== false && control("arguments", { type: "object" }, false);
  const [output, run] = [el("div", { "aria-live": "polite" }), el("button.primary", "Run")];
  const submit = async () => {
    if (run.ariaBusy === "true") return;
    const given = free ? (free.read() ?? {}) : Object.fromEntries(fields.map((field) => [field.name, field.read()]));
    run.ariaBusy = "true";
    fill(output, el("p.quiet", "Running…"));
    try {
      fill(output, el("div.card.padded", shown(await ask("call", { name, arguments: given }))));
    } finally {
      run.ariaBusy = "false";
    }
  };
  return [
    heading(name),
    el("p.prose", String(definition.description ?? "")),
    el("form.card.padded", { submit }, [...fields, free].map((field) => field.node), run, " ",
      el("span.quiet", readOnly ? "It only reads." : "This really runs the tool, which may change something.")),
    output,
    el("details", el("summary", "The definition that a model gets"), code(definition)),
  ];
}

export async function toolsPage(name) {
  if (name) return trialPage(name);
  const tools = (await ask("overview")).tools.filter((tool) => tool.usable);
  const [query, output] = [el("input", { type: "search", placeholder: "What do you want to do?" }), el("div", { "aria-live": "polite" })];
  const row = (tool) => el("div.row.item", el("div.grow", link(tool.name), el("div.quiet", tool.summary ?? String(tool.description ?? "").split("\n")[0])));
  const submit = async () => {
    if (!query.value.trim()) return fill(output, list(tools.map(row), "No tools are known yet."));
    const answer = await ask("call", { name: "kota_search", arguments: { query: query.value } });
    const { tools: best = [], more = [] } = answer.result.structuredContent ?? {};
    const found = [...best, ...more];
    fill(output, list(found.map(row), "Nothing matched."), el("h2", "What a model gets"), el("div.card.padded", shown(answer)));
  };
  await submit();
  return [heading("Tools"), el("form.bar", { submit, role: "search" }, labelled("Search as a model would", query), el("button.primary", "Search")), output];
}

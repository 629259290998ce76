// The history of calls, with filters and each call's detail.

import { ask } from "./api.js";
import { code, el, fill, heading, labelled, list, live, number, periodPicker, state } from "./dom.js";

const OUTCOMES = ["ok", "error", "denied", "cancelled"];

function detailOf(record) {
  const part = (title, value, setting) => [el("h2", title), value == null ? el("p.quiet", `Not kept. Set ${setting} = true under [audit] in kota.toml.`) : code(value)];
  const facts = [`Record ${record.id}`, `caller ${record.caller}`, `from ${record.source}`, record.method, record.via && `through ${record.via}`];
  const error = record.error ? [el("h2", record.outcome === "denied" ? "Reason" : "Error"), code(record.error)] : [];
  return [el("div.quiet", facts.filter(Boolean).join(" · ")), error, part("Arguments", record.arguments, "arguments"), part("Result", record.result, "results")];
}

function rowOf(record) {
  const detail = el("div.inset");
  const toggle = async () => fill(detail, detailOf(await ask("record", { id: record.id })));
  return el("details.item", { toggle },
    el("summary.row", { "aria-label": `${record.name}, ${record.outcome}, record ${record.id}` },
      el("span.number", new Date(record.at).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" })),
      el("span.grow", el("span.name", record.name), " ", el("span.quiet", record.client ?? record.caller)),
      el("span.number", `${number(record.duration_ms)} ms`, record.result_bytes !== null && `, ${number(record.result_bytes)} bytes`),
      state(record.outcome)),
    detail);
}

export async function historyPage() {
  const [node, rows] = [el("div"), new Map()];
  const change = () => refresh();
  const period = periodPicker(change);
  const inputs = Object.fromEntries(["name", "source", "client"].map((key) => [key, el("input", { type: "search", input: change })]));
  inputs.outcome = el("select", { change }, el("option", { value: "" }, "Any"), OUTCOMES.map((outcome) => el("option", outcome)));
  const filters = () => Object.fromEntries(Object.entries(inputs).map(([key, input]) => [key, input.value]));
  // A row is made once, so that it stays open as new ones come.
  const row = (record) => rows.get(record.id) ?? rows.set(record.id, rowOf(record)).get(record.id);
  const draw = ({ records, recordsOwner }) => fill(node,
    !recordsOwner && el("p.quiet", 'Your own clients\' calls are recorded only with record = "all" under [audit] in kota.toml.'),
    list(records.map(row), "No call matches."));
  const refresh = await live(node, () => ask("history", { hours: Number(period.value), filters: filters() }), draw);
  const titles = { name: "Tool", source: "Server or bundle", client: "Client", outcome: "Outcome" };
  return [heading("History"), el("div.bar", labelled("Period", period), Object.entries(titles).map(([key, title]) => labelled(title, inputs[key]))), node];
}

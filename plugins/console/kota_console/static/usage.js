// Charts of calls, errors and token cost.

import { ask } from "./api.js";
import { count, el, fill, heading, number } from "./dom.js";
import { SINCE, filterBar } from "./filters.js";

const MOST_BARS = 10;
const BYTES_PER_TOKEN = 4;
const when = (at) => new Date(at).toLocaleString(undefined, { dateStyle: "short", timeStyle: "short" });
const card = (title, ...content) => el("section.card.padded", el("h2", title), content);

function columns(timeline, key, noun, style) {
  const values = timeline.map((step) => step[key]);
  const [top, total] = [Math.max(...values), values.reduce((sum, value) => sum + value)];
  const bar = (value, x) => el(style, { x: x + 0.1, width: 0.8, y: top - value, height: value }, el("title", `${when(timeline[x].at)}: ${count(value, noun)}`));
  const summary = `${count(total, noun)}; at most ${number(top)} in one bar`;
  return [
    el("svg", { viewBox: `0 0 ${values.length} ${top || 1}`, preserveAspectRatio: "none", role: "img", "aria-label": summary }, values.map(bar)),
    el("div.ends.quiet", el("span", when(timeline[0].at)), el("span", "now")),
    el("div.quiet", summary),
  ];
}

function bars(rows, key, valueOf) {
  const sums = new Map();
  for (const row of rows) sums.set(row[key], (sums.get(row[key]) ?? 0) + valueOf(row));
  const largest = [...sums].filter(([, value]) => value > 0).sort((a, b) => b[1] - a[1]).slice(0, MOST_BARS);
  const bar = (value) => el("svg", { viewBox: `0 0 ${largest[0][1]} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, el("rect", { width: value, height: 1 }));
  return largest.length ? largest.map(([name, value]) => el("div.meter", el("span.name", name), bar(value), el("span.number", number(value)))) : el("p.quiet", "None.");
}

export async function usagePage() {
  const node = el("div.charts");
  const draw = async (filters) => {
    const [usage, { tools }] = await Promise.all([ask("usage", { filters }), ask("overview")]);
    fill(node,
      card("Calls", columns(usage.timeline, "calls", "call", "rect")),
      card("Failed or denied", columns(usage.timeline, "errors", "failure", "rect.error")),
      card("Tokens in every tool list", bars(tools.filter((tool) => tool.listed && tool.usable), "source", (tool) => tool.tokens)),
      card("Tokens in results", bars(usage.sources, "source", (row) => row.result_bytes / BYTES_PER_TOKEN)),
      card("Most called tools", bars(usage.tools, "name", (row) => row.calls)),
      card("Tokens of listed tools that were never used", bars(usage.unused, "source", (tool) => tool.tokens)));
  };
  const bar = filterBar({ since: { ...SINCE, initial: "1d", placeholder: "1d" } }, draw);
  await bar.run();
  return [heading("Usage"), bar.node, node];
}

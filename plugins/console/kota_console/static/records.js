// Records of the history as a live list, a page at a time, with each one's detail and their export.

import { ask, askExactly } from "./api.js";
import { button, code, count, el, fill, number, state, when } from "./dom.js";
import { rounded, stringify } from "./exact.js";
import { polling, rows } from "./live.js";
import { address, href, setParams } from "./place.js";

const MOST_PAGES_AGAIN = 50;
export const notRecorded = () => el("p.warning", "Your own clients' calls are recorded only with ", el("code", 'record = "all"'), " under [audit] in kota.toml.");

function detailOf({ keeps, ...record }) {
  const missing = (key, setting) => {
    if (key === "result" && record.outcome !== "ok") return "There is none.";
    return keeps[key] ? "It was not kept at that time." : `Not kept. For later calls, set ${setting} = true under [audit] in kota.toml.`;
  };
  const part = (title, key, setting) => [el("h2", title), record[key] == null ? el("p.quiet", missing(key, setting)) : code(record[key])];
  const facts = { Record: record.id, User: record.user, Caller: record.caller, Client: record.client, From: record.source, Folder: record.folder, Through: record.via, Rule: record.rule, "Yes by": record.approver };
  const isTool = record.method === "tools/call";
  return [
    el("p.quiet.prose", Object.entries(facts).filter(([, value]) => value).map(([key, value]) => `${key}: ${value}`).join(" · ")),
    record.error && [el("h2", record.outcome === "denied" ? "Reason" : "Error"), code(record.error)],
    part("Arguments", "arguments", "arguments"),
    record.method !== "kota/change" && (record.result != null || !record.error) && part("Result", "result", "results"),
    el("div.bar",
      record.session && address().page !== "sessions" && el("a.button", { href: href("sessions", record.session) }, "Its session"),
      isTool && !record.user && el("a.button", { href: href("tools", record.name, { again: record.id }) }, "Try it again")),
  ];
}

function rowOf(record, isStory) {
  const time = el("span.number.time", when(record.at));
  const details = record.arguments == null ? "" : typeof record.arguments === "string" ? record.arguments : stringify(record.arguments);
  if (record.kind === "event") return el("div.row.item.event", time, el("span.grow", el("strong", record.name), " ", el("span.quiet", details)));
  const [detail, opened] = [el("div.inset"), () => new Set(address().params.open?.split(",").filter(Boolean))];
  const toggle = async ({ target }) => {
    const ids = opened();
    ids[target.open ? "add" : "delete"](String(record.id));
    if (target.isConnected) setParams({ open: [...ids].join(",") || null });
    if (target.open && !detail.firstChild) fill(detail, detailOf(await askExactly("record", { id: record.id })));
  };
  const who = record.kind === "change" ? `by ${record.caller}` : isStory ? "" : record.user ?? record.client ?? record.caller;
  const notes = [who, !isStory && record.via && `through ${record.via}`, record.rule && !record.error && `rule "${record.rule}"`, record.approver && `yes by ${record.approver}`];
  return el(record.kind === "change" ? "details.item.event" : "details.item", { toggle, open: opened().has(String(record.id)) },
    el("summary.row", { id: `record-${record.id}` }, time,
      el(isStory && record.via ? "span.grow.nested" : "span.grow", el("span.name", record.name), " ", el("span.quiet", notes.filter(Boolean).join(" · ")),
        record.error ? el("span.quiet.error.line", record.error) : details.length > 2 && el("span.quiet.line", details.slice(0, 300))),
      record.kind === "call" && el("span.number", `${number(record.duration_ms)} ms`, record.tokens !== null && ` · ${count(record.tokens, "token")}`),
      state(record.outcome)),
    detail);
}

async function download(filters, form) {
  const pieces = [];
  for (let before = 0; before !== null; ) {
    const piece = await ask("export", { filters, form, before });
    pieces.unshift(new Blob([piece.text]));
    before = piece.before;
  }
  const url = URL.createObjectURL(new Blob(pieces));
  el("a", { href: url, download: `kota-${filters.session ?? "history"}.${form}` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** A session's story runs downwards, and the history has the newest first. `told` gets each answer. */
export function recordList(isStory, told) {
  const card = rows((record) => record.id, (record) => rowOf(record, isStory), { whenEmpty: "No record matches.", versionOf: (record) => record.id });
  let view = null;
  const inOrder = () => [...view.records.values()].sort((a, b) => a.instant.localeCompare(b.instant) || a.id - b.id);
  const take = (own, answer, changes) => {
    if (own !== view) return;
    Object.assign(view, changes);
    answer.records.forEach((record, index) => view.records.set(record.id, { ...rounded(record), arguments: record.arguments, instant: answer.instants[index] }));
    earlier.hidden = !view.more;
    if (answer.records.length || !view.records.size) card.show(isStory ? inOrder() : inOrder().reverse());
    return told(answer, view.filters);
  };
  const goBack = async (own) => {
    const answer = await askExactly("history", { filters: own.filters, before: own.first });
    await take(own, answer, { more: answer.more, first: answer.records[0]?.id, pages: own.pages + 1, seen: own.seen ?? answer.seen });
  };
  const earlier = el("p", { hidden: true }, button("Show earlier records", null, async () => {
    await goBack(view);
    setParams({ pages: view.pages });
  }));
  polling(card, async () => {
    for (let own = view, more = own?.seen !== undefined; more && own === view; ) {
      const answer = await askExactly("news", { filters: own.filters, seen: own.seen });
      await take(own, answer, { seen: answer.seen });
      more = answer.more;
    }
  });
  return {
    node: el("div", isStory ? [earlier, card] : [card, earlier]),
    exports: [["CSV", "csv"], ["JSON lines", "jsonl"]].map(([title, form]) => button(`Export ${title}`, null, () => download(view.filters, form))),
    async load(filters) {
      const pages = view ? 1 : Math.min(Number(address().params.pages) || 1, MOST_PAGES_AGAIN);
      if (view) setParams({ pages: null });
      const own = (view = { filters, records: new Map(), first: 0, pages: 0, more: true });
      while (own === view && own.more && own.pages < pages) await goBack(own);
    },
  };
}

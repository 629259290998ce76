// The sessions of all clients, and each one's timeline.

import { ask } from "./api.js";
import { button, count, el, fill, heading, number, state, titled, when } from "./dom.js";
import { SINCE, UNTIL, filterBar } from "./filters.js";
import { live, rows } from "./live.js";
import { address, href, setParams } from "./place.js";
import { notRecorded, recordList } from "./records.js";

const AT_A_TIME = 50;
const nameOf = (session) => [session.user, session.client].filter(Boolean).join(", ") || session.caller || "A client";
const figures = (session) => [
  el("span.number", count(session.calls, "call"), session.errors > 0 && el("span.error", `, ${number(session.errors)} failed`), ` · ${count(session.tokens, "token")}`),
  state(session.is_open ? "open" : "ended"),
];

export async function sessionRows(wanted, told = () => {}) {
  const card = rows((session) => `${session.id} ${session.caller} ${session.user}`, (session) => el("div.row.item",
    el("span.number.time", when(session.started)),
    el("div.grow", el("a", { href: href("sessions", session.id) }, el("strong", nameOf(session))), " ", el("span.quiet", session.folder)),
    figures(session)), { whenEmpty: "No session is open or on record." });
  const note = el("div");
  const refresh = await live(card, () => ask("sessions", wanted()), (answer) => {
    card.show(answer.sessions);
    fill(note, !answer.recordsOwner && notRecorded());
    told(answer);
  });
  return { node: el("div", card, note), refresh };
}

async function storyPage(id) {
  const [title, facts] = [heading("Session"), el("div")];
  let shown;
  const records = recordList(true, ({ session, recordsOwner }) => {
    if (shown === (shown = JSON.stringify(session))) return;
    title.textContent = `Session of ${nameOf(session)}`;
    fill(facts, el("div.row.flush", el("span.quiet.grow", [session.id, session.folder, `from ${when(session.started)}`].filter(Boolean).join(" · ")), figures(session)),
      session.marks.length > 0 && el("p.warning", `Rules have marked it: ${session.marks.join(", ")}.`),
      !recordsOwner && !session.calls && notRecorded());
  });
  const bar = filterBar({ since: SINCE, until: UNTIL }, (filters) => records.load({ ...filters, session: id }));
  await bar.run();
  return [el("div.title", title, records.exports), facts, bar.node, records.node];
}

export async function sessionsPage(id) {
  if (id) return storyPage(id);
  let [most, filters] = [Number.parseInt(address().params.most) || AT_A_TIME, {}];
  const earlier = el("p", button("Show earlier sessions", null, () => {
    setParams({ most: (most += AT_A_TIME) });
    return refresh();
  }));
  const { node, refresh } = await sessionRows(() => ({ filters, most }), ({ more }) => (earlier.hidden = !more));
  const bar = filterBar({ since: SINCE, until: UNTIL }, async (typed) => {
    await ask("sessions", { filters: typed, most: 1 }); // a time that cannot be read leaves the list as it is
    filters = typed;
    await refresh();
  });
  await bar.run();
  return [titled("Sessions"), bar.node, node, earlier];
}

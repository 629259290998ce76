// The history of all calls, with filters.

import { ask } from "./api.js";
import { count, el, fill, number, titled } from "./dom.js";
import { SINCE, UNTIL, filterBar } from "./filters.js";
import { notRecorded, recordList } from "./records.js";

export async function historyPage() {
  const summary = el("div");
  let counted;
  const records = recordList(false, async (answer, filters) => {
    if (counted === filters && !answer.records.length) return;
    counted = filters;
    const { calls, errors } = await ask("totals", { filters });
    if (counted === filters) fill(summary, !answer.recordsOwner && notRecorded(), el("p.quiet", `${count(calls, "tool call")}, ${number(errors)} failed or denied`));
  });
  const { servers } = await ask("overview");
  const bar = filterBar({
    since: { ...SINCE, initial: "1d" },
    until: UNTIL,
    name: { title: "Tool", placeholder: "a part" },
    source: { title: "Server or bundle", hints: servers.map((server) => server.name) },
    client: { title: "Client" },
    user: { title: "User" },
    outcome: { title: "Outcome", choices: ["ok", "error", "denied", "cancelled"] },
  }, records.load);
  await bar.run();
  return [titled("History", records.exports), bar.node, summary, records.node];
}

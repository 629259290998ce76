// The first screen: what needs the user.

import { ask } from "./api.js";
import { Board } from "./board.js";
import { button, count, el, fill, heading, reporting, say } from "./dom.js";
import { live, rows } from "./live.js";
import { href } from "./place.js";
import { sessionRows } from "./sessions.js";
import { waitingCalls } from "./waiting.js";

const DIFF_STYLES = { "+": "span.added", "-": "span.removed" };
const RECENT = 5;
const section = (title, ...content) => el("section.needs", el("h2", title), content);

async function changedTools(board) {
  const refused = new Set();
  const row = ({ name, digest, diff, invisible, ...change }) => {
    const approve = async () => {
      try {
        say((await ask("approve", { name, digest })).message);
      } catch (error) {
        refused.add(digest);
        throw error;
      } finally {
        card.show((await ask("held_back")).changes);
      }
    };
    digests.set(name, digest);
    return el("div.item",
      el("div.row", el("span.grow", el("strong.name", name), " ", el("span.quiet", change.new ? "is new" : "has changed")),
        board.data.why_not_approve ? el("span.quiet", board.data.why_not_approve) : button("Approve", name, approve, ".primary")),
      el("div.inset", invisible && el("p.warning", `Beware: it holds what you cannot see: ${invisible}.`),
        el("pre", { tabindex: 0 }, diff.split("\n").slice(2).map((line) => el(DIFF_STYLES[line[0]] ?? "span", `${line}\n`)))));
  };
  // A difference is not replaced by itself: what is approved must be what was read.
  const digests = new Map();
  const versionOf = ({ name, digest }) => (digests.has(name) && !refused.has(digests.get(name)) ? digests.get(name) : digest);
  const card = rows((change) => change.name, row, { versionOf, settles: true });
  await live(card, () => ask("held_back"), ({ changes }) => {
    for (const name of digests.keys()) if (!changes.some((each) => each.name === name)) digests.delete(name);
    card.show(changes);
  });
  return section("Changed tools, held back until you approve", card);
}

function updates() {
  const card = rows((each) => each.name, ({ name, current, latest, error }) => el("div.row.item",
    el("span.grow", el("strong", name), " ", el("span.quiet", error ? `could not be checked: ${error}` : `${current} → ${latest}`)),
    !error && el("a.button", { href: href("servers", name, { tab: "version" }), "aria-label": `Review the update of ${name}` }, "Review")));
  reporting(async () => card.show((await ask("updates", { fresh: false })).updates.filter((each) => each.latest !== each.current)))();
  return section("Updates", card);
}

export async function homePage() {
  const [board, summary] = [new Board(), el("p.quiet")];
  const failed = rows((server) => server.name, ({ name, last_error: error }) => el("div.row.item",
    el("div.grow", el("a", { href: href("servers", name) }, el("strong", name)), el("div.quiet.error.prose", error)),
    el("a.button", { href: href("servers", name, { tab: "log" }), "aria-label": `Log of ${name}` }, "Log"),
    !board.data.why_not_manage && button("Retry", name, () => board.change("restart_server", { name }))));
  await board.start(section("Failed servers", failed), ({ servers, tools }) => {
    failed.show(servers.filter((server) => server.state === "failed"));
    const running = servers.filter((server) => server.state === "running").length;
    fill(summary, el("a", { href: "#servers" }, count(servers.length, "server")), `, ${running} running · `, el("a", { href: "#tools" }, count(tools.filter((tool) => tool.usable).length, "tool")));
  });
  const [waiting, changed, sessions] = await Promise.all([waitingCalls(), changedTools(board), sessionRows(() => ({ filters: {}, most: RECENT }))]);
  return [
    heading("Home"), summary,
    el("div.all-needs", waiting, changed, board.node, !board.data.why_not_manage && updates(),
      el("p.card.padded.calm", el("span.ok", "✓ "), "Nothing needs you: no call waits, no tool is held back, and no server has failed.")),
    el("h2", "Latest sessions"), sessions.node,
  ];
}

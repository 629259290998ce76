// Tools that are held back because their server has changed them.

import { ask } from "./api.js";
import { el, fill, heading, list, say } from "./dom.js";

const STYLES = { "+": "span.added", "-": "span.removed" };

export async function approvalsPage() {
  const node = el("div");
  const row = ({ name, digest, diff, ...change }) => {
    const click = async () => {
      try {
        say((await ask("approve", { name, digest })).message);
      } finally {
        await draw();
      }
    };
    return el("div.item",
      el("div.row", el("span.grow", el("strong.name", name), " ", el("span.quiet", change.new ? "is new" : "has changed")),
        el("button.primary", { "aria-label": `Approve ${name}`, click }, "Approve")),
      el("div.inset", el("pre", { tabindex: 0 }, diff.split("\n").map((line) => el(STYLES[line[0]] ?? "span", `${line}\n`)))));
  };
  // Not redrawn by itself: what is approved must be what was read.
  const draw = async () => fill(node, list((await ask("held_back")).changes.map(row), "No tool is held back. To pin a server's tools as they are now, run kota approve."));
  await draw();
  return [heading("Approvals"), node];
}

// A server's version: locking it, reading what an update changes, and going back.

import { ask } from "./api.js";
import { button, confirmed, count, el, fill, list, say } from "./dom.js";

const changeRow = ({ name, change, what, rules, description, invisible }) => el("div.row.item", el("div.grow",
  el("strong.name", name), " ", el(`span.${change}`, change), " ", el("span.quiet", what.join(", ")),
  description && el("div.quiet.prose", String(description)),
  rules.length > 0 && el("div.quiet.blocked", `Rules about it: ${rules.join(", ")}`),
  invisible && el("p.warning", `Beware: it holds what you cannot see: ${invisible}.`)));

export async function versionTab(name, board) {
  const node = el("div.card.padded");
  const change = async (action, given = {}) => {
    await board.change(action, { name, ...given });
    await draw();
  };
  const preview = async (output) => {
    fill(output, el("p.quiet", "Installing it beside the version in use, and comparing their tools…"));
    const update = await ask("preview_update", { name }).finally(() => fill(output));
    fill(output,
      el("h2", update.is_new ? `${update.current} → ${update.new}, with ${count(update.new_packages.length, "new package")}` : `${update.current} stays.`),
      update.notes.map((note) => el("p.quiet", note)),
      update.is_new && [list(update.changes.map(changeRow), "Its tools are the same."),
        el("div.bar", button(`Switch to ${update.new}`, null, () => change("update_server", { mark: update.mark }), ".primary"))]);
  };
  const rollBack = async () => (await confirmed(`Roll back ${name}?`, "Every session gets the version that it had before.", "Roll it back")) && change("roll_back");
  const check = async () => {
    const found = (await ask("updates", { fresh: true })).updates.find((each) => each.name === name);
    const news = found && found.latest !== found.current ? `${found.latest} is out.` : "There is no update.";
    say(found?.error ?? (found?.held_back ? `${news} ${found.held_back} is held back, as too young.` : news));
  };
  const draw = async () => {
    const output = el("div", { "aria-live": "polite" });
    fill(node, (await ask("updates", { fresh: false })).unlocked.includes(name)
      ? [el("p", "It may run another release at any start. Lock it to keep this one, and to be told of updates."), button("Lock its version", null, () => change("lock_server"), ".primary")]
      : [el("p", "A locked server of npx, uvx or docker changes only when you switch. You see first what an update does to its tools."),
        el("div.bar", button("Check for updates", null, check), button("Look at its update", null, () => preview(output)), button("Roll back", null, rollBack)), output]);
  };
  await draw();
  return node;
}

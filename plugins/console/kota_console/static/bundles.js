// KOTA's own bundles, with their switches.

import { Board } from "./board.js";
import { confirmed, el, heading, state } from "./dom.js";
import { rows } from "./live.js";
import { href } from "./place.js";

const stateOf = (bundle) => (bundle.error ? "failed" : bundle.locked ? "locked" : bundle.unavailable ? "not set up" : bundle.enabled ? "enabled" : "disabled");
const whyOf = (bundle) => bundle.error ?? (bundle.locked ? "It is in locked_bundles in kota.toml." : bundle.is_needed ? "The console needs it, so only a shell can switch it off." : bundle.unavailable);

function row(board, bundle) {
  const { key, needed_by: others } = bundle;
  const agrees = () => !others.length || confirmed(`Switch off ${key}?`, `These need it, and stop with it: ${others.join(", ")}.`, "Switch it off");
  return el("div.row.item",
    board.toggle("bundle", key, bundle.enabled || bundle.autoEnabled, bundle.locked || bundle.is_needed, agrees),
    el("div.grow", el("a", { href: href("bundles", key) }, el("strong", key)), el("div.quiet", bundle.description), whyOf(bundle) && el("div.quiet.blocked", whyOf(bundle))),
    state(stateOf(bundle)));
}

export async function bundlesPage(key) {
  const board = new Board();
  const [card, tools] = [rows((bundle) => bundle.key, (bundle) => row(board, bundle), { whenEmpty: "None is installed." }), board.toolRows("It has no tools now.")];
  const node = await board.start([card, key && [el("h2", "Tools"), tools]], (data) => {
    card.show(data.bundles.filter((bundle) => !key || bundle.key === key));
    tools.show(data.tools.filter((tool) => tool.kind === "bundle" && tool.source === key));
  });
  return [heading(key || "Bundles"), node];
}

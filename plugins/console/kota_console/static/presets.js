// Presets: what is switched off, under a name.

import { button, confirmed, el, form, labelled } from "./dom.js";
import { rows } from "./live.js";

const described = (off) => (off.length ? `Switches off: ${off.join(", ")}.` : "Switches nothing off.");

export function presets(board) {
  const use = async (name) => {
    const { off, presets: all } = board.data;
    const isSaved = !off.length || all.some((each) => each.in_use);
    if (isSaved || (await confirmed(`Use ${name}?`, `No preset has your present switches, so they would be lost. Off now: ${off.join(", ")}.`, "Use it"))) {
      await board.change("use_preset", { name });
    }
  };
  const card = rows((preset) => preset.name, ({ name, off, in_use: inUse }) => el("div.row.item",
    el("div.grow", el("strong", name), el("div.quiet", described(off))),
    inUse && el("span.state.ok", "in use"),
    button("Use", name, () => use(name)),
    button("Delete", name, async () => (await confirmed(`Delete the preset ${name}?`, described(off), "Delete it")) && board.change("delete_preset", { name })),
  ), { whenEmpty: "A preset remembers what is switched off, such as for work or for home." });
  const input = el("input", { name: "preset", required: true, maxlength: 200, autocomplete: "off" });
  const save = async () => {
    const name = input.value.trim();
    const earlier = board.data.presets.find((each) => each.name === name);
    if (earlier && !(await confirmed(`Replace the preset ${name}?`, described(earlier.off), "Replace it"))) return;
    await board.change("save_preset", { name, replace: Boolean(earlier) });
    input.value = "";
  };
  return { show: card.show, nodes: [el("h2", "Presets"), card, form(".bar", save, labelled("Save the switches as", input), el("button", "Save preset"))] };
}

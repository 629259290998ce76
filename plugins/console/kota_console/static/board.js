// What the pages with switches share: the overview, kept current, and changing something in it.

import { ask } from "./api.js";
import { count, el, fill, say, state } from "./dom.js";
import { live, rows } from "./live.js";
import { href } from "./place.js";

export class Board {
  node = el("div");
  #problem = el("p.problem");

  /** `content` is what the page shows, and `draw` brings that up to date. */
  async start(content, draw) {
    fill(this.node, this.#problem, content);
    this.refresh = await live(this.node, () => ask("overview"), (data) => {
      this.data = data;
      fill(this.#problem, data.problem);
      draw(data);
    });
    return this.node;
  }

  async change(action, given) {
    try {
      say((await ask(action, given)).message);
    } finally {
      await this.refresh().catch(() => {});
    }
  }

  /** The switch shows only what the gateway has said. `agrees` may ask before it goes off. */
  toggle(kind, name, on, locked = false, agrees = () => true) {
    const change = async ({ target }) => {
      try {
        if (!on || (await agrees())) await this.change("switch", { name: `${kind}:${name}`, on: !on });
      } finally {
        target.checked = on;
      }
    };
    return el("input", { type: "checkbox", role: "switch", "aria-label": `${kind} ${name}`, checked: on, disabled: locked, change });
  }

  toolRows(whenEmpty) {
    return rows((tool) => tool.name, (tool) => el("div.row.item",
      this.toggle("tool", tool.name, tool.on),
      el("div.grow", el("a.name", { href: href("tools", tool.name) }, tool.name), el("div.quiet", tool.summary),
        tool.why && el("div.quiet.blocked", `It is ${tool.why}.`)),
      tool.usable && !tool.listed && state("not listed"),
      el("span.number", count(tool.tokens, "token"))), { whenEmpty });
  }
}

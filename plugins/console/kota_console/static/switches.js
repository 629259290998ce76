// The pages of servers and of bundles, with their switches and the presets.

import { ask } from "./api.js";
import { code, count, el, fill, heading, labelled, list, live, reporting, say, state } from "./dom.js";
import { waitingCalls } from "./waiting.js";

/** What the two pages share: changing something, and showing one part of a row at a time. */
class Board {
  opened = new Map();

  async start(node, draw) {
    this.refresh = await live(node, () => ask("overview"), (data) => fill(node, data.problem && el("p.error", data.problem), draw(data)));
    return node;
  }

  async change(action, given) {
    try {
      const outcome = await ask(action, given);
      say(outcome.message);
    } finally {
      await this.refresh();
    }
  }

  toggle(kind, name, on, locked = false) {
    const change = (event) => this.change("switch", { name: `${kind}:${name}`, on: event.target.checked });
    return el("input", { type: "checkbox", role: "switch", "aria-label": `${kind} ${name}`, checked: on, disabled: locked, change });
  }

  opener(name, part) {
    const isOpen = this.opened.get(name) === part;
    const click = () => {
      this.opened.set(name, isOpen ? null : part);
      return this.refresh();
    };
    return el("button", { "aria-label": `${part} of ${name}`, "aria-expanded": String(isOpen), click }, part);
  }

  tools(data, kind, source, isSourceOn) {
    const rows = data.tools.filter((tool) => tool.kind === kind && tool.source === source).map((tool) => el("div.row.item",
      this.toggle("tool", tool.name, tool.on),
      el("div.grow", el("a.name", { href: `#tools/${encodeURIComponent(tool.name)}` }, tool.name), el("div.quiet", tool.summary)),
      isSourceOn && tool.on && !tool.usable && state("blocked"),
      el("span.number", count(tool.tokens, "token")),
    ));
    return el("div.inset", rows.length ? rows : el("p.quiet", "No tools are known."));
  }
}

function logOf(server) {
  const pane = code("");
  const draw = ({ lines }) => {
    const follows = pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 8;
    pane.textContent = lines.join("\n") || "Nothing has been logged yet.";
    if (follows) pane.scrollTop = pane.scrollHeight;
  };
  reporting(() => live(pane, () => ask("logs", { server }), draw))();
  return el("div.inset", pane);
}

function presets(board, names) {
  const button = (text, action, name) => el("button", { "aria-label": `${text} ${name}`, click: () => board.change(action, { name }) }, text);
  const rows = names.map((name) => el("div.row.item", el("span.grow", name), button("Use", "use_preset", name), button("Delete", "delete_preset", name)));
  return [el("h2", "Presets"), list(rows, "A preset remembers what is switched off, such as for work or for home.")];
}

export async function serversPage() {
  const board = new Board();
  const row = (data, { name, ...server }) => el("div.item",
    el("div.row",
      board.toggle("server", name, server.state !== "disabled", server.locked),
      el("div.grow", el("strong", name), server.locked && el("div.quiet", `The config has it off. Run: kota enable ${name}`),
        server.last_error && el("div.quiet.error.prose", server.last_error)),
      state(server.state),
      el("span.number", server.tools === null ? "not listed yet" : `${count(server.tools, "tool")}, ${count(server.tokens, "token")}`),
      board.opener(name, "Tools"),
      board.opener(name, "Log"),
    ),
    board.opened.get(name) === "Tools" && board.tools(data, "server", name, server.state !== "disabled"),
    board.opened.get(name) === "Log" && logOf(name),
  );
  const discover = async () => {
    say("Asking the servers…");
    const { pending } = await ask("discover");
    say(pending.length ? `Still waiting for ${pending.join(", ")}.` : "The servers have answered.");
    await board.refresh();
  };
  const node = await board.start(el("div"), (data) => [
    list(data.servers.map((server) => row(data, server)), "No servers are configured. Run kota setup or kota add."),
    data.servers.some((each) => each.tools === null && each.state === "stopped") && el("p", el("button", { click: discover }, "List the tools of new servers")),
    presets(board, data.presets),
  ]);
  const name = el("input", { required: true, maxlength: 200 });
  const submit = () => board.change("save_preset", { name: name.value });
  return [heading("Servers"), await waitingCalls(), node, el("form.bar", { submit }, labelled("Save the switches as", name), el("button", "Save preset"))];
}

export async function bundlesPage() {
  const board = new Board();
  const stateOf = (bundle) => (bundle.error ? "failed" : bundle.locked ? "locked" : bundle.unavailable ? "not set up" : bundle.enabled ? "enabled" : "disabled");
  const row = (data, bundle) => el("div.item",
    el("div.row",
      board.toggle("bundle", bundle.key, bundle.enabled || bundle.autoEnabled, bundle.locked),
      el("div.grow", el("strong", bundle.key), el("div.quiet", bundle.error ?? bundle.description)),
      state(stateOf(bundle)),
      board.opener(bundle.key, "Tools"),
    ),
    board.opened.get(bundle.key) && (bundle.unavailable ? el("p.inset.quiet", bundle.unavailable) : board.tools(data, "bundle", bundle.key, true)),
  );
  return [heading("Bundles"), await board.start(el("div"), (data) => list(data.bundles.map((bundle) => row(data, bundle)), "None is installed."))];
}

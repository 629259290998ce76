// The list of servers, and each one's page.

import { ask, askExactly } from "./api.js";
import { Board } from "./board.js";
import { button, code, confirmed, count, el, fill, form, heading, list, say, state, titled } from "./dom.js";
import { parse, stringify } from "./exact.js";
import { live, rows } from "./live.js";
import { address, href } from "./place.js";
import { presets } from "./presets.js";
import { secretList } from "./secrets.js";
import { versionTab } from "./versions.js";

const TABS = { tools: "Tools", log: "Log", entry: "Edit", secrets: "Secrets", version: "Version" };

function serverRows(board, whenEmpty) {
  return rows((server) => server.name, ({ name, ...server }) => el("div.row.item",
    board.toggle("server", name, server.state !== "disabled", server.locked),
    el("div.grow", el("a", { href: href("servers", name) }, el("strong", name)), " ", el("span.quiet", [server.version, server.project].filter(Boolean).join(" · ")),
      server.locked && el("div.quiet.blocked", `Its entry has it off. Edit that, or run: kota enable ${name}`),
      server.last_error && el("div.quiet.error.prose", server.last_error)),
    el("span.number", server.tools === null ? "not listed yet" : `${count(server.tools, "tool")} · ${count(server.tokens, "token")}`),
    state(server.state),
    !board.data.why_not_manage && server.state !== "disabled" && button(server.state === "failed" ? "Retry" : "Restart", name, () => board.change("restart_server", { name })),
  ), { whenEmpty });
}

async function leftOut(server) {
  const node = el("div");
  await live(node, () => ask("left_out", { server }), ({ tools }) => fill(node, tools.length > 0 && [
    el("h2", "Left out by its entry"),
    list(tools.map(({ tool, reason }) => el("div.row.item", el("div.grow", el("span.name", tool), el("div.quiet.blocked", `It is ${reason}.`)))), ""),
  ]));
  return node;
}

async function logTab(server) {
  const pane = code("");
  await live(pane, () => ask("logs", { server }), ({ lines }) => {
    const follows = pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 8;
    pane.textContent = lines.join("\n") || "Nothing has been logged yet.";
    if (follows) requestAnimationFrame(() => (pane.scrollTop = pane.scrollHeight));
  });
  return [el("div.card.padded", pane), el("p.quiet", "This is the end of it. For more: ", el("code", `kota logs ${server} -n 5000`))];
}

async function entryTab(name, board) {
  const text = el("textarea", { name: "entry", rows: 12, spellcheck: "false" });
  let seen;
  const load = async () => {
    const answer = await askExactly("server_entry", { name });
    [text.value, seen] = [stringify(answer.entry, 2), answer.seen];
  };
  const save = async () => {
    const entry = parse(text.value);
    if (entry?.constructor !== Object) throw new Error('Expected an object, such as {"command": "…"}.');
    const { warning } = await ask("preview_entry", { name, entry });
    if (warning && !(await confirmed("Hand its keys on?", `With this edit, ${warning}`, "Save it"))) return;
    await board.change("save_server", { name, entry, seen });
    await load();
  };
  const remove = async () => {
    if (!(await confirmed(`Remove ${name}?`, "Its entry leaves the config, and your clients lose its tools. To keep the entry, switch it off instead.", "Remove it"))) return;
    say((await ask("remove_server", { name })).message);
    location.hash = "#servers";
  };
  await load();
  return form(".card.padded", save,
    el("label.field", "Its entry in the config", el("span.quiet", "A key shows as ***, and stays as it is. For another host or program, type it again."), text),
    el("div.bar", el("button.primary", "Save"), button("Remove", name, remove, ".danger")));
}

async function serverPage(name) {
  const [board, tab] = [new Board(), Object.hasOwn(TABS, address().params.tab ?? "") ? address().params.tab : "tools"];
  const [card, tools] = [serverRows(board, "There is no such server."), board.toolRows("No tools are known. Restart it to list them.")];
  await board.start(card, (data) => {
    card.show(data.servers.filter((server) => server.name === name));
    tools.show(data.tools.filter((tool) => tool.kind === "server" && tool.source === name));
  });
  const project = board.data.servers.find((server) => server.name === name)?.project;
  const content = async () => {
    if (tab === "tools" || tab === "log") return tab === "log" ? logTab(name) : [tools, await leftOut(name)];
    if (board.data.why_not_manage) return el("p.warning", board.data.why_not_manage);
    if (tab === "entry") return project ? el("p.warning", `It is a project's server. Edit kota.project.toml in ${project}, and run kota trust.`) : entryTab(name, board);
    return tab === "secrets" ? secretList(name) : versionTab(name, board);
  };
  const tabs = Object.entries(TABS).map(([key, title]) => el("a", { href: href("servers", name, { tab: key }), "aria-current": key === tab && "page" }, title));
  return [
    heading(name), board.node,
    el("nav.tabs", { "aria-label": "This server" }, tabs, el("a", { href: href("history", "", { source: name }) }, "Calls")),
    await content().catch((error) => el("p.problem", error.message)),
  ];
}

export async function serversPage(name) {
  if (name) return serverPage(name);
  const board = new Board();
  const discover = async () => {
    const { pending } = await ask("discover");
    say(pending.length ? `Still waiting for ${pending.join(", ")}.` : "The servers have answered.");
    await board.refresh();
  };
  const [card, saved, unlisted] = [serverRows(board, "No servers are configured yet."), presets(board), el("p")];
  await board.start([card, unlisted, saved.nodes], (data) => {
    card.show(data.servers);
    saved.show(data.presets);
    fill(unlisted, data.servers.some((each) => each.tools === null && each.state === "stopped") && button("List the tools of new servers", null, discover));
  });
  const why = board.data.why_not_manage;
  return [titled("Servers", !why && el("a.button.primary", { href: "#add" }, "Add a server")), board.node, why && el("p.quiet", why)];
}

// The secret store. Values only ever go in.

import { ask } from "./api.js";
import { button, confirmed, el, form, heading, labelled, say, state } from "./dom.js";
import { live, rows } from "./live.js";

const valueInput = (label) => el("input", { type: "password", required: true, autocomplete: "off", "aria-label": label, placeholder: label && "New value" });

/** Those of one server, or all. */
export async function secretList(server) {
  const change = async (action, given) => {
    say((await ask(action, given)).message);
    await refresh();
  };
  const set = async (name, input) => {
    const isStored = (await ask("secrets")).secrets.some((each) => each.name === name && each.place);
    if (isStored && !(await confirmed(`Replace ${name}?`, "Its present value cannot be brought back.", "Replace it"))) return;
    await change("set_secret", { name, value: input.value });
    input.value = "";
  };
  const row = ({ name, place, servers }) => {
    const input = valueInput(`Value of ${name}`);
    const remove = async () => (await confirmed(`Remove ${name}?`, "Its value cannot be brought back.", "Remove it")) && change("remove_secret", { name });
    return form(".row.item", () => set(name, input),
      el("div.grow", el("strong.name", name), el("div.quiet", servers.length ? `Used by ${servers.join(", ")}` : "No server uses it")),
      place ? el("span.state.ok", place) : state("not set"),
      place !== "command" && [input, el("button", { "aria-label": `Set ${name}` }, "Set"), place && button("Remove", name, remove)]);
  };
  const card = rows((secret) => secret.name, row, { whenEmpty: server ? "Its entry names no secret." : "There are no secrets yet." });
  const refresh = await live(card, () => ask("secrets"), ({ secrets }) => card.show(secrets.filter((each) => !server || each.servers.includes(server))));
  const [name, value] = [el("input", { name: "secret", required: true, autocomplete: "off" }), valueInput()];
  return [
    card,
    !server && form(".bar", () => set(name.value.trim(), value), labelled("New secret", name), labelled("Its value", value), el("button", "Store")),
    el("p.quiet", "Write ", el("code", "${secret:NAME}"), " in a server's entry. It reads the value when it starts."),
  ];
}

export const secretsPage = async () => [heading("Secrets"), await secretList()];

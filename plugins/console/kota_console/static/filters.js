// A bar of filters, which are kept in the address.

import { el, labelled } from "./dom.js";
import { address, setParams } from "./place.js";

const TYPING_MS = 250;
export const SINCE = { title: "From", placeholder: "the beginning", hints: ["1h", "1d", "yesterday 15:00", "monday", "7d", "30d"] };
export const UNTIL = { title: "Until", placeholder: "now" };

/** `fields` has, by key, a `title`, and perhaps `choices`, `hints`, a `placeholder` or an `initial` value. */
export function filterBar(fields, apply) {
  const [{ params }, problem, inputs] = [address(), el("p.problem", { role: "alert" }), {}];
  const values = () => Object.fromEntries(Object.entries(inputs).map(([key, input]) => [key, input.value]));
  let [timer, turn] = [0, 0];
  const run = async () => {
    const own = ++turn;
    const message = await Promise.resolve(apply(values())).then(() => "", (error) => error.message);
    if (own === turn) problem.textContent = message;
  };
  const input = () => {
    setParams(Object.fromEntries(Object.entries(values()).map(([key, value]) => [key, value === (fields[key].initial ?? "") ? null : value])));
    clearTimeout(timer);
    timer = setTimeout(run, TYPING_MS);
  };
  const controls = Object.entries(fields).map(([name, { title, choices, hints, placeholder, initial }]) => {
    inputs[name] = choices
      ? el("select", { name, input }, el("option", { value: "" }, "Any"), choices.map((each) => el("option", each)))
      : el("input", { name, input, type: "search", placeholder, list: hints && `hints-${name}`, autocomplete: "off" });
    inputs[name].value = params[name] ?? initial ?? "";
    return [labelled(title, inputs[name]), hints && el("datalist", { id: `hints-${name}` }, hints.map((value) => el("option", { value })))];
  });
  return { node: el("div", el("div.bar.filters", controls), problem), values, run };
}

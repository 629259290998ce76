// JSON whose numbers stay as they were written. JavaScript would make 1234567890123456789 end in 800.
// Such a number is held as a marked text, which any library can copy.

const MARK = `\uE000${crypto.getRandomValues(new Uint32Array(2)).join("")}:`;
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");
const NUMBER = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

export const isExact = (value) => typeof value === "string" && value.startsWith(MARK);

/** The number that a text spells, or else that text. */
export const numberFrom = (text) => (!NUMBER.test(text) ? text : String(Number(text)) === text ? Number(text) : MARK + text);

export const textOf = (value) => (isExact(value) ? value.slice(MARK.length) : typeof value === "string" ? value : stringify(value));

export const stringify = (value, indent) => JSON.stringify(value, null, indent)?.replace(MARKED, "$1");

export function parse(text) {
  JSON.parse(text); // so that an error is about what was typed
  const mark = (token) => (token[0] === '"' ? token : JSON.stringify(numberFrom(token)));
  return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, mark));
}

/** With JavaScript's own numbers, for arithmetic. */
export const rounded = (value) => (value === undefined ? value : JSON.parse(stringify(value)));

function digitsOf(text) {
  const [, , whole = "", fraction = ""] = text.match(NUMBER) ?? [];
  return (whole + fraction).replace(/^0+|0+$/g, "");
}

/** The gateway keeps integers of any size, and decimals as doubles. Gives the path and text of each that it would round. */
export function tooPrecise(value, path = []) {
  if (value && typeof value === "object") return Object.entries(value).flatMap(([key, item]) => tooPrecise(item, [...path, key]));
  const text = isExact(value) ? textOf(value) : "";
  return /[.eE]/.test(text) && digitsOf(String(Number(text))) !== digitsOf(text) ? [[path, text]] : [];
}

// Building the page. Text only ever becomes a text node, so nothing that a server says can be markup.

const SVG_TAGS = new Set(["svg", "rect", "title"]);

export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, reporting(value));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(rest));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Replace a node's content, and keep the keyboard on the control that had it. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
  node.replaceChildren(...present(children));
  if (focused) node.querySelector(`[aria-label="${CSS.escape(focused)}"]`)?.focus();
  return node;
}

let noticeTimer;

export function say(text) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 6000);
}

export function reporting(action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    try {
      await action(event);
    } catch (error) {
      say(error.message);
    }
  };
}

/** Show what `read` gives, and again whenever it changes while `node` is on the page. Returns a way to read at once. */
export async function live(node, read, draw) {
  let last;
  const refresh = async (force = true) => {
    const data = await read();
    if (force || JSON.stringify(data) !== last) draw(data);
    last = JSON.stringify(data);
  };
  const later = () => setTimeout(async () => {
    if (!node.isConnected) return;
    if (!document.hidden) await reporting(() => refresh(false))();
    later();
  }, 1500);
  await refresh();
  later();
  return refresh;
}

export const number = (value) => Math.round(value).toLocaleString();
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const code = (value) => el("pre", { tabindex: 0 }, typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const state = (word) => el(`span.state.${word.replaceAll(" ", "-")}`, word);
export const labelled = (text, control) => el("label", text, control);
export const list = (items, whenEmpty) => el("div.card", items.length ? items : el("p.row.quiet", whenEmpty));
export const heading = (text) => el("h1", { tabindex: -1 }, text);

export function periodPicker(change) {
  const periods = { 1: "Last hour", 24: "Last day", 168: "Last week", 720: "Last 30 days" };
  const options = Object.entries(periods).map(([hours, text]) => el("option", { value: hours, selected: hours === "24" }, text));
  return el("select", { change }, options);
}

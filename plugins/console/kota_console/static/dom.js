// Building the page. Text only ever becomes a text node, so nothing that a server says can be markup.

import { stringify } from "./exact.js";
import { focusIn, refocus } from "./place.js";

const SVG_TAGS = new Set(["svg", "rect", "title"]);

export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, ["click", "submit"].includes(name) ? once(node, value) : reporting(value));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(rest));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Not again while it runs, nor by the second half of a double click, which may land on another button. */
function once(node, action) {
  return async (event) => {
    if (event.type === "submit") event.preventDefault();
    if (event.detail > 1 || node.ariaBusy === "true" || node.ariaDisabled === "true") return;
    const problem = node.querySelector(":scope > [role=alert]");
    node.ariaBusy = "true";
    problem?.replaceChildren();
    try {
      await action(event);
    } catch (error) {
      problem ? problem.append(error.message) : say(error.message, true);
    }
    node.ariaBusy = null;
  };
}

/** What goes wrong is shown in it. */
export const form = (classes, submit, ...children) => el(`form${classes}`, { submit }, children, el("p.problem", { role: "alert" }));

/** Change a part of the page, and keep the keyboard on the control that had it, or else near it. */
export function keepingFocus(node, change) {
  const [had, name] = [document.activeElement, focusIn(node)];
  change();
  if (name === null || document.activeElement === had || refocus(node, name)) return node;
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  return node;
}

export const fill = (node, ...children) => keepingFocus(node, () => node.replaceChildren(...present(children)));

let noticeTimer;

export function say(text, isBad = false) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  notice.className = isBad ? "bad" : "";
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 5000 + 60 * text.length);
}

export function reporting(action) {
  return async (event) => {
    try {
      await action(event);
    } catch (error) {
      say(error.message, true);
    }
  };
}

/** Whether the reader says yes. Escape, and Enter at once, mean no. */
export function confirmed(question, details, verb) {
  const answer = (text, value) => el(value ? "button.danger" : "button", { click: () => dialog.close(value) }, text);
  const dialog = el("dialog", { "aria-labelledby": "question" }, el("h2", { id: "question" }, question), el("div.prose", details), el("div.bar", answer("Cancel", ""), answer(verb, "yes")));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

export const number = (value) => Math.round(value).toLocaleString();
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const when = (at) => new Date(at).toLocaleString(undefined, new Date(at).toDateString() === new Date().toDateString() ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "medium" });
export const code = (value) => el("pre", { tabindex: 0 }, typeof value === "string" ? value : stringify(value, 2));
export const state = (word) => el(`span.state.${word.replaceAll(" ", "-")}`, word);
export const labelled = (text, control) => el("label", el("span", text), control);
export const list = (items, whenEmpty) => el("div.card", items.length ? items : el("p.row.quiet", whenEmpty));
export const heading = (text) => el("h1", { tabindex: -1 }, text);
export const titled = (text, ...controls) => el("div.title", heading(text), controls);
export const button = (text, subject, click, kind = "") => el(`button${kind}`, { type: "button", "aria-label": subject && `${text} ${subject}`, click }, text);

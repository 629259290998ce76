// Parts of the page that follow the gateway, without moving what the reader looks at.

import { el, keepingFocus, say } from "./dom.js";

const POLL_MS = 1500;
// A button that has just moved under the pointer must not take a click that was meant for another.
const SETTLE_MS = 700;

/** Call `step` now and then while `node` is on the page. */
export function polling(node, step) {
  let complaint;
  const later = (patience) => setTimeout(async () => {
    if (!node.isConnected) return patience && later(patience - 1); // the rest of its page may still be loading
    if (!document.hidden) await step().catch((error) => error.isOffline || error.message === complaint || say((complaint = error.message), true));
    later(0);
  }, POLL_MS);
  later(20);
}

/** Show what `read` gives, and again whenever it changes. Returns a way to read at once. */
export async function live(node, read, draw) {
  let [last, asked, drawn] = [undefined, 0, 0];
  const refresh = async () => {
    const [turn, data] = [++asked, await read()];
    if (turn < drawn) return;
    if (JSON.stringify(data) !== last) draw(data);
    [last, drawn] = [JSON.stringify(data), turn];
  };
  await refresh();
  polling(node, refresh);
  return refresh;
}

/** A card of rows. Its `show` makes anew only those whose `versionOf` has changed, so the rest keep their state. */
export function rows(keyOf, make, { whenEmpty, versionOf = JSON.stringify, settles = false } = {}) {
  const [node, empty] = [el("div.card"), whenEmpty && el("p.row.quiet", whenEmpty)];
  let [made, timer] = [new Map(), 0];
  node.show = (items) => {
    const anchor = scrollY > 0 && [...node.children].find((each) => each.getBoundingClientRect().bottom > 0);
    const [top, before] = [anchor && anchor.getBoundingClientRect().top, [...node.children]];
    const kept = (item) => made.get(keyOf(item))?.version === versionOf(item) && made.get(keyOf(item));
    made = new Map(items.map((item) => [keyOf(item), kept(item) || { version: versionOf(item), row: make(item) }]));
    const wanted = new Set(made.size ? [...made.values()].map((each) => each.row) : empty ? [empty] : []);
    keepingFocus(node, () => {
      for (const each of before) if (!wanted.has(each)) each.remove();
      let next = node.firstChild;
      for (const each of wanted) each === next ? (next = next.nextSibling) : node.insertBefore(each, next);
    });
    if (anchor?.isConnected && top < innerHeight) scrollBy(0, anchor.getBoundingClientRect().top - top);
    if (settles && [...wanted].some((each, index) => each !== before[index])) {
      const hold = (value) => node.querySelectorAll("button").forEach((each) => (each.ariaDisabled = value));
      hold("true");
      clearTimeout(timer);
      timer = setTimeout(hold, SETTLE_MS, null);
    }
  };
  return node;
}

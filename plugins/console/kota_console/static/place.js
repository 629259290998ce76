// The reader's place. Filters are in the address, and the scroll and the focus in the browser's entry for it.

export function address() {
  const [, page = "", rest = "", query = ""] = location.hash.match(/^#(\w+)\/?([^?]*)\??(.*)/s) ?? [];
  const params = Object.fromEntries(new URLSearchParams(query));
  try {
    return { page, rest: decodeURIComponent(rest), params };
  } catch {
    return { page, rest, params };
  }
}

export function href(page, rest = "", params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null)).toString();
  return `#${page}${rest && `/${encodeURIComponent(rest)}`}${query && `?${query}`}`;
}

export function setParams(changes) {
  const { page, rest, params } = address();
  history.replaceState(history.state, "", href(page || "home", rest, { ...params, ...changes }));
}

const CONTROLS = "a, button, input, select, textarea, summary";
const nameOf = (node) => node.getAttribute("aria-label") ?? (node.name || node.id || node.getAttribute("href") || node.textContent);

export const focusIn = (node) => (node.contains(document.activeElement) && document.activeElement.matches(CONTROLS) ? nameOf(document.activeElement) : null);

/** Whether there is still a control of this name. */
export function refocus(node, name) {
  const found = name !== null && [...node.querySelectorAll(CONTROLS)].find((each) => nameOf(each) === name);
  if (found) found.focus({ preventScroll: true });
  return Boolean(found);
}

let [isSettled, timer] = [false, 0];

export function leavePage() {
  isSettled = false;
}

export function restorePlace(main) {
  const { top = 0, focus = null } = history.state ?? {};
  if (!refocus(main, focus)) main.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, top);
  isSettled = true;
}

function note() {
  clearTimeout(timer);
  if (isSettled) history.replaceState({ top: scrollY, focus: focusIn(document.querySelector("main")) }, "");
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(timer);
  timer = setTimeout(note, 150); // browsers limit how often an entry may change
});
for (const name of ["focusin", "click", "beforeunload"]) addEventListener(name, note, true);

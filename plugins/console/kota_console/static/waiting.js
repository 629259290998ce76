// The calls that wait for a yes.

import { ask } from "./api.js";
import { code, el, fill, list, live, say } from "./dom.js";

// A button that has just moved under the pointer must not take the second half of a double click.
const SETTLE_MS = 700;

export async function waitingCalls() {
  const node = el("section", { "aria-live": "polite" });
  const reasons = new Map();
  let [refresh, drawnAt] = [null, 0];
  const row = ({ id, tool, rule, lines, may_allow: mayAllow, ...call }) => {
    if (!reasons.has(id)) reasons.set(id, el("input", { "aria-label": `Reason for denying ${id}`, placeholder: "Reason, if you deny it" }));
    const button = (kind, text, allow, forSession = false) => {
      const click = async (event) => {
        if (event.detail > 1 || performance.now() - drawnAt < SETTLE_MS) return;
        try {
          say((await ask("answer_call", { id, allow, for_session: forSession, reason: allow ? "" : reasons.get(id).value })).message);
        } finally {
          await refresh();
        }
      };
      return el(kind, { "aria-label": `${text}: ${tool} ${id}`, click }, text);
    };
    const origin = [call.user, call.client, call.folder].filter(Boolean).join(", ") || call.caller;
    return el("div.item",
      el("div.row", el("div.grow", el("strong.name", tool),
        el("div.quiet", `From ${origin}, by the rule "${rule}", until ${new Date(call.expires_at).toLocaleTimeString()}`))),
      el("div.inset", code(lines.join("\n") || "It has no arguments.")),
      el("div.row",
        mayAllow ? [button("button.primary", "Allow", true), button("button", "Allow for the session", true, true)] : el("span.quiet", "Only an admin can allow it."),
        reasons.get(id), button("button", "Deny", false)));
  };
  refresh = await live(node, () => ask("waiting_calls"), ({ calls }) => {
    drawnAt = performance.now();
    fill(node, calls.length > 0 && [el("h2", "Waiting for your yes"), list(calls.map(row))]);
  });
  return node;
}

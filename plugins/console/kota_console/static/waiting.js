// The calls that wait for a yes.

import { ask } from "./api.js";
import { code, el, say } from "./dom.js";
import { live, rows } from "./live.js";

export async function waitingCalls() {
  const row = ({ id, tool, rule, lines, may_allow: mayAllow, ...call }) => {
    const reason = el("input.grow", { "aria-label": `Reason for denying ${id}`, placeholder: "Reason, if you deny it" });
    const button = (kind, text, allow, forSession = false) => {
      const click = async () => {
        try {
          say((await ask("answer_call", { id, allow, for_session: forSession, reason: allow ? "" : reason.value })).message);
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
        reason, button("button", "Deny", false)));
  };
  const card = rows((call) => call.id, row, { versionOf: (call) => call.id, settles: true });
  const refresh = await live(card, () => ask("waiting_calls"), ({ calls }) => card.show(calls));
  return el("section.needs", { "aria-live": "polite" }, el("h2", "Waiting for your yes"), card);
}

"""Asking the user before a tool runs."""

import json

from kota_core import JSON, Call, Handler, ProtocolError, ToolError, printable

_MOST_SHOWN = 300


async def confirmed(call: Call, proceed: Handler) -> JSON:
    name = call.entry.name
    # Each argument is cut by itself, so that a long one cannot push another out of sight.
    lines = [f"{json.dumps(key)}: {_shown(call, value)}" for key, value in call.arguments.items()]
    form = {"message": "\n".join([f"Run {name}?", *lines]), "requestedSchema": {"type": "object", "properties": {}}}
    try:
        action = (await call.ask("elicitation/create", form)).get("action")
    except ProtocolError:
        raise ToolError(f"{name} needs the user's confirmation, and this client cannot ask. It was not run.") from None
    if action == "decline":
        # A client that runs unattended declines by itself, and its answer looks just like the user's.
        who = "by the user, or by a client that had nobody to ask"
        raise ToolError(f"{name} was not run: it was declined {who}. Do not try again unless the user asks.")
    if action != "accept":
        raise ToolError(f"{name} was not run: it needs the user's confirmation, and the question got no answer.")
    return await proceed(call)


def _shown(call: Call, value: object) -> str:
    text = call.gateway.secrets.redact(json.dumps(value, ensure_ascii=False))
    # Characters that reorder text, or that a terminal acts on, are shown as escapes.
    text = text if printable(text) == text else call.gateway.secrets.redact(json.dumps(value))
    return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}… ({len(text):,} characters in all)"

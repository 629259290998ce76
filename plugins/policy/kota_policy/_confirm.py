"""Asking the user before a tool runs."""

import json

from kota_core import JSON, Call, Handler, ProtocolError, ToolError

_MOST_SHOWN = 300


async def confirmed(call: Call, proceed: Handler) -> JSON:
    name = call.entry.name
    # Each argument is cut by itself, so that a long one cannot push another out of sight.
    lines = [f"{json.dumps(key)}: {_shown(call, value)}" for key, value in call.arguments.items()]
    try:
        answer = await call.elicit("\n".join([f"Run {name}?", *lines]), {"type": "object", "properties": {}})
    except ProtocolError:
        raise ToolError(f"{name} needs the user's confirmation, and this client cannot ask. It was not run.") from None
    if answer is None:
        # A client that runs unattended declines by itself, and its answer looks just like the user's.
        who = "by the user, or by a client that had nobody to ask"
        raise ToolError(f"{name} was not run: it was declined {who}. Do not try again unless the user asks.")
    return await proceed(call)


def _shown(call: Call, value: object) -> str:
    text = call.gateway.secrets.redact(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}… ({len(text):,} characters in all)"

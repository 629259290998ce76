"""Asking the user before a call runs."""

import json

from kota_core._api.call import Call
from kota_core._base.invisible import invisible_in
from kota_core._base.terminal import printable
from kota_core.wire import ROUTE_METHOD

# The other methods that KOTA knows only follow up on a call that was approved, describe something, or complete a word.
ASKED_FOR = ("tools/call", "prompts/get", "resources/read", ROUTE_METHOD)


async def ask_user(call: Call) -> None:
    """Shows every argument, uncut. Raises a `Refusal` unless the answer is yes."""
    arguments, name = call.gateway.secrets.withhold(call.arguments), call.entry.name
    lines = [f"{json.dumps(key)}: {_shown(value)}" for key, value in arguments.items()]
    await call.confirm(name, "\n".join([f"Run {name}?", *lines]))


def _shown(value: object) -> str:
    """Characters that hide or reorder text, or that a terminal acts on, are shown as escapes."""
    text = json.dumps(value, ensure_ascii=False)
    return text if printable(text) == text and not invisible_in(text) else json.dumps(value)

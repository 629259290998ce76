"""A client's limits on a server's start and calls, in KOTA's keys and in seconds."""

import re
from collections.abc import Callable
from typing import Any

from kota_clients._clients import Client
from kota_clients._documents import value_at
from kota_core import JSON

# Where the unit is unknown, a longer timeout is taken to be in milliseconds.
_LONGEST_SECONDS = 3600


def convert_timeouts(server: JSON, client: Client, settings: JSON, note: Callable[[str], None]) -> None:
    """`settings` is the client's whole file."""
    for given in (server.pop("timeout", None), *(value_at(settings, *place) for place in client.default_timeouts)):
        parts = given if isinstance(given, dict) else {"execution": given}  # opencode 2 has one for each purpose
        for key, part in (("timeout", "execution"), ("startup_timeout_ms", "startup")):
            if parts.get(part) is not None:
                server.setdefault(key, parts[part])
    for key in ("timeout", "startTimeout", "tool_timeout_sec", "startup_timeout_ms"):
        if isinstance(text := server.get(key), str) and re.fullmatch(r"\s*[0-9]{1,12}(\.[0-9]+)?\s*", text):
            server[key] = float(text) if "." in text else int(text)
        elif type(server.get(key, 0)) not in (int, float):
            note(f"its {key} is not a number, and is left out")
            del server[key]
    if (timeout := server.pop("timeout", 0)) > 0:
        unit = client.timeout_unit or ("ms" if timeout > _LONGEST_SECONDS else "s")
        server["timeout"] = _seconds(timeout) if unit == "ms" else timeout
    if "tool_timeout_sec" in server:
        server["timeout"] = server.pop("tool_timeout_sec")
    if "startup_timeout_ms" in server:
        server["startTimeout"] = _seconds(server.pop("startup_timeout_ms"))


def patience(server: JSON, client: Client, settings: JSON) -> Any:
    """How long the client waits for a call of this server; 0 if that is not known."""
    convert_timeouts(server := dict(server), client, settings, lambda _: None)
    return server.get("timeout", client.call_seconds or 0)


def _seconds(milliseconds: Any) -> Any:
    return milliseconds // 1000 if milliseconds % 1000 == 0 else milliseconds / 1000

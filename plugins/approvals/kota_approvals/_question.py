"""What is written down of a call that waits."""

import hashlib
import json
import os
import secrets
import socket
from datetime import UTC, datetime, timedelta

import psutil

from kota_core import Call, Refusal
from kota_resident.lineage import client_above, clients_above
from kota_storage import Row

_MOST_CHARACTERS = 1_000_000


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def has_no_session(call: Call) -> bool:
    """Such a caller's next request may reach another replica, and is in the same session all the same."""
    return call.connection.origin.client is not None and call.connection.origin.pid is None


def digest_of_call(call: Call) -> str:
    """All that a yes is bound to."""
    session = None if has_no_session(call) else call.session.id
    rules = [(rule.source, rule.name, rule.for_admin) for rule in call.asking_rules]
    parts = [session, call.caller.identity, call.method, call.entry.name, call.arguments, rules]
    return digest_of(json.dumps(parts, sort_keys=True))


def question_about(call: Call, seconds: float, codes: dict[str, str]) -> Row:
    """It blocks."""
    rules, now, (holder, barred) = call.asking_rules, datetime.now(UTC), _processes(call)
    if len(arguments := json.dumps(call.gateway.secrets.withhold(call.arguments))) > _MOST_CHARACTERS:
        raise Refusal(f"{call.entry.name} was not run: it needs a yes, and its arguments are too large to be read.")
    texts = {
        "tool": call.entry.name,
        "rule": ", ".join(dict.fromkeys(rule.name for rule in rules)),
        "client": str(call.client_info.get("name") or "")[:200],
        "folder": str(call.session.folder or ""),
    }
    return {
        "id": secrets.token_hex(4),
        "digest": digest_of_call(call),
        "session": call.session.id,
        "caller": call.caller.name,
        "user": call.caller.user,
        **{key: _storable(call.gateway.secrets.redact(text)) for key, text in texts.items()},
        "arguments": arguments,
        "for_admin": any(rule.for_admin for rule in rules),
        "machine": socket.gethostname(),
        "holder": holder,
        "barred": json.dumps(barred),
        "state": "waiting",
        "allow_code": digest_of(codes["Allow"]),
        "deny_code": digest_of(codes["Deny"]),
        "asked_at": now,
        "expires_at": now + timedelta(seconds=seconds),
    }


def _storable(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)[1:-1]


def _processes(call: Call) -> tuple[int | None, list[int]]:
    """The one with which the session ends, and those that run its model's commands: the client, and this gateway."""
    stub, own = call.connection.origin.pid, os.getpid()
    if stub is None and call.gateway.process.address is not None:
        return None, [own]
    if stub is None or call.client_info.get("name") == "kota call":
        return stub or own, [own, *clients_above(stub or own)]
    try:
        client = client_above(psutil.Process(stub).ppid())
    except psutil.Error:
        client = None
    return stub, [own, stub, *([client.pid] if client and client.pid > 1 else [])]

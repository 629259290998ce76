"""Names that every client accepts."""

import hashlib
import re

_REFUSED = re.compile(r"[^A-Za-z0-9_-]+")
_DIGEST = 6
_SHORTEST_PREFIX = 8
_SHORTENED = re.compile(rf".*_[0-9a-f]{{{_DIGEST}}}")


def exposed_name(prefix: str, own: str, limit: int, *, spelled: bool = True) -> str:
    """The full name if clients take it. Otherwise a short form that depends on nothing else, so it never moves.

    Other scripts are `spelled` in Latin letters. Stored switches and rules may have the form that left them out.
    """
    full = prefix + own
    if len(full) <= limit and not _REFUSED.search(full):
        return full
    head, tail = _accepted(prefix, spelled), _accepted(own, spelled)
    room = limit - _DIGEST - 1
    if head and len(head) + len(tail) > room:
        # The tool's own name says the most, so the prefix gives way first.
        head = head[: max(_SHORTEST_PREFIX, room - len(tail) - 2)].rstrip("_") + "__"
    return f"{(head + tail)[:room]}_{_digest(full)}"


def may_name(prefix: str, name: str) -> bool:
    """Whether `name` could belong to a server with this prefix."""
    heads = tuple(_accepted(prefix, spelled)[:_SHORTEST_PREFIX].rstrip("_") for spelled in (True, False))
    return name.startswith(prefix) or (name.startswith(heads) and bool(_SHORTENED.fullmatch(name)))


def _accepted(text: str, spelled: bool) -> str:
    if spelled and not text.isascii():
        from anyascii import anyascii

        text = anyascii(text)
    return _REFUSED.sub("_", text)


def label(server: str, project: object) -> str:
    """What a server's log, frames and restarts go by. Each project may have its own of one name."""
    return f"{server} in {project}" if project else server


def slug(name: str) -> str:
    """A server's name, fit for a file name or the host part of a URI, and different for each server."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return plain if plain == name else f"{plain}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:_DIGEST]

"""How the tools of two versions differ, in a few lines."""

from collections.abc import Iterable

from kota_core import JSON, Entry, FilterContext, Gateway, invisible_in
from kota_lock._hooks import CONCERNED_RULES
from kota_lock._lockfile import digest

_WORDS = {"inputSchema": "input", "outputSchema": "output"}


def _content(entry: Entry) -> JSON:
    return {key: value for key, value in entry.definition.items() if key not in ("name", "_meta", "icons")}


def digest_of(entries: Iterable[Entry]) -> str:
    return "sha256:" + digest({each.original_name: _content(each) for each in entries if each.kind == "tool"})


def changes(gateway: Gateway, before: list[Entry], after: list[Entry]) -> list[JSON]:
    """Each has its `name`, `kind`, `change`, `what` has changed, the `rules` about it, and its new `description`."""
    old, new = ({(each.kind, each.original_name): each for each in entries} for entries in (before, after))
    found = []
    for key, entry in (old | new).items():
        was, now = (_content(each[key]) if key in each else None for each in (old, new))
        if was != now:
            found.append(
                {
                    "name": entry.name,
                    "kind": entry.kind,
                    "change": "added" if was is None else "removed" if now is None else "changed",
                    "what": _what(was, now) if was is not None and now is not None else [],
                    "rules": sorted({n for e in (old, new) if key in e for n in _rules_about(gateway, e[key])}),
                    "description": (now or {}).get("description"),
                    "invisible": invisible_in(now),
                }
            )
    said = [next((each.source_instructions for each in entries), "") for entries in (before, after)]
    if said[0] != said[1]:
        facts = {"name": "its instructions", "kind": "instructions", "change": "changed", "what": [], "rules": []}
        found.append(facts | {"description": said[1], "invisible": invisible_in(said[1])})
    return found


def _what(was: JSON, now: JSON) -> list[str]:
    parts = []
    for key in (key for key in was | now if was.get(key) != now.get(key)):
        if key == "inputSchema" and (arguments := _arguments(was.get(key) or {}, now.get(key) or {})):
            parts += arguments
        elif key == "annotations" and _only_reads(was) != _only_reads(now):
            parts.append("now read-only" if _only_reads(now) else "no longer read-only")
        else:
            parts.append(_WORDS.get(key, key))
    return parts


def _arguments(was: JSON, now: JSON) -> list[str]:
    old, new = (fields if isinstance(fields := each.get("properties"), dict) else {} for each in (was, now))
    needed, needs = (names if isinstance(names := each.get("required"), list) else [] for each in (was, now))
    parts = [f"+{name}" for name in new if name not in old] + [f"-{name}" for name in old if name not in new]
    changed = (name for name in new if name in old and (old[name], name in needed) != (new[name], name in needs))
    return parts + [f"~{name}" for name in changed]


def _only_reads(content: JSON) -> bool:
    return isinstance(hints := content.get("annotations"), dict) and hints.get("readOnlyHint") is True


def _rules_about(gateway: Gateway, entry: Entry) -> set[str]:
    reasons = gateway.gate.decide(entry, FilterContext()).reasons
    # Pinning holds back every change, and the update settles that itself.
    names = {each.name for each in reasons if each.then != "allow" and "PinFilter" not in each.name}
    return names.union(*(find(entry) for find in gateway.collect(CONCERNED_RULES)))

"""From recorded changes to the edits that take them back."""

from typing import Any

from kota_clients._documents import Edits, KeyPath, table, value_at
from kota_clients._entries import option_of, own_keys
from kota_core import JSON
from kota_toolbox import names_kota


def reversal(changes: list[JSON], document: JSON) -> Edits:
    """The edits that take the changes back, and spare what the user has written in their places since."""
    edits: dict[KeyPath, object] = {}
    for change in changes:
        place, was = tuple(change["place"]), change["was"]
        now = value_at(document, *place)
        if "added" in change:
            if isinstance(now, list):
                # An empty list of allowed servers would allow them all.
                edits[place] = [each for each in now if each not in change["added"]] or was
        elif "wrote" in change:
            if now == change["wrote"] or _is_same_entry(place[-1], change["wrote"], now):
                edits[place] = _entry_as_before(was, change["wrote"], now)
        elif change.get("removed"):
            if now is None:
                edits[place] = was
        elif type(was) is not bool or table(document, *place[:-1]):  # no flag goes back into a removed entry
            edits[place] = was
    return _for_copies(changes, document) | edits


def _for_copies(changes: list[JSON], document: JSON) -> dict[KeyPath, object]:
    """An entry that has been renamed, copied or moved within its file gets back what the first one had."""
    converted = [each for each in changes if each["was"] and option_of(table(each, "wrote"), "--server")]
    sections = {tuple(each["place"][:-1]) for each in converted} | {("mcpServers",)}
    sections |= {("projects", project, "mcpServers") for project in table(document, "projects")}
    return {
        (*section, name): _entry_as_before(change["was"], change["wrote"], now)
        for change in converted
        for section in sorted(sections)
        for name, now in table(document, *section).items()
        if _is_same_entry(name, change["wrote"], now)
    }


def _is_same_entry(name: str, wrote: Any, now: Any) -> bool:
    """Whether `now` still starts the server, of the same KOTA, that `wrote` did."""

    def target(entry: JSON) -> tuple[object, ...]:
        return option_of(entry, "--server"), option_of(entry, "--config"), value_at(own_keys(entry), "env", "KOTA_HOME")

    return isinstance(now, dict) and names_kota(name, own_keys(now)) and target(now) == target(table(wrote))


def _entry_as_before(was: Any, wrote: Any, now: Any) -> Any:
    if now == wrote:
        return was
    return was and _with_later_edits(was, wrote, now | {key: wrote.get(key) for key in ("command", "cmd", "args")})


def _with_later_edits(was: Any, wrote: Any, now: Any) -> Any:
    if now == wrote:
        return was
    if not isinstance(now, dict):
        return now
    was, wrote = table(was), table(wrote)
    merged = {key: _with_later_edits(was.get(key), wrote.get(key), now.get(key)) for key in was | now}
    return {key: value for key, value in merged.items() if value is not None}

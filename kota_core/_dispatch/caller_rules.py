"""The rules that follow from who asks, and at which endpoint."""

from collections.abc import Callable, Container, Iterable, Mapping

from kota_core._api.access import Rule
from kota_core._api.callers import Endpoint
from kota_core._api.entries import Entry
from kota_core._api.filters import FilterContext

_Entries = Mapping[str, Entry]
_KEPT, _ELSEWHERE = "kept for the owner", "not on offer here"


def scope_rules(reserved: Container[str]) -> list[Rule]:
    """What a caller may not even know of. `reserved` has the bundles that no user gets."""

    def is_reserved(entry: Entry) -> bool:
        return entry.source in reserved and entry.original_name is None

    return [
        Rule("token", "allow", "deny", _out_of_scope, says="outside the caller's scope"),
        Rule("kota.toml", "owner_bundles", "deny", _for_users(is_reserved), says=_KEPT),
        Rule("the server's entry", "forUsers", "deny", _for_users(lambda entry: not entry.for_users), says=_KEPT),
    ]


def _out_of_scope(entries: _Entries, context: FilterContext) -> Iterable[str]:
    permits = context.caller.permits
    return () if permits is None else [name for name, entry in entries.items() if not permits(entry)]


def _for_users(is_kept: Callable[[Entry], bool]) -> Callable[[_Entries, FilterContext], Iterable[str]]:
    def select(entries: _Entries, context: FilterContext) -> Iterable[str]:
        return () if context.caller.user is None else [name for name, entry in entries.items() if is_kept(entry)]

    return select


def _left_out(entries: _Entries, context: FilterContext) -> Iterable[str]:
    endpoint = context.caller.endpoint or Endpoint()
    return [
        name
        for name, entry in entries.items()
        if not (endpoint.reaches_bundle if entry.original_name is None else endpoint.reaches_server)(entry.source)
    ]


def _in_other_folders(entries: _Entries, context: FilterContext) -> Iterable[str]:
    endpoint = context.caller.endpoint or Endpoint()
    return [name for name, entry in entries.items() if entry.folders and not endpoint.works_in(entry.folders)]


LEFT_OUT = Rule("the endpoint", "server, bundles or without", "off", _left_out, says=_ELSEWHERE)
FOLDERS = Rule("the server's entry", "folders", "off", _in_other_folders, says=_ELSEWHERE)

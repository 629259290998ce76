"""Scopes: which entries a caller may use."""

from collections.abc import Iterable
from typing import Annotated

from attrs import frozen

from kota_core import Caller, Entry, Gateway, NamePatterns, Tool
from kota_policy._uris import UriScope

_KINDS = {kind: kind for kind in ("tool", "prompt", "resource", "route", "method")} | {"template": "resource"}


@frozen(kw_only=True)
class Grant:
    """What a token, or one scope of a JWT, allows."""

    allow: Annotated[tuple[str, ...], "Globs of tools, prompts, resource URIs and routes; !glob excludes."] = ("*",)
    read_only: Annotated[bool, "Only what is known to change nothing."] = False
    admin: Annotated[bool, "Also the tools that change the gateway."] = False
    rate: Annotated[int | None, "Calls in any minute.", {"minimum": 1}] = None
    concurrency: Annotated[int | None, "Calls at a time.", {"minimum": 1}] = None


class _Scope:
    def __init__(self, grant: Grant, gateway: Gateway | None, place: str) -> None:
        self._grant = grant
        given = NamePatterns(map(str.strip, grant.allow), or_all=True)
        allowed, excluded = list(given.named), list(given.excepted)
        globs = {kind: (_for_kind(allowed, kind), _for_kind(excluded, kind)) for kind in set(_KINDS.values())}
        self._globs = {kind: (NamePatterns(admits), NamePatterns(bars)) for kind, (admits, bars) in globs.items()}
        self._slips = {
            kind: gateway.gate.forbidding(bars, place) for kind, (_, bars) in globs.items() if gateway and bars
        }
        self._uris = UriScope(*globs["resource"])

    def permits(self, entry: Entry) -> bool:
        allowed, excluded = self._globs[_KINDS[entry.kind]]
        # An upstream chooses its own names, so they may exclude a tool but never admit one.
        if excluded.matches(entry.names) or (entry.admin and not self._grant.admin):
            return False
        if (slips := self._slips.get(_KINDS[entry.kind])) and slips.slip_for(entry):
            return False
        # Such a tool only leads to others, each of which is checked in its turn.
        leads_on = isinstance(entry, Tool) and entry.essential
        if self._grant.read_only and not entry.read_only and not (leads_on and entry.listed):
            return False
        if leads_on and not entry.listed:
            return True
        return allowed.matches((entry.name, *entry.aliases)) and (
            entry.kind != "resource" or self._uris.holds_for(entry)
        )


def _for_kind(globs: list[str], kind: str) -> list[str]:
    """A glob may begin with a kind, as in `prompt:*`, and then applies to no other."""

    def kind_of(glob: str) -> str:
        head, _, rest = glob.partition(":")
        return head if head in _KINDS.values() and rest and not rest.startswith("//") else ""

    return [g[len(kind) + 1 :] if kind_of(g) else g for g in globs if kind_of(g) in ("", kind)]


class Access:
    """The union of some grants, with the most generous of their limits. It is a caller's `permits`."""

    def __init__(self, grants: list[Grant], gateway: Gateway | None, name: str) -> None:
        self.grants = grants
        self._scopes = [_Scope(grant, gateway, f"The scope of {name}") for grant in grants]
        self.rate = _most([grant.rate for grant in grants])
        self.concurrency = _most([grant.concurrency for grant in grants])

    def __call__(self, entry: Entry) -> bool:
        return any(scope.permits(entry) for scope in self._scopes)


def _most(limits: list[int | None]) -> int | None:
    return None if None in limits else max(filter(None, limits), default=None)


def grants_of(caller: Caller) -> list[Grant] | None:
    """What `caller_with` was given. None for the owner; empty for a caller that was made some other way."""
    return None if caller.permits is None else caller.permits.grants if isinstance(caller.permits, Access) else []


def is_admin(caller: Caller) -> bool:
    """Whether it is the owner, or has a grant with `admin`."""
    grants = grants_of(caller)
    return caller.user is None if grants is None else any(each.admin for each in grants)


def caller_with(name: str, grants: Iterable[Grant], *, user: str | None, gateway: Gateway | None = None) -> Caller:
    """A caller who may use what any of these grants allows. Limits are counted by its name.

    `user=None` makes it work as the owner. With the `gateway`, a mistyped exclusion holds for what it nearly spells.
    """
    return Caller(name, Access(list(grants), gateway, name), user=user)

"""The inputs of the access decision, and its answer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeAlias

from attrs import field, frozen, validators

from kota_core._api.entries import Entry
from kota_core._api.filters import FilterContext

Verdict: TypeAlias = Literal["allow", "hidden", "ask", "off", "deny"]
BY_STRENGTH: tuple[Verdict, ...] = ("allow", "hidden", "ask", "off", "deny")
REFUSING = ("off", "deny")


@frozen(eq=False)
class Rule:
    """One input of the access decision. Return it from `kota_rules`."""

    source: str
    """Where the user has written it: a file, a flag or a plugin."""
    name: str
    """Its key there."""
    then: Verdict = field(validator=validators.in_(BY_STRENGTH))
    """`deny` or `ask`. A switch says `off`, and a view says `hidden`. `allow` overrules nothing, and only explains."""
    selects: Callable[[Mapping[str, Entry], FilterContext], Iterable[str]] = field(default=lambda each, _: each)
    """Of these entries, the names of those that it holds for. It must not wait. If it raises, it holds for all."""
    says: str = field(kw_only=True)
    """What it does to a tool, in words that follow "It is"."""
    for_admin: bool = field(default=False, kw_only=True)
    """For one that asks: only the owner or an admin may say yes."""

    @says.default
    def _says(self) -> str:
        return f"held back by {self.name} in {self.source}"


Judge: TypeAlias = Callable[[Entry, FilterContext], Iterable[Rule]]
"""Gives the rules that hold for one call, and is never asked for a list. If it raises, the call is denied."""


@frozen
class Decision:
    """What may happen to one entry."""

    reasons: tuple[Rule, ...] = ()
    """The rules, switches and views that hold for it, the strongest first."""
    verdict: Verdict = "allow"
    """That of the strongest. `deny` beats `off`, that beats `ask`, and that beats `hidden`."""

"""What plugins may ask about access."""

from collections.abc import Callable, Iterable
from typing import Protocol

from kota_core._api.access import Decision
from kota_core._api.callers import OWNER, Caller
from kota_core._api.entries import Entry
from kota_core._api.filters import FilterContext, Selection, Tools


class Forbidden(Protocol):
    """A list of names that forbids. It is false while it is empty."""

    def has(self, entry: Entry) -> bool:
        """Whether the list names this entry, rightly or with a slip."""

    def slip_for(self, entry: Entry) -> str | None:
        """The glob that matches nothing, and nearly spells a name of this entry or of its server."""


class ToolGateController(Protocol):
    """Applies the switches, rules and views to the catalog. It is `gateway.gate`."""

    def decide(self, entry: Entry, context: FilterContext) -> Decision:
        """What the switches and rules say of a call. No view has a say in that."""

    def permits(self, entry: Entry, caller: Caller = OWNER) -> bool:
        """Whether no switch has this entry off for the caller, and no rule denies it whatever the arguments."""

    async def explain(self, name: str, context: FilterContext) -> Decision | None:
        """All that holds for a tool, views too, also for one that is kept out of the catalog. None if it is unknown."""

    async def get_available_tools(self, context: FilterContext | None = None) -> Selection:
        """What a list shows for this request, and why not the rest."""

    def list_active_tools(self, caller: Caller = OWNER) -> list[str]:
        """The names in the view of the caller's endpoint, or in the default one, before any filter hides some."""

    def get_context_size(self, tools: Tools | None = None) -> int:
        """The estimated tokens of these definitions; by default, of the active tools."""

    def entries(self) -> list[Entry]:
        """Every known tool, prompt, resource and template, denied ones too."""

    def instructions(self, listed: Tools, caller: Caller = OWNER) -> str:
        """The server instructions that this caller is sent beside these tools."""

    def vetted(self, server: str, instructions: str) -> str:
        """A server's instructions, or nothing while a filter holds them back."""

    def is_in_scope(self, entry: Entry, caller: Caller) -> bool:
        """Whether the caller may know of this entry, even while it is switched off or held back."""

    def is_server_on(self, name: str, caller: Caller = OWNER) -> bool:
        """Whether the context, and any preset that the caller's endpoint names, leave a server on."""

    def on_switch(self, listener: Callable[[], None]) -> None:
        """Have `listener` called after servers or tools are switched on or off."""

    def forbidding(self, globs: Iterable[str], place: str) -> Forbidden:
        """For a list of the operator's that forbids. `!glob` makes an exception, and a mistyped name opens nothing.

        `place` names the file and the key, for the warning about such a name.
        """

    def may_read(self, bundle: str, caller: Caller) -> bool:
        """Whether the caller may use every read-only tool of a bundle, and so may be shown its data by another."""

    def is_guard(self, key: str) -> bool:
        """Whether a plugin decides who may do what, by its own word or its shape. Its rules are the same for all.

        A name that is no plugin's key stands for the plugin whose key it begins with.
        """

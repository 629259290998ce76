"""Filters and views: what narrows a set of tools."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, TypeAlias

from attrs import Factory, define, frozen

from kota_core._api.callers import DEFAULT_VIEW, OWNER, Caller
from kota_core._api.entries import Entry, Tool
from kota_core._api.sessions import Session
from kota_core._base.json import JSON

Tools: TypeAlias = Mapping[str, Tool]
"""Tools by name."""
View: TypeAlias = Callable[[Tools], Tools]
"""A function that picks the tools to list."""


@define(kw_only=True)
class FilterContext:
    """What one list or call asked for. A filter that classifies a list request writes the last two fields."""

    query: str | None = None
    task_type: str | None = None
    view: str = DEFAULT_VIEW
    caller: Caller = OWNER
    arguments: JSON | None = None
    """Of a call, as its server will get them. None for a list."""
    session: Session | None = None
    """Of a call. None for a list."""
    detected_task_types: list[str] = Factory(list)
    classification_method: Literal["intent", "explicit", "none"] = "none"


class ToolFilter:
    """Narrows a set of tools. Subclass it, and return an instance from `kota_filters`."""

    name: str = ""
    """Its key under `filters` in `filter-config.json`."""
    order: int = 50
    """Lower runs first."""
    denies: bool = False
    """False only hides. True also refuses calls, by every route; `apply` then runs on each call and must not await."""
    says: str = ""
    """For a filter that denies: what it does to a tool, in words that follow "It is". `kota why` shows them."""
    enforces: tuple[str, ...] = ()
    """The keys of `filter-config.json` that it takes responsibility for."""

    def configure(self, config: JSON) -> None:
        """Take the contents of `filter-config.json`, at start and on each edit.

        Refuse them with a `ConfigError` that begins with the key; the gate adds the file's name.
        """

    def apply(self, tools: Tools, context: FilterContext) -> Tools | Awaitable[Tools]:
        """The tools to keep, by name, in the order to list them. Raise `KotaError` to refuse the request."""
        raise NotImplementedError

    def permits(self, entry: Entry) -> bool:
        """For a filter that denies: whether a prompt, resource, template or route passes."""
        return True

    def passes_on(self, server: str, instructions: str) -> bool:
        """For a filter that denies: whether a model may read these instructions of a server's."""
        return True


@frozen
class Selection:
    """The outcome of gating one list request."""

    tools: Tools
    """Those that the list shows."""
    metadata: JSON
    """What the list has as `_metadata`."""
    hidden: Mapping[str, str]
    """Why each other tool is missing."""

"""What the catalog holds."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from attrs import frozen

from kota_core._base.addresses import asks_for_url
from kota_core._base.json import JSON, estimate_tokens

Kind: TypeAlias = Literal["tool", "prompt", "resource", "template", "route", "method"]


@frozen(eq=False, kw_only=True)
class Entry:
    """A tool, prompt, resource, resource template or HTTP route, or a method of a server's that KOTA does not know."""

    kind: Kind
    name: str
    """The name, URI, URI template or path that clients see."""
    definition: JSON
    """As a list gives it. Never change it in place."""
    handler: Callable[[Any], Awaitable[JSON]]
    """A `Handler`: it takes the `Call`."""
    source: str
    """The bundle's key, or the server's name."""
    source_description: str = ""
    source_instructions: str = ""
    """What its server says about using its tools. Show a model only what `gate.vetted` leaves of it."""
    aliases: tuple[str, ...] = ()
    """Other names that reach it: the full name, where `name` is a short form."""
    original_name: str | None = None
    """The upstream's own name for it. A bundle's entries have none, and what KOTA offers in a server's place has ""."""
    renamed: str | None = None
    """What the config calls it in place of that."""
    listed: bool = True
    """False keeps it out of the default view. It can still be called and found."""
    read_only: bool = False
    """Whether it is known to change nothing. An untrusted server's hint does not count."""
    admin: bool = False
    """Whether it changes the gateway itself."""
    folders: tuple[Path, ...] = ()
    """If there are any, it is offered only to a client that works in or under one of them."""
    private: bool = False
    """Whether each user has their own of this name, from `publish_for`. Subscriptions to it are then theirs too."""
    for_users: bool = True
    """False keeps it from every user, since it works with the owner's credentials or state."""
    prefixes: tuple[str, ...] = ()
    """All that a rule may write before its own name, to say which server it is of."""
    tags: tuple[str, ...] = ()
    """What its plugin tells other plugins of it. The core reads none."""

    @cached_property
    def full_names(self) -> tuple[str, ...]:
        """Its names that say whose it is."""
        own = (self.original_name or self.own_name, self.own_name)
        spelled = (prefix + name for prefix in self.prefixes for name in own)
        return tuple(dict.fromkeys((self.name, *self.aliases, *spelled)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that a glob of the operator's may match."""
        return tuple(dict.fromkeys((*self.full_names, self.original_name or self.name, self.own_name)))

    @property
    def own_name(self) -> str:
        """Its name where its server is served alone."""
        return self.renamed or self.original_name or self.name


@frozen(eq=False, kw_only=True)
class Tool(Entry):
    """An entry that a model can call."""

    kind: Kind = "tool"
    essential: bool = False
    """Needed to reach other tools, so a limit on the list must keep it."""
    as_sent: Callable[[JSON], JSON] | None = None
    """Turns a call's arguments into those that its server gets. A `${secret:NAME}` among them stays unread."""

    @cached_property
    def tokens(self) -> int:
        """The estimated cost of its definition."""
        return estimate_tokens(self.definition)

    def is_for(self, audience: Literal["model", "app"]) -> bool:
        """By MCP Apps' `visibility`. Show a model, and run for it, only what is for `model`."""
        meta = self.definition.get("_meta")
        ui = meta.get("ui") if isinstance(meta, dict) else None
        visibility = ui.get("visibility") if isinstance(ui, dict) else None
        return not isinstance(visibility, list) or audience in visibility

    @cached_property
    def takes_url(self) -> bool:
        """Whether an argument is an address. It can then send data out, however read-only it is."""
        return asks_for_url(self.definition.get("inputSchema"))

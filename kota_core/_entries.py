"""What the catalog holds, and who asks for it."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from attrs import frozen

from kota_core._json import JSON, encode_json, estimate_tokens

if TYPE_CHECKING:
    from kota_core._call import Call

Kind: TypeAlias = Literal["tool", "prompt", "resource", "template", "route"]
Handler: TypeAlias = Callable[["Call"], Awaitable[JSON]]


@frozen(eq=False, kw_only=True)
class Entry:
    """A tool, prompt, resource, resource template or HTTP route."""

    kind: Kind
    name: str
    """The name, URI, URI template or path that clients see."""
    definition: JSON
    """As a list gives it. Never change it in place."""
    handler: Handler
    source: str
    """The bundle's key, or the server's name."""
    source_description: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that reach it: the full name, where `name` is a short form."""
    original_name: str | None = None
    """The upstream's own name for it."""
    listed: bool = True
    """False keeps it out of the default view. It can still be called and found."""
    read_only: bool = False
    """Whether it is known to change nothing. An untrusted server's hint does not count."""
    admin: bool = False
    """Whether it changes the gateway itself."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that a glob of the operator's may match."""
        return tuple(dict.fromkeys((self.name, *self.aliases, self.original_name or self.name)))


@frozen(eq=False, kw_only=True)
class Tool(Entry):
    """An entry that a model can call."""

    kind: Kind = "tool"
    essential: bool = False
    """Needed to reach other tools, so a limit on the list must keep it."""

    @cached_property
    def tokens(self) -> int:
        """The estimated cost of its definition."""
        return estimate_tokens(self.definition)

    @cached_property
    def _mirrors_headers(self) -> bool:
        return b'"x-mcp-header"' in encode_json(self.definition)

    @cached_property
    def _handshake_definition(self) -> JSON:
        """Handshake-era clients refuse a whole list over one output schema that is not an object's."""
        if self.definition.get("outputSchema", {"type": "object"}).get("type") == "object":
            return self.definition
        return {key: value for key, value in self.definition.items() if key != "outputSchema"}


@frozen
class Caller:
    """Who is asking. The default is the gateway's owner, who may use everything."""

    name: str = "owner"
    permits: Callable[[Entry], bool] | None = None


OWNER = Caller()


class Source:
    """A plugin's supply of entries that are not all known in advance. Override what applies."""

    def capabilities(self, *, stateless: bool) -> JSON:
        """Server capabilities to advertise beside the core's."""
        return {}

    def instructions(self, caller: Caller) -> str:
        """Text for the server instructions. It must not wait for anything."""
        return ""

    async def prepare(self, call: "Call") -> None:
        """Publish what should be listed, before a list is answered."""

    async def discover(self, call: "Call", timeout: float) -> Sequence[str]:
        """Publish what is unlisted too. Returns the names of the parts that were not done in `timeout` seconds."""
        return ()

    async def find(self, call: "Call") -> Entry | None:
        """The entry for a request that names nothing in the catalog."""
        return None

    def notified(self, method: str, params: JSON) -> None:
        """Hear a client's notification."""

"""The client that KOTA is to one run of a server."""

import glob
from collections.abc import Mapping
from typing import Any

from attrs import Factory, frozen

import kota_core
from kota_core import JSON, Call, wire

TASKS, APPS, SKILLS = (f"io.modelcontextprotocol/{name}" for name in ("tasks", "ui", "skills"))

# Servers list other tools for other capabilities, so in the full gateway all are offered the same.
OFFERED: JSON = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "extensions": {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}},
}
_KOTA = {"name": "kota", "version": kota_core.__version__}


@frozen(kw_only=True)
class Persona:
    """By default KOTA speaks as itself, for any client, and a program runs where KOTA does."""

    client_info: JSON = _KOTA
    capabilities: JSON | None = None
    """Those of the one client that it stands in for."""
    handshake_version: str = wire.HANDSHAKE_VERSIONS[-1]
    more_in_handshake: JSON = Factory(dict)
    """The fields of that client's `initialize` which KOTA does not know."""
    folder: str | None = None
    """Where a program runs, if its entry has no `cwd`."""
    lends_roots: bool = False
    """Whether a server whose entry has no `roots` gets its client's."""
    variables: tuple[str, ...] = ()
    """The names of those that the client which it stands in for has set."""

    def follows_roots(self, options: Mapping[str, Any]) -> bool:
        return isinstance(options["roots"], str) if "roots" in options else self.lends_roots

    def has_roots(self, options: Mapping[str, Any]) -> bool:
        return "roots" in options or self.lends_roots

    def offered(self, options: Mapping[str, Any]) -> JSON:
        if self.capabilities is not None and not isinstance(options.get("roots"), list):
            return self.capabilities
        capabilities = OFFERED if self.capabilities is None else self.capabilities
        return {**capabilities, "roots": {"listChanged": True}} if self.has_roots(options) else capabilities

    def launch_options(self, options: Mapping[str, Any]) -> JSON:
        """A program's entry, with what its client would have given it."""
        given: JSON = {"cwd": self.folder} if self.folder and "cwd" not in options else {}
        # The client chose these variables. Those of `.env` are KOTA's, and stay so.
        if self.capabilities is not None and isinstance(more := options.get("inheritEnv", []), list):
            given["inheritEnv"] = [*more, *map(glob.escape, self.variables)]
        return {**options, **given}

    def variant(self, options: Mapping[str, Any]) -> object:
        """All that a server's lists may depend on, beside its entry. None for KOTA's own persona."""
        if self.capabilities is None:
            return None
        folder = None if "url" in options or "cwd" in options else self.folder
        return [self.client_info.get("name"), self.capabilities, self.handshake_version, folder]


def standing_in_for(call: Call) -> Persona:
    """The persona of a server that has this client to itself."""
    version, origin = call.params.get("protocolVersion"), call.connection.origin
    known = ("protocolVersion", "capabilities", "clientInfo")
    return Persona(
        more_in_handshake={k: v for k, v in call.params.items() if k not in known and call.method == "initialize"},
        client_info=call.client_info if {"name", "version"} <= call.client_info.keys() else _KOTA,
        capabilities=call.capabilities,
        handshake_version=version if version in wire.HANDSHAKE_VERSIONS else wire.HANDSHAKE_VERSIONS[-1],
        folder=str(origin.folder) if origin.folder else None,
        variables=tuple(origin.environ or ()),
        lends_roots=call.capabilities.get("roots") is not None,
    )

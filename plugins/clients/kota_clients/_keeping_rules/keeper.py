"""The interceptor. A client judges a call by the name that it sees, so only KOTA can tell what that call reaches."""

import os
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from kota_clients._catalog import known_clients, recorded_client
from kota_clients._clients import Client
from kota_clients._keeping_rules.names import FormerNames
from kota_clients._keeping_rules.rules import ClientRules
from kota_clients._record import INSTALLS, SETUPS, Records
from kota_clients._survey import Found
from kota_core import Bundle, Call, ConfigError, Endpoint, Tool, ToolError
from kota_toolbox import Toolboxes

# A script makes many calls, and a client's rules stand in many files.
_FRESH_SECONDS = 0.5
_SHELL = "kota call"


class _Read:
    """A connection's state, since its folder and variables say where its client's rules are."""

    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.at = float("-inf")
        self.files: dict[Client, list[Path]] = {}
        self.rules: dict[Client, ClientRules] = {}


class Keeper:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._gateway = bundle, bundle.gateway
        self._config = self._gateway.service(Toolboxes).config_path
        self._sources = str(self._config), str(self._gateway.home / "installs.json")
        self._names: tuple[object, FormerNames] | None = None

    @cached_property
    def _of_all(self) -> _Read:
        return _Read()

    def names(self) -> FormerNames:
        state = list(map(_state_of, self._sources))
        if self._names is None or self._names[0] != state:
            try:
                self._names = state, FormerNames(self._gateway.home, self._config)
            except ConfigError:
                if self._names is None:
                    raise
                # The toolboxes go on with their last good config too.
                self._names = state, self._names[1]
        return self._names[1]

    async def check(self, call: Call, tool: Tool) -> None:
        """Raises a `KotaError` if the call would pass a rule, or if the rules cannot be read."""
        first, endpoint = call, call.caller.endpoint or Endpoint()
        while first.parent:
            first = first.parent
        if first.entry.kind != "tool" or call.client_info.get("name") == _SHELL:
            return
        seen = first.entry.own_name if endpoint.server else first.entry.name
        names = (former := self.names()).of(tool, alone=bool(endpoint.server))
        if names != {seen} or (not endpoint.server and tool.original_name and former.copies_of(tool.source)):
            await self._bundle.run(self._refuse_if_passed, call, tool, names, seen)

    def _refuse_if_passed(self, call: Call, tool: Tool, names: set[str], seen: str) -> None:
        former = self.names()
        for rules, found in self._entries_behind(call, tool):
            known = [(found.name, name) for name in names]
            if not found.alone and tool.original_name:
                entries = former.entries_of(tool.source) | former.copies_of(tool.source)
                known += [(entry, name) for entry in entries for name in former.of(tool, alone=True)]
            if rule := rules.passed(known, (found.name, seen)):
                if call.parent:
                    fix = "Leave that mode or view"
                else:
                    fix = "Give it its name back" if names != {seen} else f"Run `kota install {rules.client.key}` again"
                raise ToolError(
                    f"{tool.name} was not run, because {rules.client.title} has a rule for it that does not hold for "
                    f"{seen}: {rule.text} in {rule.file}. {fix}, give {seen} the same rule, or remove the rule."
                )

    def _entries_behind(self, call: Call, tool: Tool) -> Iterator[tuple[ClientRules, Found]]:
        """Each entry that may have made this call. A client that KOTA does not know by its name could be any."""
        own = call.connection.state(_Read) if call.connection.has_own_servers else self._of_all
        if time.monotonic() - own.at > _FRESH_SECONDS:
            own.clients = known_clients(self._gateway.home)
            own.files, own.rules, own.at = self._recorded_files(own.clients), {}, time.monotonic()
        said, endpoint, read = str(call.client_info.get("name")), call.caller.endpoint or Endpoint(), own.rules
        is_known = any(said == client.says for client in own.clients.values())
        for client, files in own.files.items():
            if is_known and said != client.says:
                continue
            if client not in read:
                read[client] = ClientRules.read(client, files, self.names().all_entries())
            for found in read[client].entries:
                if _could_start(found, endpoint, tool, in_any_view=is_known):
                    yield read[client], found

    def _recorded_files(self, clients: dict[str, Client]) -> dict[Client, list[Path]]:
        files: dict[Client, list[Path]] = {}
        for ledger in (SETUPS, INSTALLS):
            for path, record in Records(self._gateway, ledger).all().items():
                if client := recorded_client(clients, record["client"], path):
                    files.setdefault(client, []).append(path)
        return files


def _could_start(found: Found, endpoint: Endpoint, tool: Tool, *, in_any_view: bool) -> bool:
    if endpoint.server or found.alone:
        return bool(endpoint.server) and found.alone in (endpoint.server, tool.source)
    has_the_view = in_any_view or (found.option("--view") or "all") == endpoint.view
    return has_the_view and (found.option("--bundles") is None) == (endpoint.bundles is None)


def _state_of(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino

"""The names that each server's tools have had, which a client's rules may still use."""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from attrs import asdict, frozen

from kota_clients._catalog import known_clients
from kota_clients._configured import Configured, configured_servers
from kota_clients._documents import read_document, table, value_at
from kota_clients._entries import own_keys, program_or_address
from kota_core import JSON, ConfigError, JsonFile, Tool
from kota_toolbox import names_kota

log = logging.getLogger("kota.clients")


@frozen
class Naming:
    """How a server's tools were named at some time."""

    server: str
    reaches: str
    """A digest of its program or address, by which it is known after its own name has changed."""
    prefix: str
    renames: dict[str, str]


class FormerNames:
    """Reading them also adds today's to `tool-names.json`."""

    def __init__(self, home: Path, config: Path) -> None:
        self._home, servers = home, list(configured_servers(read_document(config)))
        self._today = {server.name: _naming(server) for server in servers}
        self._earlier = _remember(JsonFile(home / "tool-names.json"), list(self._today.values()))
        self._installs = table(JsonFile(home / "installs.json").read(), "files")
        self._moved = list(_moved_by_install(self._installs))
        # What is known without a record, as in a home that an older KOTA set up.
        for each in self._today.values():
            names = {each.server, each.server.rpartition("/")[2]}
            self._earlier += [Naming(name, each.reaches, f"{name.replace('/', '__')}__", {}) for name in names]

    def of(self, tool: Tool, *, alone: bool) -> set[str]:
        """Its names in an entry for KOTA, the present one included."""
        own = tool.original_name
        if not own:
            return {tool.name}
        namings = self._of_server(tool.source, self._earlier + self._moved)
        shown = {own, tool.own_name, *(each.renames[own] for each in namings if own in each.renames)}
        if alone:
            return shown
        return {tool.name, *tool.aliases, *(each.prefix + name for each in namings for name in shown)}

    def entries_of(self, server: str) -> set[str]:
        """The client's own entries that `kota install` put behind the single entry as this server."""
        return {each.server for each in self._of_server(server, self._moved)}

    def copies_of(self, server: str) -> set[str]:
        """The entries for it that a client has beside its single entry, as it does after a later `kota import`."""
        reaches = self._today[server].reaches if server in self._today else None
        return {each.server for each in self._beside if each.server == server or each.reaches == reaches}

    def all_entries(self) -> list[str]:
        return [each.server for each in (*self._moved, *self._beside)]

    @cached_property
    def _beside(self) -> list[Naming]:
        namings, clients = [], known_clients(self._home)
        for path, record in self._installs.items():
            with contextlib.suppress(KeyError, ConfigError):  # KOTA's own file; one that its client cannot read either
                document, sections = read_document(Path(path)), clients[record["client"]].sections
                for name, entry in (each for section in sections for each in table(document, *section).items()):
                    if not (keys := own_keys(table(entry))).get("disabled") and not names_kota(name, keys):
                        namings.append(Naming(name, _reaches(keys), "", {}))
        return namings

    def _of_server(self, name: str, namings: list[Naming]) -> list[Naming]:
        def is_its_former_self(other: Naming) -> bool:
            is_alike = other.server.rpartition("/")[2] == name.rpartition("/")[2] or other.reaches == reaches
            return is_alike and other.server not in self._today

        reaches = self._today[name].reaches if name in self._today else None
        return [each for each in namings if each.server == name or is_its_former_self(each)]


def _naming(server: Configured) -> Naming:
    overrides = table(server.entry, "toolOverrides")
    renames = {own: name for own in overrides if isinstance(name := value_at(overrides, own, "name"), str)}
    return Naming(server.name, _reaches(server.entry), server.prefix, renames)


def _reaches(entry: JSON) -> str:
    target = f"{program_or_address(entry)} {entry.get('openapi')}".replace("${adopted:", "${secret:")
    return hashlib.sha256(target.encode()).hexdigest()[:16]


def _remember(file: JsonFile, today: list[Naming]) -> list[Naming]:
    def stored(document: JSON) -> list[Naming]:
        try:
            return [Naming(**each) for each in document.get("servers", [])]
        except TypeError:
            raise ConfigError(f"{file.path}: servers: is not as KOTA wrote it. Delete the file.") from None

    def add(document: JSON) -> None:
        known = stored(document)
        document["servers"] = [asdict(each) for each in (*known, *(each for each in today if each not in known))]

    known = stored(file.read())
    if new := [each for each in today if each not in known]:
        try:
            file.update(add)
        except ConfigError as error:
            log.warning("%s", error)
    return known + new


def _moved_by_install(installs: JSON) -> Iterator[Naming]:
    for path, record in installs.items():
        switched_off = None
        for change in record["changes"] if record["client"] != "kota" else ():
            place, entry = change["place"], change["was"]
            if place[-1] in ("enabled", "disabled"):
                with contextlib.suppress(ConfigError):  # reading its rules will report that
                    switched_off = switched_off or read_document(Path(path))
                place, entry = place[:-1], table(switched_off, *place[:-1])
            elif not change.get("removed"):
                continue
            yield Naming(place[-1], _reaches(table(entry)), f"{place[-1]}__", {})

"""Merging clients' servers into the toolbox config, and their denials into the blocklist."""

import copy
import glob
import itertools
from collections.abc import Iterator

from attrs import Factory, define, frozen

from kota_clients._documents import KeyPath, edit_document, items, table
from kota_clients._entries import identity, narrow, own_keys, variables_in
from kota_clients._survey import Found, Survey
from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError
from kota_toolbox import Toolboxes

_SECTIONS = ("mcpServers", "servers", "context_servers")


@frozen
class Configured:
    """A server of the toolbox config."""

    name: str
    place: KeyPath
    entry: JSON

    @property
    def prefix(self) -> str:
        """What stands before its tools' own names."""
        if isinstance(own := self.entry.get("prefix"), str):
            return f"{own}__" if own[-1:].isalnum() else own
        return f"{self.place[1]}__{self.place[-1]}__" if self.place[0] == "toolboxes" else f"{self.name}__"


def configured_servers(document: JSON) -> Iterator[Configured]:
    holders: dict[KeyPath, str] = {(): ""} | {("toolboxes", name): f"{name}/" for name in table(document, "toolboxes")}
    for (holder, start), section in itertools.product(holders.items(), _SECTIONS):
        for name in table(document, *holder, section):
            yield Configured(start + name, (*holder, section, name), table(document, *holder, section, name))


@define
class Merge:
    """Plans the changes to KOTA's files; `write` makes them."""

    gateway: Gateway
    rows: list[JSON] = Factory(list)
    """What became of each server."""
    notes: list[str] = Factory(list)
    blocked: list[str] = Factory(list)
    servers: list[Configured] = Factory(list)
    _taken: set[str] = Factory(set)
    _added: set[str] = Factory(set)
    _edits: dict[KeyPath, object] = Factory(dict)

    def __attrs_post_init__(self) -> None:
        document = self._config.read()
        self.servers = list(configured_servers(document))
        self._taken = {*table(document, "toolboxes"), *(server.name for server in self.servers)}

    @property
    def _config(self) -> JsonFile:
        return JsonFile(self.gateway.service(Toolboxes).config_path)

    def twin_of(self, found: Found) -> Configured | None:
        """The server of KOTA's that is the same as this one; of several, the one with its name."""
        wanted = found.server and identity(found.server)
        twins = [each for each in self.servers if identity(own_keys(each.entry)) == wanted]
        return next((each for each in twins if each.name == found.name), next(iter(twins), None))

    def take(self, survey: Survey, only: list[Found] | None = None) -> None:
        """Take a file's servers, or just those of `only`, with the rules about them."""
        if survey.path.resolve() == self._config.path.resolve():
            raise KotaError(f"{survey.path} is KOTA's own config too. Leave out --config and WORKBENCH_CONFIG.")
        taken: list[tuple[Found, Configured]] = []
        for found in survey.found if only is None else only:
            row = {"server": found.name, "client": survey.client.key, "file": str(survey.path)}
            if found.server is None:
                self.rows.append(row | {"outcome": "skipped", "reason": found.reason})
                continue
            if twin := self.twin_of(found):
                self._tighten(twin, found.server, survey)
                self.rows.append(row | {"outcome": "merged", "name": twin.name})
            else:
                twin = self._add(found, found.server, survey)
                self.rows.append(row | {"outcome": "imported", "name": twin.name})
            self.rows[-1]["disabled"] = bool(twin.entry.get("disabled"))
            taken.append((found, twin))
        self._carry_rules(survey, taken)

    def write(self) -> None:
        # The blocklist goes first: a running gateway must never see a server without its denials.
        def block(document: JSON) -> None:
            present = document.get("blocklist") or []
            if not isinstance(present, list):
                raise ConfigError(f"{path}: blocklist: expected a list of names. Correct it, and try again.")
            document["blocklist"] = present + [name for name in self.blocked if name not in present]

        path = self.gateway.home / "filter-config.json"
        if self.blocked:
            JsonFile(path).update(block)
        if self._edits:
            edit_document(self._config.path, self._edits)

    def _add(self, found: Found, server: JSON, survey: Survey) -> Configured:
        base = found.name.strip() or "server"
        numbered = (f"{base}-{number}" for number in itertools.count(2))
        by_client = [] if survey.client.key == "file" else [f"{base}-{survey.client.key}"]
        name = next(each for each in itertools.chain([base], by_client, numbered) if each not in self._taken)
        added = Configured(name, ("mcpServers", name), copy.deepcopy(server))
        self.servers.append(added)
        self._taken.add(name)
        self._added.add(name)
        self._edits[added.place] = added.entry
        self.notes += [f"{name}: {note}." for note in dict.fromkeys(found.notes)]
        unset = [each for each in variables_in(server, needed=True) if each not in self.gateway.environ]
        if unset and not server.get("disabled"):
            self.notes.append(f"{name}: needs {', '.join(unset)}. Put NAME=value in {self.gateway.home / '.env'}.")
        return added

    def _tighten(self, twin: Configured, server: JSON, survey: Survey) -> None:
        """What either copy has off stays off, except that a server already in use is not taken away."""
        title = survey.client.title
        if server.get("disabled") and not twin.entry.get("disabled") and twin.name not in self._added:
            self.notes.append(f"{twin.name}: off in {title}, and already on in KOTA, where it stays on.")
            return
        if twin.name in self._added and bool(server.get("disabled")) != bool(twin.entry.get("disabled")):
            twin.entry["disabled"] = True
            self.notes.append(f'{twin.name}: off in one client, so off in KOTA. Remove its "disabled" to use it.')
        if narrow(twin.entry, server.get("toolFilters", [])):
            self._edits[(*twin.place, "toolFilters")] = twin.entry["toolFilters"]
            self.notes.append(f"{twin.name}: the tools that are off in {title} are now off for every client.")

    def _carry_rules(self, survey: Survey, taken: list[tuple[Found, Configured]]) -> None:
        present = items(JsonFile(self.gateway.home / "filter-config.json").read(), "blocklist")
        for rule in survey.rules:
            twins = [twin for found, twin in taken if rule.covers(found.name)]
            names = list(dict.fromkeys(glob.escape(twin.prefix) + rule.tool for twin in twins))
            # On a server without a prefix, a glob would also block every other server's tools.
            obstacle = rule.obstacle or ("its server has no prefix" if any(n.startswith("*") for n in names) else None)
            if names and obstacle:
                self.notes.append(
                    f"Not carried over from {rule.file}: {rule.text}, because {obstacle}. "
                    f"Write it again for the server kota, as {' and '.join(names)}."
                )
            else:
                self.blocked += [name for name in names if name not in present and name not in self.blocked]

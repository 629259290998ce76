"""Merging clients' servers into the toolbox config, and their denials into the blocklist."""

import copy
import glob
import itertools
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from attrs import Factory, define

from kota_clients._clients import UNKNOWN
from kota_clients._configured import Configured, configured_servers
from kota_clients._documents import Edits, KeyPath, edit_as_seen, items, table
from kota_clients._entries import identity, narrow, own_keys
from kota_clients._permissions.rule import Rule
from kota_clients._record import INSTALLS, SETUPS, Records
from kota_clients._survey import Found, Survey
from kota_clients._timeouts import patience
from kota_clients._variables import variables_in
from kota_core import JSON, ConfigError, Gateway, JsonFile, KotaError
from kota_toolbox import Toolboxes

# These say what one client sees, so `kota setup` leaves them with that client.
_RESTRICTIONS = ("toolFilters", "disabled", "timeout")
_CALL_SECONDS = 120


@define
class Merge:
    """Plans the changes to KOTA's files; `write` makes them."""

    gateway: Gateway
    rows: list[JSON] = Factory(list)
    """What became of each server."""
    notes: list[str] = Factory(list)
    blocked: list[str] = Factory(list)
    servers: list[Configured] = Factory(list)
    added: set[str] = Factory(set)
    edits: dict[KeyPath, object] = Factory(dict)
    seen: JSON = Factory(dict)
    """The toolbox config that the plan was made from."""
    _taken: set[str] = Factory(set)

    def __attrs_post_init__(self) -> None:
        self.seen = self._config.read()
        document = copy.deepcopy(self.seen)
        self.servers = list(configured_servers(document))
        self._taken = {*table(document, "toolboxes"), *(server.name for server in self.servers)}

    @property
    def _config(self) -> JsonFile:
        return JsonFile(self.gateway.service(Toolboxes).config_path)

    @cached_property
    def _used_alone(self) -> list[tuple[str, str]]:
        return Records(self.gateway, SETUPS).servers_in_use()

    def named(self, name: str | None) -> Configured | None:
        return next((each for each in self.servers if each.name == name), None)

    def twin_of(self, found: Found, file: Survey, *, alone: bool = False) -> Configured | None:
        """The server of KOTA's that is the same as this one. With `alone`, it may hide no tool from the client."""
        if found.server is None:
            return self.named(found.alone)
        twins = [each for each in self.servers if identity(own_keys(each.entry)) == identity(found.server)]
        twins = [each for each in twins if self._can_stand_for(each, found, file, alone=alone)]
        if own := [each for each in twins if _is_named_after(each, found.name, file)]:
            return min(own, key=lambda each: len(each.name))
        # Two entries of one file are two servers, such as two accounts at one address.
        alike = [each.name for each in file.found if each.server and identity(each.server) == identity(found.server)]
        taken_out = [place[-1] for place in Records(self.gateway, INSTALLS).changed_places(file.path)]
        others = {*alike, *taken_out} - {found.name}
        claimed = {each.alone for each in file.found if each.name != found.name}
        free = [each for each in twins if each.name not in claimed]
        free = [each for each in free if not any(_is_named_after(each, other, file) for other in others)]
        is_ambiguous = "url" in found.server and len(twins) > 1
        return free[0] if free and alike[0] == found.name and not is_ambiguous else None

    def would_bind_others(self, twin: Configured, found: Found, file: Survey) -> bool:
        """Whether this client's limits on a server would reach another client, which `kota setup` has given it to."""
        if not any(name == twin.name and client != file.client.key for client, name in self._used_alone):
            return False
        filters = (found.server or own_keys(found.entry)).get("toolFilters", [])
        is_denied = any(rule.is_plain_denial and rule.covers(found.name) for rule in file.rules)
        return is_denied or narrow(dict(twin.entry), filters)

    def take(self, file: Survey, only: list[Found] | None = None) -> None:
        """Take a file's servers, or just those of `only`, with what the client has off or denies."""
        self._refuse_own_config(file)
        taken: list[tuple[Found, Configured]] = []
        for found in file.found if only is None else only:
            if found.server is None:
                self.rows.append(_row(found, file) | {"outcome": "skipped", "reason": found.reason})
                continue
            if twin := self.twin_of(found, file):
                self._tighten(twin, found.server, file)
            taken.append((found, self._keep(twin, found, found.server, file)))
        self._carry_denials(file, taken)

    def take_alone(self, file: Survey, found: Found, server: JSON) -> Configured:
        """Take a server whose switches, filters and rules stay with its client."""
        self._refuse_own_config(file)
        server = {key: value for key, value in server.items() if key not in _RESTRICTIONS}
        twin = self._keep(self.twin_of(found, file, alone=True), found, server, file)
        if "timeout" in twin.entry:  # without one, KOTA waits as long as the client does
            self._wait_as_long(twin, found, file)
        return twin

    def renew(self, twin: Configured, server: JSON) -> None:
        """Have a server start as this entry says. It keeps its name, and so its rules."""
        for key in ("type", "command", "args", "env", "envFile", "cwd", "url", "headers"):
            if key in server:
                self._set(twin, key, server[key])
            elif twin.entry.pop(key, None) is not None:
                self.edits[*twin.place, key] = None

    def _wait_as_long(self, twin: Configured, found: Found, file: Survey) -> None:
        seconds, own = (
            patience(own_keys(found.entry), file.client, file.document),
            twin.entry.get("timeout", _CALL_SECONDS),
        )
        if isinstance(own, int | float) and seconds > own:
            self._set(twin, "timeout", seconds)

    def write(self, edit: Callable[[Path, Edits, JSON], object] = edit_as_seen) -> None:
        # The blocklist goes first: a running gateway must never see a server without its denials.
        if self.blocked:
            seen = JsonFile(path := self.gateway.home / "filter-config.json").read()
            if not isinstance(present := seen.get("blocklist") or [], list):
                raise ConfigError(f"{path}: blocklist: expected a list of names. Correct it, and try again.")
            edit(path, {("blocklist",): present + [name for name in self.blocked if name not in present]}, seen)
        if self.edits:
            edit(self._config.path, self.edits, self.seen)

    def _refuse_own_config(self, file: Survey) -> None:
        if file.path.resolve() == self._config.path.resolve():
            raise KotaError(f"{file.path} is KOTA's own config too. Leave out --config and WORKBENCH_CONFIG.")

    def _can_stand_for(self, twin: Configured, found: Found, file: Survey, *, alone: bool) -> bool:
        if "folders" in twin.entry and found.project is None:
            return False
        if not alone:
            return not self.would_bind_others(twin, found, file)
        own, theirs = own_keys(twin.entry), dict(found.server or {})
        return not own.get("disabled") and not narrow(theirs, own.get("toolFilters", ["*"]) or ["!*"])

    def _keep(self, twin: Configured | None, found: Found, server: JSON, file: Survey) -> Configured:
        outcome, twin = ("merged", twin) if twin else ("imported", self._add(found, server, file))
        for key in {"roots", "oauth"} & server.keys() - twin.entry.keys():
            self._set(twin, key, server[key])
        if folders := items(twin.entry, "folders"):
            self._set(twin, "folders", list(dict.fromkeys(folders + items(server, "folders"))))
        is_off = bool(twin.entry.get("disabled"))
        self.rows.append(_row(found, file) | {"outcome": outcome, "name": twin.name, "disabled": is_off})
        return twin

    def _set(self, server: Configured, key: str, value: object) -> None:
        if server.entry.get(key) != value:
            server.entry[key] = self.edits[*server.place, key] = value

    def _add(self, found: Found, server: JSON, survey: Survey) -> Configured:
        base = found.name.strip() or "server"
        numbered = (f"{base}-{number}" for number in itertools.count(2))
        by_client = [] if survey.client.key == UNKNOWN else [f"{base}-{survey.client.key}"]
        name = next(each for each in itertools.chain([base], by_client, numbered) if each not in self._taken)
        added = Configured(name, ("mcpServers", name), copy.deepcopy(server))
        self.servers.append(added)
        self._taken.add(name)
        self.added.add(name)
        self.edits[added.place] = added.entry
        self.notes += [f"{name}: {note}." for note in dict.fromkeys(found.notes)]
        unset = [each for each in variables_in(server, needed=True) if each not in self.gateway.environ]
        if unset and not server.get("disabled"):
            self.notes.append(f"{name}: needs {', '.join(unset)}. Put NAME=value in {self.gateway.home / '.env'}.")
        return added

    def _tighten(self, twin: Configured, server: JSON, survey: Survey) -> None:
        """What either copy has off stays off, except that a server already in use is not taken away."""
        title = survey.client.title
        if server.get("disabled") and not twin.entry.get("disabled") and twin.name not in self.added:
            self.notes.append(f"{twin.name}: off in {title}, and already on in KOTA, where it stays on.")
            return
        if twin.name in self.added and bool(server.get("disabled")) != bool(twin.entry.get("disabled")):
            twin.entry["disabled"] = True
            self.notes.append(f'{twin.name}: off in one client, so off in KOTA. Remove its "disabled" to use it.')
        if narrow(twin.entry, server.get("toolFilters", [])):
            self.edits[(*twin.place, "toolFilters")] = twin.entry["toolFilters"]
            self.notes.append(f"{twin.name}: the tools that are off in {title} are now off for every client.")

    def _carry_denials(self, file: Survey, taken: list[tuple[Found, Configured]]) -> None:
        for found, twin in taken:
            self.block(file, found, twin)
            for rule in file.rules:
                if rule.pattern is None and rule.covers(found.name) and not can_block(rule, twin):
                    self.notes.append(
                        f"Not in KOTA's own rules: {rule.text} in {rule.file}, about {twin.prefix}{rule.tool}. "
                        "It keeps holding after `kota setup`, and `kota install` carries it over or leaves the server."
                    )

    def block(self, file: Survey, found: Found, twin: Configured) -> None:
        """Put what the client denies of a server on the blocklist."""
        present = items(JsonFile(self.gateway.home / "filter-config.json").read(), "blocklist")
        for rule in file.rules:
            name = glob.escape(twin.prefix) + rule.tool
            if rule.covers(found.name) and can_block(rule, twin) and name not in (*present, *self.blocked):
                self.blocked.append(name)

    def filter_as_client(self, file: Survey, found: Found, twin: Configured) -> None:
        """Carry over the tool lists and the patience of an entry that starts one server of KOTA's."""
        self._wait_as_long(twin, found, file)
        self._tighten(twin, {"toolFilters": own_keys(found.entry).get("toolFilters", [])}, file)


def can_block(rule: Rule, twin: Configured) -> bool:
    # On a server without a prefix, a glob would also block every other server's tools.
    return rule.is_plain_denial and not (twin.prefix + rule.tool).startswith("*")


def _row(found: Found, file: Survey) -> JSON:
    return {"server": found.name, "client": file.client.key, "file": str(file.path)}


def _is_named_after(server: Configured, name: str, file: Survey) -> bool:
    """Whether it has the name that an import gives to an entry called `name`."""
    if server.name != name and any(each.name == server.name for each in file.found):
        return False
    return bool(re.fullmatch(rf"{re.escape(name.strip())}(-{re.escape(file.client.key)}|-\d+)?", server.name))

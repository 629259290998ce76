"""Which of a client's servers move behind the single entry, and the edits that move them."""

import copy
import os
from argparse import Namespace
from pathlib import Path

from kota_clients._clients import Client, files_in, is_opencode_2, known_projects, own_files, project_of
from kota_clients._configured import Configured
from kota_clients._documents import KeyPath, is_read_only, items, read_document, table, value_at
from kota_clients._entries import client_only_keys, own_keys
from kota_clients._install.carrying import Addition, CannotCarry, Move, may_match
from kota_clients._install.costs import Offer
from kota_clients._install.look_alikes import look_alikes
from kota_clients._launch import Launch, admit, free_place, launch_entry, needed_variables, users_path
from kota_clients._merging import Merge
from kota_clients._record import INSTALLS, Records
from kota_clients._survey import Found, Survey, absolute, survey
from kota_clients._switches import policy_on_commands
from kota_core import JSON, Gateway, KotaError
from kota_toolbox import Toolboxes

# Codex gives a server 10 seconds, which is as long as KOTA's first list may wait.
_CODEX_START_SECONDS = 30
# The key of an entry that limits a call, and the client's default in that key's unit.
_CALL_LIMITS = {"codex": ("tool_timeout_sec", 300), "gemini": ("timeout", 600_000), "opencode": ("timeout", 60_000)}
_CALL_LIMITS |= {"cline": ("timeout", 60), "goose": ("timeout", 300), "copilot": ("timeout", 180_000)}
_CALL_LIMITS |= {"zed": ("timeout", 60)}


class Copies:
    """The client's copies of KOTA's servers, sorted by what can be told without connecting."""

    def __init__(self, gateway: Gateway, client: Client, path: Path, arguments: Namespace) -> None:
        self.client, self.merge = client, Merge(gateway)
        self.movable: list[tuple[Survey, Found, Configured]] = []
        self.staying: list[JSON] = []
        self.held: set[str] = set()
        """The servers of KOTA's that this client must not get through the single entry."""
        self.notes: list[str] = []
        self._records = Records(gateway, INSTALLS)
        configured = gateway.service(Toolboxes).read_config() if self.merge.servers else []
        self._errors = {server.name: server.error for server in configured}
        projects = [absolute(folder) for folder in arguments.project or ()]
        self.own = survey(path, client, projects)
        if is_read_only(path):
            raise KotaError(f"{path}: is read-only, so nothing was changed. Make it writable (chmod u+w).")
        everywhere = [*projects, *known_projects(self.own.document)]
        beside = own_files(client) + files_in(everywhere, client) if path in (client.path, *own_files(client)) else []
        for file in [self.own, *(survey(each, client, everywhere) for each in beside if each != path)]:
            self._sort(file)
        for found in survey(path, client, everywhere).found if path.exists() else ():
            if found.place[0] == "projects" and found.project not in projects:
                self._hold(self.merge.twin_of(found, self.own))
        at_first = survey(path, client, projects, as_if=self._records.reversal(path))
        for name, guarded in look_alikes(self.merge, at_first).items():
            if name in self._errors.keys() - self.held:
                self._hold(self.merge.named(name))
                self.notes.append(f"{name} has the tools of {guarded} but not its rules, so the entry leaves it out.")

    def take_limits(self) -> None:
        """Have KOTA filter and block what the client does."""
        for file, found, twin in self.movable:
            if found.server is None:
                self.merge.filter_as_client(file, found, twin)
                self.merge.block(file, found, twin)
            else:
                self.merge.take(file, [found])

    def stay(self, found: Found, twin: Configured | None, reason: str) -> None:
        self.staying.append({"server": found.name, "reason": reason})
        self._hold(twin)
        if twin is None and "," not in found.name:  # so that a later import does not put it there either
            self.held.add(found.name)

    def _hold(self, twin: Configured | None) -> None:
        if twin and twin.name in self._errors:
            if "," in twin.name:
                raise KotaError(
                    f"--without cannot name {twin.name}, which has a comma. Rename it in the toolbox config."
                )
            self.held.add(twin.name)

    def _sort(self, file: Survey) -> None:
        flagged = {place[:-1] for place in self._records.changed_places(file.path)}
        for found in (each for each in file.found if each.server or each.alone):
            twin = self.merge.twin_of(found, file)
            if not (found.server or own_keys(found.entry)).get("disabled"):
                if reason := self._obstacle(file, found, twin):
                    self.stay(found, twin or self.merge.named(found.name), reason)
                elif twin:
                    self.movable.append((file, found, twin))
            elif twin and twin.name in self._errors and found.place not in flagged:
                self._hold(twin)
                self.notes.append(
                    f"{found.name} is off in {self.client.title}, but on in KOTA, so its entry leaves it out."
                )

    def _obstacle(self, file: Survey, found: Found, twin: Configured | None) -> str | None:
        if twin is None:
            return "it has not been imported, or has changed since"
        if project_of(file.path, self.client):
            return f"{file.path} is a project's file, which others may share"
        if twin.name not in self._errors:
            return "it is disabled in KOTA"
        if error := self._errors[twin.name]:
            return f"mend this, and install again: {error}"
        if keys := client_only_keys(found.entry):
            return f"KOTA has nothing like its {keys[0]}"
        if policy := policy_on_commands(self.client):
            return f"{policy} admits servers by their command or URL"
        if self.merge.would_bind_others(twin, found, file):
            return "what is off or denied here would be so in other clients too"
        return None


class Plan:
    """The edits to a client's files, for one view."""

    def __init__(self, gateway: Gateway, copies: Copies, offer: Offer, view: str, arguments: Namespace) -> None:
        self._copies, self._client, self._offer = copies, copies.client, offer
        own, self._route = copies.own, offer.indirect_route(view)
        ours = [found for found in own.found if found.is_kota and not found.alone and found.place[0] != "projects"]
        self._place = ours[0].place if ours else free_place(own, "kota")
        self.edits: dict[Path, dict[KeyPath, object]] = {own.path: admit(own, [self._place[-1]])}
        self.seen = {file.path: file.document for file in (own, *(each for each, _, _ in copies.movable))}
        """The files as they were read."""
        self.carried: list[str] = []
        self.switched_off: list[str] = []
        self._moved: list[JSON] = []
        self._refuse_to_bypass(own)
        additions = self._move(is_remote=bool(arguments.connect))
        earlier = table(own.document, *self._place)
        gateway.secrets.add_named({name: str(value) for name, value in table(own_keys(earlier), "env").items()})
        self.entry = self._entry(gateway, view, arguments, earlier)
        for addition in additions:
            self._add(addition)
        if self.entry != earlier:
            self.edits[own.path][self._place] = self.entry

    def _refuse_to_bypass(self, own: Survey) -> None:
        """Rules about tools that are behind KOTA already, as an earlier install may have written them."""
        entry, listed = self._place[-1], {tool.name for tools in self._offer.views.values() for tool in tools}
        behind = {name: name for tools in self._offer.names.values() for name in tools.values()}
        for rule in own.rules if self._route else ():
            if rule.pattern is not None:
                is_bypassed = may_match(rule.pattern, self._client, entry, behind) and f"{entry}_" in rule.pattern
            else:
                is_of_a_server = rule.tool in behind or (rule.tool not in listed and "__" in rule.tool)
                is_bypassed = rule.server == entry and is_of_a_server and rule.decision != "allow"
            if is_bypassed:
                raise KotaError(
                    f"{rule.text} in {rule.file} would not hold for a call through {self._route}. Keep the view "
                    f'all and the toolMode "dynamic", or run `kota install {self._client.key} --undo` first.'
                )

    def _move(self, *, is_remote: bool) -> list[Addition]:
        copies, moving = self._copies, []
        failures = {row["name"]: row["last_error"] for row in self._offer.servers if row["state"] != "running"}
        for file, found, twin in copies.movable:
            move = Move(self._client, found.name, twin, self._place[-1], self._offer.names.get(twin.name), self._route)
            try:
                if twin.name in failures and not is_remote:
                    raise CannotCarry(f"it does not start in KOTA: {failures[twin.name]}")
                moving.append((file, found, twin, move.carry(file.rules)))
            except CannotCarry as reason:
                copies.stay(found, twin, str(reason))
        additions = []
        for file, found, twin, needed in moving:
            if twin.name in copies.held:
                copies.stay(found, twin, f"another entry for {twin.name} stays, or is off")
                continue
            off = self._client.switch_of(found.place)
            self.edits.setdefault(file.path, {}).update(
                {(*found.place, off[0]): off[1]} if off else {found.place: None}
            )
            self.switched_off.append(found.name)
            self._moved.append(found.entry)
            additions += needed
        return additions

    def _entry(self, gateway: Gateway, view: str, arguments: Namespace, earlier: JSON) -> JSON:
        client, copies = self._client, self._copies
        flags = ["--shared"] * arguments.shared + (["--connect", arguments.connect] if arguments.connect else [])
        flags += ["--view", view] if view != "all" else []
        flags += ["--without", ",".join(sorted(copies.held))] if copies.held else []
        servers = [each.entry for each in copies.merge.servers if each.name not in copies.held]
        servers = [{"inheritEnv": ["MCP_AUTH_TOKEN"]}] if arguments.connect else servers
        is_portable = project_of(copies.own.path, client) is not None
        kept = {key: copy.deepcopy(value) for key, value in earlier.items() if key not in ("enabled", "disabled")}
        if client.like == "codex":
            kept.setdefault("startup_timeout_sec", _CODEX_START_SECONDS)
        kept |= _patience(client, self._place, kept, self._moved)
        if client.like == "claude-code" and view != "all":
            kept["alwaysLoad"] = True  # or its own search would hide kota_search
        elif client.like == "claude-code" and "--view" in items(earlier, "args"):
            kept.pop("alwaysLoad", None)
        exported = [name for name in needed_variables(servers) if name in os.environ]
        if exported and not client.in_terminal:
            fix = f"Put NAME=value in {gateway.home / '.env'}."
            copies.notes.append(f"{client.title} may not see your shell's {', '.join(exported)}. {fix}")
        return launch_entry(
            gateway,
            client,
            self._place[-1],
            Launch(flags, servers, {} if is_portable else users_path(), is_portable),
            kept,
        )

    def _add(self, addition: Addition) -> None:
        place, value = addition.place, addition.value
        if place[: len(self._place)] == self._place:
            holder = self.entry
            for key in place[len(self._place) : -1]:
                holder = holder.setdefault(key, {})
            holder[place[-1]] = _joined(holder.get(place[-1]), value)
        else:
            edits = self.edits.setdefault(addition.file, {})
            if addition.file not in self.seen:
                self.seen[addition.file] = read_document(addition.file)
            present = edits.get(place, value_at(self.seen[addition.file], *place))
            if (joined := _joined(present, value)) != present:
                edits[place] = joined
        self.carried.append(f"{addition.rule.text} in {addition.file}")


def _patience(client: Client, place: KeyPath, entry: JSON, moved: list[JSON]) -> JSON:
    """The client must wait for KOTA as long as it waited for the slowest of the servers that are now behind it."""
    if is_opencode_2(client, place):  # by default it waits for hours
        limits = [value_at(each, "timeout", "execution") for each in moved]
        longest = max((each for each in limits if isinstance(each, int)), default=0)
        return {"timeout": table(entry, "timeout") | {"execution": longest}} if all(limits) and longest else {}
    if client.like not in _CALL_LIMITS:
        return {}
    key, default = _CALL_LIMITS[client.like]
    own, *theirs = (each[key] if isinstance(each.get(key), int | float) else 0 for each in (entry, *moved))
    return {key: max(default, *theirs)} if any(limit > own for limit in theirs) else {}


def _joined(present: object, value: object) -> object:
    if not isinstance(value, list):
        return table(present) | value if isinstance(value, dict) else value
    return items(present) + [each for each in value if each not in items(present)]

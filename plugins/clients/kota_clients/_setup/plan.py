"""What becomes of each entry in the clients' files."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from attrs import define

from kota_clients._clients import Client, files_in, known_projects, own_files, project_of
from kota_clients._configured import Configured
from kota_clients._documents import KeyPath, is_read_only, items, table
from kota_clients._entries import client_only_keys, identity, own_keys, program_or_address
from kota_clients._launch import Launch, admit, free_place, kota_program, launch_entry, users_path, with_words
from kota_clients._merging import Merge
from kota_clients._projects.private import private_section, why_not_overridden
from kota_clients._record import SETUPS, Records
from kota_clients._survey import Found, Survey, survey
from kota_clients._switches import policy_on_commands
from kota_clients._variables import prompts_in, variables_in
from kota_core import JSON, ConfigError, Gateway
from kota_projects import Projects

CONVERTED, ADDED, ALREADY, LEFT = "converted", "added", "already", "left"
_REACHING = ("command", "args", "env", "envFile", "cwd", "url", "type", "headers", "oauth", "inheritEnv")
_TAKEN = (*_REACHING, "startTimeout", "roots", "folders", "description")
_MERGE_ENTRIES = ("codex", "opencode")
_VARIABLES = ("env", "environment", "envs", "envFile")


@define
class Step:
    """One entry of one client."""

    file: Survey
    place: KeyPath
    outcome: str
    reason: str = ""
    server: Configured | None = None
    entry: JSON | None = None
    """What to write in its place."""
    folder: Path | None = None
    """The project that it belongs to."""
    tools: int | None = None

    def leave(self, reason: str) -> None:
        self.outcome, self.reason, self.entry = LEFT, reason, None


class Plan:
    def __init__(self, gateway: Gateway, clients: list[Client]) -> None:
        self._gateway = gateway
        self.merge = Merge(gateway)
        self.steps: list[Step] = []
        self.errors: list[str] = []
        self.outdated: list[str] = []
        """The servers of projects' shared files whose private entries start an earlier copy."""
        self.main_files: list[Survey] = []
        """For each client, the file that new entries go into."""
        for client in clients:
            try:
                own = [survey(path, client, [], verbatim=True) for path in own_files(client) or [client.path]]
                shared = [_survey_or_none(path, client) for path in files_in(known_projects(own[-1].document), client)]
                policy = policy_on_commands(client)
            except ConfigError as error:  # one client's broken file must not hold up the others
                self.errors.append(str(error))
                continue
            self.main_files.append(own[-1])
            files = [*own, *filter(None, shared)]
            for file in files:
                servers = (each for each in file.found if _is_a_server(each) and not self._is_a_projects(each))
                self.steps += filter(None, (self._step(file, found, files, policy) for found in servers))

    def on_offer(self) -> list[Configured]:
        """The servers that any client may be given: those that are on, in no toolbox and of no project."""
        usable = [each for each in self.merge.servers if not each.entry.get("disabled") and "folders" not in each.entry]
        return [each for each in usable if each.place[0] != "toolboxes"]

    def lacking(self, file: Survey, wanted: Collection[str] = ()) -> list[Configured]:
        """The servers of KOTA's that a client has no entry for. One like its own counts only if it is `wanted`."""
        steps = [step for step in self.steps if step.file.client == file.client]
        if any(found.is_whole_gateway for found in file.found):
            return []
        names = {"kota", *(step.place[-1] for step in steps)}
        names |= {step.server.name for step in steps if step.server}
        present = {program_or_address(step.server.entry) for step in steps if step.server}
        present |= {program_or_address(found.server) for step in steps for found in step.file.found if found.server}
        usable = [each for each in self.on_offer() if each.name not in names | self._failed()]
        return [each for each in usable if each.name in wanted or program_or_address(each.entry) not in present]

    def add(self, file: Survey, server: Configured) -> Step:
        launch = Launch(["--server", server.name], [server.entry], {} if file.client.in_terminal else users_path())
        entry = launch_entry(self._gateway, file.client, server.name, launch, {})
        self.steps.append(step := Step(file, free_place(file, server.name), ADDED, server=server, entry=entry))
        return step

    def edits(self, bundles: list[str]) -> dict[Path, tuple[Survey, dict[KeyPath, object]]]:
        edits: dict[Path, tuple[Survey, dict[KeyPath, object]]] = {file.path: (file, {}) for file in self.main_files}
        for step in (step for step in self.steps if step.entry):
            edits.setdefault(step.file.path, (step.file, {}))[1][step.place] = step.entry
        for file in self.main_files:
            own = edits[file.path][1]
            own |= self._for_kota_entry(file, bundles)
            own |= admit(file, [place[-1] for place in own if not table(file.document, *place)])
        return {path: pair for path, pair in edits.items() if pair[1]}

    def _failed(self) -> set[str]:
        working = {step.server.name for step in self.steps if step.server and step.outcome != LEFT}
        return {step.server.name for step in self.steps if step.server} - working

    def _for_kota_entry(self, file: Survey, bundles: list[str]) -> dict[KeyPath, object]:
        ours = [found for found in file.found if found.is_kota and not found.alone]
        if whole := [found for found in ours if found.is_whole_gateway]:
            return {found.place: entry for found in whole if (entry := self._without_new_servers(found)) != found.entry}
        if not bundles:
            return {}
        earlier = ours[0].entry if ours else {}
        entry = launch_entry(
            self._gateway,
            file.client,
            ours[0].name if ours else "kota",
            Launch(["--bundles", ",".join(bundles)]),
            earlier,
        )
        return {} if entry == earlier else {ours[0].place if ours else free_place(file, "kota"): entry}

    def _without_new_servers(self, found: Found) -> JSON:
        """A single entry would show each newly imported server a second time, out of the sight of its rules."""
        words, new = items(own_keys(found.entry), "args"), sorted(self.merge.added)
        if not new or "stdio" not in words:
            return found.entry
        names = ",".join(dict.fromkeys(filter(None, [*(found.option("--without") or "").split(","), *new])))
        at = next((n for n, word in enumerate(words) if str(word).partition("=")[0] == "--without"), len(words))
        width = 2 if words[at : at + 1] == ["--without"] else 1
        return with_words(found.entry, [*words[:at], "--without", names, *words[at + width :]])

    def _step(self, file: Survey, found: Found, files: list[Survey], policy: Path | None) -> Step | None:
        step = Step(file, found.place, LEFT, folder=found.project)
        if found.alone:
            return self._revisit(step, found)
        if project_of(file.path, file.client):
            own = self.main_files[-1]
            place = (*(private_section(own.client, found.project or Path()) or ()), found.name)
            reason = why_not_overridden(self._gateway, own, file, found)
            if (private := next((each for each in own.found if each.place == place), None)) is not None:
                if not reason:
                    self._keep_in_step(own, private, file, found)
                return None
            if reason:
                step.leave(reason)
                return step
            step = Step(own, place, LEFT, folder=found.project)
        if reason := self._obstacle(step.file, found, files, policy):
            step.leave(reason)
        elif found.server:
            earlier = {key: value for key, value in found.entry.items() if key not in _VARIABLES}
            earlier |= {"transport": {"cwd": table(earlier, "transport").get("cwd")}}
            found.server = _as_client_runs(found.server, file.client)
            step.server = self.merge.take_alone(file, found, {k: v for k, v in found.server.items() if k in _TAKEN})
            launch = Launch(["--server", step.server.name], [step.server.entry], prompts_in(found.entry))
            step.outcome, step.entry = CONVERTED, launch_entry(self._gateway, file.client, found.name, launch, earlier)
        return step

    def _is_a_projects(self, found: Found) -> bool:
        """Whether it starts a server of a `kota.project.toml`, which is for `kota sync` to see to."""
        if found.alone is None or self.merge.named(found.alone):
            return False
        return found.alone in self._gateway.service(Projects).server_names()

    def _keep_in_step(self, own: Survey, private: Found, shared: Survey, found: Found) -> None:
        """Where setup has made the private entry from an earlier state of the shared one."""
        changes = Records(self._gateway, SETUPS).all().get(own.path, {}).get("changes", ())
        is_ours = any(tuple(each["place"]) == private.place and each["was"] is None for each in changes)
        copy = self.merge.named(private.alone)
        if is_ours and found.server and copy and items(copy.entry, "folders") == [str(found.project)]:
            server = _as_client_runs(found.server, own.client)
            if identity(own_keys(copy.entry)) != identity(server):
                self.outdated.append(f"{found.name} in {shared.path}")
                self.merge.renew(copy, server)

    def _revisit(self, step: Step, found: Found) -> Step:
        step.outcome, step.server, own = ALREADY, self.merge.named(found.alone), own_keys(found.entry)
        if step.server is None:
            step.leave(f"it starts {found.alone}, which is not in KOTA's config; `kota setup --undo` restores it")
        elif os.path.isabs(own["command"]) and not shutil.which(own["command"]):  # KOTA has moved
            step.outcome, step.entry = CONVERTED, with_words(found.entry, own["args"], kota_program())
        return step

    def _obstacle(self, file: Survey, found: Found, files: list[Survey], policy: Path | None) -> str | None:
        client = file.client
        if found.server is None:
            return found.reason
        if is_read_only(file.path):
            return f"{file.path} is read-only; make it writable, and run `kota setup` again"
        if found.place[:-1] not in client.sections and (found.place[0], client.like) != ("projects", "claude-code"):
            return f"{client.title} does not read {found.place[0]}"
        if found.server.get("disabled"):
            return "it is switched off"
        if found.project and not found.project.is_dir():
            return f"its project, {found.project}, does not exist"
        if keys := client_only_keys(found.entry):
            return f"KOTA has nothing like its {keys[0]}"
        if policy:
            return f"{policy} admits servers by their command or URL"
        for other in files if client.like in _MERGE_ENTRIES else ():
            if other is not file and own_keys(table(other.document, *found.place)).keys() & set(_REACHING):
                return f"{other.path} changes how it starts"
        if unset := [name for name in variables_in(found.server, needed=True) if name not in self._gateway.environ]:
            dotenv = self._gateway.home / ".env"
            return f"it cannot be checked without {', '.join(unset)}; export that, or put it in {dotenv}"
        return None


def _is_a_server(found: Found) -> bool:
    return not found.is_kota or found.alone is not None


def _survey_or_none(path: Path, client: Client) -> Survey | None:
    """A project's file is only reported on, so a broken one stops nothing."""
    try:
        return survey(path, client, [], verbatim=True)
    except ConfigError:
        return None


def _as_client_runs(server: JSON, client: Client) -> JSON:
    server = dict(server)
    # `cwd` stays in the client's entry. Only the client knows what a relative one means, or whether it counts at all.
    if client.like.startswith("claude") or not os.path.isabs(server.get("cwd", "")):
        server.pop("cwd", None)
    return server

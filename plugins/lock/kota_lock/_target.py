"""One server, as the work on its version sees it."""

from collections.abc import Callable, MutableMapping
from datetime import datetime
from typing import Any

from attrs import evolve

from kota_core import Entry, Gateway, JsonFile, KotaError, TextFile
from kota_lock._copies import Copies
from kota_lock._entries import rename_version
from kota_lock._installers import INSTALLERS
from kota_lock._installers.running import Installer
from kota_lock._launching import Launcher
from kota_lock._lockfile import Locked, text_of
from kota_lock._requests import NotLockable, request_of
from kota_projects import Projects
from kota_toolbox import ServerConfig, Toolboxes


class Target:
    def __init__(self, gateway: Gateway, launcher: Launcher, server: ServerConfig, say: Callable[[str], None]) -> None:
        """`server` is as it is written. Raises `NotLockable`, or `KotaError` for a fault in its entry."""
        if server.error:
            raise KotaError(server.error)
        if server.options.get("lock") is False:
            raise NotLockable("its entry has lock set to false")
        if (request := request_of(server.options)) is None:
            raise NotLockable("it is not started by npx, uvx or docker run")
        self.server, self.request = server, request
        self.file, self.key = launcher.file_of(server), launcher.key_of(server)
        self.stored = launcher.lock_of(server).get(self.key)
        self.locked = self.stored if self.stored and self.stored.answers(request) else None
        """None if the lock has nothing for the entry as it now is."""
        self._gateway, self._launcher = gateway, launcher
        self._copies = Copies(launcher.installed)
        self._confined = launcher.is_confined(server)
        self._say: Callable[[str], None] = lambda line: say(f"{server.name}: {line}")

    def require_locked(self) -> Locked:
        if self.locked is None:
            raise KotaError(f"{self.server.name} is not locked. Run `kota lock {self.server.name}` first.")
        return self.locked

    async def newest(self, wanted: str, before: datetime | None) -> str:
        with self._copies.scratch() as scratch:
            return await (await self._installer()).newest(wanted, before, scratch)

    async def resolve(self, wanted: str, before: datetime | None) -> Locked:
        self._say(f"resolving {self.request.package}…")
        with self._copies.scratch() as scratch:
            try:
                locked = await (await self._installer()).resolve(wanted, before, scratch)
            except ValueError as error:
                raise KotaError(f"What its registry gives cannot be locked: {error.args[0]}.") from None
        return evolve(locked, wanted=self.request.wanted)

    async def install(self, locked: Locked) -> bool:
        """False if it was there already. Docker keeps its own images, and is asked each time."""
        copies, is_image = self._copies, locked.kind == "docker"
        if not is_image and copies.find(locked, confined=self._confined):
            return False
        self._say(f"installing {locked.version}{f', {len(locked.releases)} packages' * (not is_image)}…")
        with copies.scratch() if is_image else copies.building(locked, confined=self._confined) as copy:
            await (await self._installer()).install(locked, copy)
        return True

    async def entries(self, locked: Locked) -> list[Entry]:
        return await self._gateway.service(Toolboxes).try_out(
            self._launcher.from_copy(self.server, self.request, locked)
        )

    async def starts_unlocked(self) -> bool:
        try:
            await self._gateway.service(Toolboxes).try_out(self.server)
        except KotaError:
            return False
        return True

    def write(self, locked: Locked, *, vouched: bool) -> None:
        """Each step leaves files that agree, so a kill at any point leaves one version or the other working."""
        self._write_lock(locked := evolve(locked, wanted=self.request.wanted), vouched)
        version, request = locked.version.partition("@")[0], self.request
        names_another = request.is_exact and version != request.wanted
        may_go_on = vouched or not self.server.project  # a project is otherwise no longer trusted by now
        if names_another and may_go_on and self._write_entry(request.word, request.word_for(version), vouched):
            self._write_lock(evolve(locked, wanted=version), vouched)

    def _write_lock(self, locked: Locked, vouched: bool) -> None:
        self.server = write_lock(self._gateway, self._launcher, self.server, {self.key: locked}, vouched=vouched)

    def _write_entry(self, old: str, new: str, vouched: bool) -> bool:
        outcomes = []

        def change(document: MutableMapping[str, Any]) -> None:
            outcomes.append(rename_version(document, self.server, old, new))

        if project := self.server.project:
            project = self._gateway.service(Projects).edit(project, change, vouched=vouched)
            self.server = evolve(self.server, project=project)
        else:
            JsonFile(self._gateway.service(Toolboxes).config_path).update(change)
        return outcomes[-1]

    async def _installer(self) -> Installer:
        options = dict(self.server.options)
        # Only what an installer reads: a server can be locked before it has its own keys.
        own = {name: value for name, value in options.get("env", {}).items() if name.upper()[:3] in ("NPM", "UV_")}
        needed = evolve(self.server, options={"env": own, "flags": list(self.request.flags)})
        filled = await self._gateway.service(Toolboxes).filled_options(needed)
        options["env"] = options.get("env", {}) | filled["env"]
        request = evolve(self.request, flags=tuple(filled["flags"]))
        return INSTALLERS[request.kind](request, options, self.server.environ, self._say, confined=self._confined)


def write_lock(
    gateway: Gateway, launcher: Launcher, server: ServerConfig, changes: dict[str, Locked | None], *, vouched: bool
) -> ServerConfig:
    """Change the lock that this server is in. Returns the server, with its project as it then is."""
    text = text_of({key: each for key, each in {**launcher.lock_of(server), **changes}.items() if each})
    if server.project:
        return evolve(server, project=gateway.service(Projects).write_lock(server.project, text, vouched=vouched))
    TextFile(launcher.home_lock).update_text(lambda _: text)
    return server

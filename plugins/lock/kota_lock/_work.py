"""Locking, updating, rolling back and pruning."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import evolve
from filelock import FileLock, Timeout
from packaging.version import InvalidVersion, Version

from kota_core import JSON, Bundle, ConfigError, Entry, KotaError, TextFile
from kota_lock._changes import changes, digest_of
from kota_lock._copies import Copies
from kota_lock._hooks import PIN_KEEPERS
from kota_lock._installers.docker import TooYoung
from kota_lock._launching import Launcher
from kota_lock._lockfile import Locked, parse
from kota_lock._preview import Preview
from kota_lock._requests import EXACT, NotLockable
from kota_lock._target import Target, write_lock
from kota_projects import Projects
from kota_toolbox import ServerConfig, Toolboxes, pick, pick_one

_AT_A_TIME = 4
_RETRUST = "This ran under an AI client, so the project's servers are off until the user runs `kota trust`."


class Work:
    def __init__(
        self, bundle: Bundle, launcher: Launcher, days: float, say: Callable[[str], None], *, vouched: bool
    ) -> None:
        self._bundle, self._gateway, self._launcher = bundle, bundle.gateway, launcher
        self._copies, self._say, self._vouched = Copies(launcher.installed), say, vouched
        self._days = days
        self._cutoff = datetime.now(UTC) - timedelta(days=days) if days else None

    async def lock(self, names: list[str]) -> list[JSON]:
        async with self._turn():
            servers, rows = self._chosen(names), []
            if not names and (projects := self._gateway.service(Projects).here()):
                self._require_trust()
                servers = [each for each in servers if each.project and each.project.root == projects[0].root]
            pending: dict[Path, tuple[ServerConfig, dict[str, Locked | None]]] = {}
            for server in servers:
                rows.append(row := self._row(server))
                edits = pending.setdefault(self._launcher.file_of(server), (server, {}))[1]
                try:
                    target = self._target(server)
                    locked = await self._locked(target, row)
                    edits |= {target.key: locked} if locked != target.stored else {}
                except NotLockable as reason:
                    row |= {"outcome": "left", "notes": [f"It is not locked, since {reason}."]}
                    key = self._launcher.key_of(server)
                    edits |= {key: None} if key in self._launcher.lock_of(server) else {}
                except KotaError as error:
                    row |= {"outcome": "failed", "notes": [str(error)]}
            for server, edits in pending.values():
                edits |= dict.fromkeys(self._dropped(server) if not names else ())
                if edits:
                    write_lock(self._gateway, self._launcher, server, edits, vouched=self._vouched)
                    for row in (row for row in rows if row["outcome"] == "locked" and server.project):
                        row["notes"] += [_RETRUST] * (not self._vouched and row["name"] in edits)
        return rows

    async def install(self, names: list[str]) -> list[JSON]:
        rows = []
        async with self._turn():
            for server in self._chosen(names) if names else ():
                rows.append(row := self._row(server))
                try:
                    if (target := self._target(server)).locked:
                        await self._locked(target, row)
                    elif target.stored:
                        raise KotaError("Its entry has changed since it was locked. Run `kota lock`.")
                    else:
                        row |= {"outcome": "left", "notes": ["It is not locked. `kota lock` would fix its version."]}
                except NotLockable:
                    row["outcome"] = "left"
                except KotaError as error:
                    row |= {"outcome": "failed", "notes": [str(error)]}
        return rows

    async def outdated(self, names: list[str]) -> list[JSON]:
        turns, targets = asyncio.Semaphore(_AT_A_TIME), []
        for server in self._chosen(names):
            with contextlib.suppress(NotLockable):
                targets += [target] if not server.error and (target := self._target(server)).locked else []

        async def look(target: Target) -> JSON:
            current = target.require_locked().version
            row = {"name": target.server.name, "current": current, "latest": current, "held_back": None, "error": None}
            try:
                async with turns:
                    row["latest"], row["held_back"] = await self._latest(target, current)
            except KotaError as error:
                row |= {"latest": None, "error": self._gateway.secrets.redact(str(error))}
            return row

        rows = await asyncio.gather(*map(look, targets))
        return [row for row in rows if row["latest"] != row["current"] or row["held_back"]]

    async def preview(self, name: str, to: str | None) -> Preview:
        async with self._turn():
            target, notes = self._one(name), list[str]()
            current = target.require_locked()
            new = await (self._asked_for(target, to, notes) if to else self._next(target, current, notes))
            if new.identity == current.identity:
                return Preview(name=target.server.name, current=current, new=current, notes=notes)
            await target.install(new)
            self._say(f"{target.server.name}: comparing the tools…")
            try:
                after = await target.entries(new)
            except KotaError as error:
                raise KotaError(f"{new.version} does not start, so {current.version} stays. {error}") from None
            try:
                await target.install(current)
                before = await target.entries(current)
            except KotaError:
                before = []
                notes.append(f"{current.version} does not start, so every tool is shown as new.")
        return Preview(
            name=target.server.name,
            current=current,
            new=evolve(new, tools=digest_of(after)),
            changes=changes(self._gateway, before, after),
            notes=notes,
            entries=(before, after),
        )

    async def switch(self, preview: Preview) -> list[str]:
        async with self._turn():
            if (target := self._one(preview.name)).require_locked().identity != preview.current.identity:
                raise KotaError(f"{preview.name} has changed since you looked, so nothing was switched. Look again.")
            await target.install(preview.new)  # it may have been pruned meanwhile
            await self._put_to_use(target, preview.new)
            for keeper in self._gateway.collect(PIN_KEEPERS):
                await self._bundle.run(keeper.accept, *preview.entries)
        return [_RETRUST] * bool(target.server.project and not self._vouched)

    async def rollback(self, name: str) -> JSON:
        async with self._turn():
            current = (target := self._one(name)).require_locked()
            kept = self._copies.history().get(str(target.file), {}).get(target.key, {})
            # The lock may have moved on without this home, as by a pull, or not yet, as after a kill.
            known = (Locked(**kept[key]) for key in ("current", "previous") if key in kept)
            previous = next((each for each in known if each.identity != current.identity), None)
            if previous is None or not evolve(previous, wanted=target.request.wanted).answers(target.request):
                fix = f"`kota update {name} --to VERSION` takes any release."
                raise KotaError(f"{target.server.name} has had no other version on this machine. {fix}")
            await target.install(previous)
            await self._put_to_use(target, previous)
            for keeper in self._gateway.collect(PIN_KEEPERS):
                await self._bundle.run(keeper.restore, target.server.name, kept.get("pins", []))
        notes = [_RETRUST] * bool(target.server.project and not self._vouched)
        return {"name": target.server.name, "version": previous.version, "was": current.version, "notes": notes}

    async def prune(self) -> list[JSON]:
        async with self._turn():
            history, wanted = self._copies.history(), list[Locked]()
            for lock in {*history, str(self._launcher.home_lock)}:
                own = history.pop(lock, {})
                try:
                    locked = parse(TextFile(Path(lock)).read_text())
                    own = {key: each for key, each in own.items() if key in locked}
                    wanted += locked.values()
                except ConfigError:  # it may be in the middle of a merge, so all that it had stays
                    pass
                history |= {lock: own} if own else {}
                wanted += [
                    Locked(**each[key]) for each in own.values() for key in ("current", "previous") if key in each
                ]
            return await asyncio.to_thread(self._copies.keep_only, history, wanted)

    async def _locked(self, target: Target, row: JSON) -> Locked:
        """What the lock has or should have, once that is installed."""
        locked = target.locked or await self._resolved(target, target.request.wanted, row["notes"])
        if await target.install(locked) or not locked.tools:
            try:
                tools = digest_of(await self._listed(target, locked))
            except KotaError as error:
                if not target.locked and await target.starts_unlocked():
                    raise KotaError(
                        f"It works as it is, but not from {locked.version} as resolved now. {error}"
                    ) from None
                row["notes"].append(f"Its tools could not be listed. {error}")
            else:
                if locked.tools not in ("", tools):
                    row["notes"].append("Its tools differ from those in the lock. They may depend on its settings.")
                locked = evolve(locked, tools=locked.tools or tools)
        self._copies.note(target.file, target.key, locked, None, await self._pins(target))
        row |= {"outcome": "kept" if target.locked else "locked", "version": locked.version}
        return locked

    async def _listed(self, target: Target, locked: Locked) -> list[Entry]:
        self._say(f"{target.server.name}: listing its tools…")
        return await target.entries(locked)

    async def _resolved(self, target: Target, wanted: str, notes: list[str]) -> Locked:
        """For a first lock, or a version that the user has named: old enough if it can be."""
        if self._cutoff is None or target.request.kind == "docker":
            return await target.resolve(wanted, None)
        with contextlib.suppress(KotaError):
            return await target.resolve(wanted, self._cutoff)
        locked = await target.resolve(wanted, None)
        notes.append(f"It has a release that is younger than {self._days:g} days, or of unknown age.")
        return locked

    async def _asked_for(self, target: Target, to: str, notes: list[str]) -> Locked:
        kind = target.request.kind
        version = to if kind == "docker" else to.removeprefix("v")
        if not EXACT[kind].fullmatch(version):
            raise KotaError(f"--to: expected one version, such as {target.require_locked().version.partition('@')[0]}.")
        return await self._resolved(target, version, notes)

    async def _next(self, target: Target, current: Locked, notes: list[str]) -> Locked:
        try:
            new = await target.resolve(wanted := _range(target, current), self._cutoff)
        except TooYoung as young:
            notes.append(f"{young} An update takes none that is younger than {self._days:g} days.")
            return current
        except KotaError:
            if self._cutoff is None:
                raise
            new, wanted = current, _range(target, current)
        new = current if _is_older(new.version, current.version) else new
        if (
            self._cutoff
            and current.kind != "docker"
            and _is_older(new.version, newest := await target.newest(wanted, None))
        ):
            notes.append(f"{newest} is held back, as younger than {self._days:g} days. `--to {newest}` takes it.")
        return new

    async def _latest(self, target: Target, current: str) -> tuple[str, str | None]:
        """What an update would take, and what it would hold back."""
        wanted = _range(target, target.require_locked())
        if (newest := await target.newest(wanted, None)) == current or _is_older(newest, current):
            return current, None
        try:
            aged = await target.newest(wanted, self._cutoff) if self._cutoff else newest
        except KotaError:  # the registry has just answered, so there is none that old
            aged = current
        return current if _is_older(aged, current) else aged, None if aged == newest else newest

    async def _put_to_use(self, target: Target, locked: Locked) -> None:
        self._copies.note(target.file, target.key, locked, target.locked, await self._pins(target))
        target.write(locked, vouched=self._vouched)
        await self._gateway.apply_edits()

    async def _pins(self, target: Target) -> list[JSON]:
        keepers = self._gateway.collect(PIN_KEEPERS)
        return [pin for each in keepers for pin in await self._bundle.run(each.approved, target.server.name)]

    def _chosen(self, names: list[str]) -> list[ServerConfig]:
        servers = self._gateway.service(Toolboxes).read_config(as_written=True)
        if any(name not in (each.name for each in servers if not each.error) for name in names):
            self._require_trust()
        return list({each.name: each for name in names for each in pick(servers, name)}.values()) if names else servers

    def _one(self, name: str) -> Target:
        try:
            return self._target(server := pick_one(self._chosen([name]), name))
        except NotLockable as reason:
            raise KotaError(f"{server.name} cannot be locked, since {reason}.") from None

    def _target(self, server: ServerConfig) -> Target:
        return Target(self._gateway, self._launcher, server, self._say)

    def _row(self, server: ServerConfig) -> JSON:
        return {"name": server.name, "version": None, "lock": str(self._launcher.file_of(server)), "notes": []}

    def _dropped(self, server: ServerConfig) -> list[str]:
        """The keys, in this server's lock, of entries that are gone. One that is only disabled keeps its version."""
        toolboxes = self._gateway.service(Toolboxes)
        present = server.project.servers if server.project else toolboxes.names_in_home()
        if self._launcher.key_of(server) != server.name:
            return []
        return [key for key in self._launcher.lock_of(server) if " in " not in key and key.split("/")[0] not in present]

    def _require_trust(self) -> None:
        for project in self._gateway.service(Projects).here()[:1]:
            if not project.is_trusted:
                raise KotaError(f"{project.why_untrusted} {project.fix}")

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        try:
            self._copies.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            turn, has_waited = FileLock(self._copies.folder / ".turn"), False
            while True:
                with contextlib.suppress(Timeout):
                    turn.acquire(blocking=False)
                    break
                if not has_waited:
                    self._say("Waiting for another install…")
                has_waited = True
                await asyncio.sleep(0.2)
        except OSError as error:
            raise KotaError(f"{self._copies.folder}: cannot be written ({error.strerror}). Check the disk.") from None
        try:
            yield
        finally:
            turn.release()


def _range(target: Target, current: Locked) -> str:
    """An update stays within a range or a tag, and moves on from a single version."""
    if current.kind == "docker":
        return current.version.partition("@")[0]
    return "" if target.request.is_exact else target.request.wanted


def _is_older(version: str, other: str) -> bool:
    try:
        return Version(version) < Version(other)
    except InvalidVersion:
        return False

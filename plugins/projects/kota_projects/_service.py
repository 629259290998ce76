"""The projects of the sessions, kept current."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from attrs import define

from kota_core import JSON, Bundle, Caller, ConfigError, Connection, current_connection
from kota_projects._names import Names
from kota_projects._places import FILE_NAME, LOCK_NAME, Place, places_above, repository_of
from kota_projects._project import Project
from kota_projects._records import Records

_POLL_SECONDS = 0.5
_MOST_FOLDERS = 1000
# A second edit in the same tick of the file system's clock could leave a stamp as it is.
_TICK_NANOSECONDS = 20_000_000


def is_run_by_a_model() -> bool:
    """Whether this command descends from an AI client that uses KOTA."""
    from kota_resident.lineage import clients_above

    return bool(clients_above(os.getpid()))


@define
class _Known:
    places: list[Place]
    files: list[str]
    stamp: object = None
    projects: tuple[Project, ...] = ()


class Projects:
    """Get it with `gateway.service(Projects)`."""

    def __init__(self, bundle: Bundle) -> None:
        self._gateway = bundle.gateway
        self._records = Records(bundle.gateway.home)
        self._names = Names(bundle.gateway.home)
        self._records_folder = str(self._records.folder)
        self._known: dict[Path, _Known] = {}
        self._listeners: list[Callable[[], object]] = []
        self._has_news = False
        bundle.watch(self._records.folder, self._follow)
        bundle.add_lifespan(self._following)

    def above(self, folder: Path | None) -> tuple[Project, ...]:
        """The projects that a folder is in, the nearest first. It is the same object until one of them changes."""
        if folder is None:
            return ()
        if (known := self._known.get(folder)) is None:
            if len(self._known) >= _MOST_FOLDERS:
                del self._known[next(iter(self._known))]
            places = places_above(Path(os.path.realpath(folder)))
            roots = dict.fromkeys(root for place in places for root in place)
            known = self._known[folder] = _Known(places, [os.path.join(root, FILE_NAME) for root in roots])
        if (stamp := self._stamp(known)) != known.stamp:
            found = map(self._project_at, known.places if stamp else ())
            if (projects := tuple(filter(None, found))) != known.projects:
                known.projects, self._has_news = projects, self._has_news or known.stamp is not None
            is_settled = all(abs(time.time_ns() - each[-1]) > _TICK_NANOSECONDS for each in stamp)
            known.stamp = stamp if is_settled else object()
        return known.projects

    def of(self, connection: Connection | None) -> tuple[Project, ...]:
        """Those of a client. Without one, a command has those of its working folder, and a server on HTTP has none."""
        if connection or self._gateway.process.address is not None:
            return self.above(connection.origin.folder if connection else None)
        try:
            return self.above(Path.cwd())
        except FileNotFoundError:
            return ()

    def here(self) -> tuple[Project, ...]:
        """Those of the client or command that the running code works for."""
        return self.of(current_connection())

    def name_for(self, caller: Caller) -> str | None:
        """What bundles call the project of this caller's session. None where it works in no folder of its own."""
        connection, endpoint = current_connection(), caller.endpoint
        in_shell = endpoint.folder if endpoint and self._gateway.process.address is None else None
        if (folder := connection.session.folder if connection else in_shell) is None:
            return None
        projects, folder = self.above(folder), Path(os.path.realpath(folder))
        places = [Place(each.root, each.main) for each in projects[:1]] + [repository_of(folder)]
        above_home = (home := Path(os.path.realpath(os.path.expanduser("~"))), *home.parents)
        nearest = max(
            (each for each in places if each and each.root not in above_home),
            key=lambda each: len(each.root.parts),
            default=Place(folder, folder),
        )
        accepted = projects[0].accepted if projects and projects[0].root == nearest.root else None
        if accepted and (name := accepted.document.get("name")):
            self._names.claim(nearest.main, name)  # projects may choose to share one, but no folder falls into it
            return str(name)
        return self._names.of(nearest.main) if accepted or nearest.root not in above_home else None

    def presets(self) -> Mapping[str, JSON]:
        """Those that were last trusted here. Where two projects have one name, what either switches off is off."""
        presets: dict[str, JSON] = {}
        for accepted in (each.accepted for each in self.here() if each.accepted):
            for name, lists in accepted.document.get("presets", {}).items():
                joined = presets.setdefault(name, {})
                joined |= {key: [*joined.get(key, ()), *items] for key, items in lists.items()}
        return presets

    def server_names(self) -> dict[str, Path]:
        """The servers of all the projects that were trusted on this machine, each with a project's folder."""
        return self._records.server_names()

    def on_change(self, listener: Callable[[], object]) -> None:
        """Have a plain function called, on the event loop, after a session's projects have changed."""
        self._listeners.append(listener)

    def for_new_entries(self) -> Project:
        """The project that a command should write to. It may have no file yet."""
        if projects := self.here():
            return projects[0]
        place = repository_of(folder := Path.cwd().resolve()) or Place(folder, folder)
        place = Place(folder, folder) if Path.home().resolve().is_relative_to(place.root) else place
        return Project(root=place.root, main=place.main, file=place.root / FILE_NAME, text=None)

    def edit(self, project: Project, change: Callable[[MutableMapping[str, Any]], object], *, vouched: bool) -> Project:
        """Let `change` edit the file's document, whose comments stay. Returns the project as it then is.

        With `vouched`, a person has asked for the change, so a project that was trusted or had no file stays so.
        """
        from kota_projects._writing import edit_file

        edit_file(self._records, project, change, vouched=vouched)
        return self._again(project)

    def write_lock(self, project: Project, text: str, *, vouched: bool) -> Project:
        """The same, for the whole text of its lock."""
        from kota_projects._writing import write_lock

        write_lock(self._records, project, text, vouched=vouched)
        return self._again(project)

    def _again(self, project: Project) -> Project:
        return self._project_at(Place(project.root, project.main)) or project

    def _project_at(self, place: Place) -> Project | None:
        from kota_projects._standing import project_at

        return project_at(place, self._records, self._gateway.warn)

    def _stamp(self, known: _Known) -> list[tuple[Any, ...]]:
        present = [file for file in known.files if os.access(file, os.F_OK)]
        stamps = []
        for path in (self._records_folder, *present, *(file[: -len(FILE_NAME)] + LOCK_NAME for file in present)):
            if os.access(path, os.F_OK):
                with contextlib.suppress(OSError):
                    status = os.stat(path)
                    stamps.append((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return stamps

    def _follow(self) -> None:
        sessions = list(self._gateway.process.sessions.values())
        for folder in {each.origin.folder for session in sessions for each in session.connections}:
            self.above(folder)
        self.of(None)
        if self._has_news:
            self._has_news = False
            for listener in self._listeners:
                with contextlib.suppress(ConfigError):  # of a file whose own watch reports it
                    listener()

    @contextlib.asynccontextmanager
    async def _following(self) -> AsyncIterator[None]:
        async def poll() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self._follow()

        polling = asyncio.create_task(poll())
        try:
            yield
        finally:
            polling.cancel()

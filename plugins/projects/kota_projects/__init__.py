"""`kota.project.toml`: which project a session works in, and how far the user trusts its file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from kota_core import JSON, Bundle, Command, Gateway, Hook, hookimpl
from kota_projects._commands import COMMANDS
from kota_projects._hooks import LOCK_SUMMARIES, PROJECT_FAULTS, SYNC_STEPS, Synced
from kota_projects._places import FILE_NAME, LOCK_NAME, repository_of
from kota_projects._project import Project, RuleTables
from kota_projects._service import Projects, is_run_by_a_model

__all__ = [
    "FILE_NAME",
    "LOCK_NAME",
    "Project",
    "Projects",
    "RuleTables",
    "Synced",
    "is_run_by_a_model",
    "repository_of",
]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Projects, Projects(bundle))


@hookimpl
def kota_presets(bundle: Bundle) -> list[Callable[[], Mapping[str, JSON]]]:
    return [lambda: bundle.gateway.service(Projects).presets()]


@hookimpl
def kota_commands() -> list[Command]:
    return COMMANDS


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    def check(gateway: Gateway) -> Iterator[tuple[str, str, str, str]]:
        for project in gateway.service(Projects).here():
            if project.is_trusted:
                yield "ok", "project", f"{project.shown} is trusted.", ""
            else:
                yield "error" if project.problem else "warning", "project", project.why_untrusted, project.fix

    return [check]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [SYNC_STEPS, LOCK_SUMMARIES, PROJECT_FAULTS]

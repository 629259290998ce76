"""What other plugins add to `kota trust` and `kota sync`."""

from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from attrs import Factory, define

from kota_core import JSON, Gateway, Hook
from kota_projects._project import Project


@define
class Synced:
    """What `kota sync` has done so far. An error makes it exit with 1."""

    notes: list[str] = Factory(list)
    """Sentences for the user."""
    errors: list[str] = Factory(list)
    """The same, each with its fix."""


SyncStep: TypeAlias = Callable[[Gateway, Project, Namespace, Synced], Awaitable[None]]
LockSummary: TypeAlias = Callable[[str | None, str | None], list[str]]

PROJECT_FAULTS = Hook[Callable[[list[JSON]], list[str]]](
    "kota_project_faults", Callable[[list[JSON]], list[str]], "Return what finds the faults in a project's `[[rules]]`."
)
SYNC_STEPS = Hook[tuple[int, SyncStep]](
    "kota_sync_steps", tuple[int, SyncStep], "Return steps of `kota sync`, each after a number that orders them."
)
LOCK_SUMMARIES = Hook[LockSummary](
    "kota_lock_summaries",
    LockSummary,
    "Return what tells `kota trust`, in a few lines, how two texts of a lock differ.",
)

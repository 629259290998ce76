"""A work queue for agents."""

from typing import Annotated

import attrs

import kota_core
from kota_dates import Clock
from kota_projects import Projects
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._queue import SECTION_CAP, Queue
from ._routes import add_routes


@attrs.frozen
class _Settings:
    claim_seconds: Annotated[float, "How long a claim lasts unless it is renewed.", {"exclusiveMinimum": 0}] = 3600


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    queue = _build(bundle)
    for reader in (queue.list_projects, queue.list, queue.get):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (queue.create, queue.claim, queue.start, queue.complete, queue.fail):
        bundle.add_tool(writer, destructive=False, open_world=False)
    for overwriter in (queue.update, queue.delete):
        bundle.add_tool(overwriter, destructive=True, open_world=False)
    add_routes(bundle)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [kota_core.Section("pending_tasks", _build(bundle).section, cap=SECTION_CAP, order=45, tool="tasks_list")]


def _build(bundle: kota_core.Bundle) -> Queue:
    service = bundle.gateway.service
    database = service(Storage).database(bundle.key, MIGRATIONS)
    return Queue(database, service(Clock), service(Projects), bundle.settings(_Settings).claim_seconds)

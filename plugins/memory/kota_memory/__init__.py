"""Facts about the user that last between conversations."""

import kota_core
from kota_dates import Clock
from kota_projects import Projects
from kota_storage import Storage

from ._memory import Memory
from ._migrations import MIGRATIONS


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    memory = _build(bundle)
    for reader in (memory.get, memory.search, memory.list, memory.list_archived):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (memory.clear_state, memory.save_conversation_notes):
        bundle.add_tool(writer, destructive=False, open_world=False)
    for overwriter in (memory.set, memory.update, memory.delete):
        bundle.add_tool(overwriter, destructive=True, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [kota_core.Section("conversation_notes", _build(bundle).section, order=70, tool="memory_get")]


def _build(bundle: kota_core.Bundle) -> Memory:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Memory(database, bundle.gateway.service(Clock), bundle.gateway.service(Projects))

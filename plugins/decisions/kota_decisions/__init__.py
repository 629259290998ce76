"""A log of decisions."""

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._decisions import SECTION_CAP, Decisions
from ._migrations import MIGRATIONS


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    decisions = _build(bundle)
    for reader in (decisions.search, decisions.list_pending):
        bundle.add_tool(reader, read_only=True, open_world=False)
    bundle.add_tool(decisions.create, destructive=False, open_world=False)
    for overwriter in (decisions.update, decisions.delete):
        bundle.add_tool(overwriter, destructive=True, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [
        kota_core.Section(
            "pending_decisions", _build(bundle).section, cap=SECTION_CAP, order=30, tool="decisions_list_pending"
        )
    ]


@kota_core.hookimpl
def kota_suggestion_rules(bundle: kota_core.Bundle) -> list[tuple[str, object]]:
    return [("decisions_list_pending", _build(bundle).suggest)]


def _build(bundle: kota_core.Bundle) -> Decisions:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Decisions(database, bundle.gateway.service(Clock))

"""Work handed to other people."""

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._delegations import SECTION_CAP, Delegations
from ._migrations import MIGRATIONS


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    delegations = _build(bundle)
    for reader in (delegations.list, delegations.check_overdue):
        bundle.add_tool(reader, read_only=True, open_world=False)
    bundle.add_tool(delegations.create, destructive=False, open_world=False)
    for overwriter in (delegations.update, delegations.delete):
        bundle.add_tool(overwriter, destructive=True, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    delegations = _build(bundle)
    return [
        kota_core.Section(
            "pending_delegations", delegations.pending_section, cap=SECTION_CAP, order=20, tool="delegations_list"
        ),
        kota_core.Section(
            "overdue_delegations",
            delegations.overdue_section,
            cap=SECTION_CAP,
            order=21,
            tool="delegations_check_overdue",
        ),
    ]


@kota_core.hookimpl
def kota_suggestion_rules(bundle: kota_core.Bundle) -> list[tuple[str, object]]:
    return [("delegations_list", _build(bundle).suggest)]


def _build(bundle: kota_core.Bundle) -> Delegations:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Delegations(database, bundle.gateway.service(Clock))

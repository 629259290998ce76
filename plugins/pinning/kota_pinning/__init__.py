"""Once a server is approved, what it changes or adds is held back until it is approved too."""

from functools import partial

from kota_core import Bundle, Command, ToolFilter, hookimpl
from kota_pinning._approvals import Approvals
from kota_pinning._command import configure, run
from kota_pinning._filter import PinFilter
from kota_pinning._store import MIGRATIONS, PinStore
from kota_pinning._versions import PinKeeper
from kota_storage import Storage

__all__ = ["Approvals"]


def _store(bundle: Bundle) -> PinStore:
    return PinStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS))


@hookimpl
def kota_filters(bundle: Bundle) -> list[ToolFilter]:
    pins = PinFilter(bundle, _store(bundle))
    bundle.provide(Approvals, Approvals(bundle, _store(bundle)))
    bundle.add_lifespan(pins.following)
    return [pins]


@hookimpl
def kota_commands(bundle: Bundle) -> list[Command]:
    approve = partial(run, _store(bundle))
    return [
        Command("approve", "Review and approve what upstream servers offer.", approve, configure, group="Team and data")
    ]


@hookimpl
def kota_pin_keepers(bundle: Bundle) -> list[PinKeeper]:
    return [PinKeeper(_store(bundle))]

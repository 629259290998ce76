"""Several gateways as one. It does nothing until `KOTA_REDIS_URL` is set."""

from collections.abc import Awaitable, Callable

from kota_core import JSON, Bundle, Call, ConfigError, Hook, hookimpl
from kota_replicas._state import CREDENTIALS, MIGRATIONS, SharedTexts
from kota_storage import Storage

__all__: list[str] = []

_Ask = Callable[[str, Call], Awaitable[JSON]]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    environ = bundle.gateway.environ
    # Also when inactive, so that an export with this state can be restored anywhere.
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    if not environ.get("KOTA_REDIS_URL"):
        return
    if not environ.get("KOTA_DATABASE_URL", "").strip().startswith("postgres"):
        raise ConfigError("KOTA_REDIS_URL is set, so KOTA_DATABASE_URL must name the PostgreSQL that replicas share.")
    from kota_replicas._replica import Replica

    bundle.provide(Replica, Replica(bundle, database, environ["KOTA_REDIS_URL"]))
    bundle.mark_configured()


@hookimpl
def kota_credential_stores(bundle: Bundle) -> list[SharedTexts]:
    return [SharedTexts(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS), CREDENTIALS)]


@hookimpl
def kota_readiness(bundle: Bundle) -> list[tuple[str, Callable[[], Awaitable[object]]]]:
    if not bundle.gateway.environ.get("KOTA_REDIS_URL"):
        return []
    from kota_replicas._replica import Replica

    return bundle.gateway.service(Replica).checks()


@hookimpl
def kota_hookspecs() -> list[Hook[_Ask]]:
    return [
        Hook("kota_replicas", _Ask, "Gives what has the replica with a `process.id` answer a call, if there are any.")
    ]


@hookimpl
def kota_replicas(bundle: Bundle) -> list[_Ask]:
    if not bundle.gateway.environ.get("KOTA_REDIS_URL"):
        return []
    from kota_replicas._replica import Replica

    return [bundle.gateway.service(Replica).relay.ask]

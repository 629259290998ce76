"""Tables for bundles, in SQLite or PostgreSQL. Ask for the service with `gateway.service(Storage)`."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Annotated, Any

import attrs

import kota_core

from ._backend import OPEN_USER_FILES
from ._commands import COMMANDS
from ._erasures import ErasureWatch
from ._errors import StorageError
from ._health import check_database
from ._storage import Database, Storage
from ._text_index import add_text_index, search_terms
from ._transaction import Limit, Migration, Offset, Row, Transaction, containing
from ._user_command import USER_COMMAND

__all__ = [
    "Database",
    "Limit",
    "Migration",
    "Offset",
    "Row",
    "Storage",
    "StorageError",
    "Transaction",
    "add_text_index",
    "containing",
    "search_terms",
]


@attrs.frozen
class _Settings:
    open_user_files: Annotated[int, "On SQLite, idle connections to users' files.", {"minimum": 0}] = OPEN_USER_FILES


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    storage = Storage(bundle.gateway.home, bundle.gateway.environ.get("KOTA_DATABASE_URL"), gateway=bundle.gateway)
    storage.backend.open_user_files = bundle.settings(_Settings).open_user_files

    @contextlib.asynccontextmanager
    async def closing() -> AsyncIterator[None]:
        try:
            yield
        finally:
            storage.backend.close()

    bundle.provide(Storage, storage)
    bundle.add_lifespan(closing)
    bundle.add_lifespan(ErasureWatch(bundle, storage).following)


@kota_core.hookimpl
def kota_context_imports(bundle: kota_core.Bundle) -> list[str]:
    return bundle.gateway.service(Storage).backend.first_imports()


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    for_user = Callable[[str], object]
    return [
        kota_core.Hook("kota_before_export", Callable[[], object], "Return what `kota export` must run first."),
        kota_core.Hook("kota_users", Callable[[], Iterable[str]], "Return what names the users that a plugin knows."),
        kota_core.Hook("kota_lock_out_user", for_user, "Return what ends a user's access, before they are erased."),
        kota_core.Hook("kota_forget_user", for_user, "Return what removes all that a plugin keeps of an erased user."),
    ]


@kota_core.hookimpl
def kota_checks() -> list[object]:
    return [check_database]


@kota_core.hookimpl
def kota_commands() -> list[kota_core.Command]:
    return [*COMMANDS, USER_COMMAND]

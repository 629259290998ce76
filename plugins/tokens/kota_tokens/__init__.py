"""Named bearer tokens. Once one has been made, HTTP requires a token for good."""

import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from kota_core import Bundle, Caller, Command, hookimpl
from kota_storage import Storage
from kota_tokens._authenticator import NOTICE_SECONDS, TokenAuthenticator, holder_of
from kota_tokens._command import configure, run
from kota_tokens._store import MIGRATIONS, TokenStore

__all__: list[str] = []


def _store(bundle: Bundle) -> TokenStore:
    return TokenStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.add_authenticator(TokenAuthenticator(bundle, _store(bundle)))


@hookimpl
def kota_named_callers(bundle: Bundle) -> list[Callable[[str], Awaitable[Caller | None]]]:
    return [partial(holder_of, bundle, _store(bundle))]


@hookimpl
def kota_users(bundle: Bundle) -> list[Callable[[], Iterable[str]]]:
    return [_store(bundle).users]


@hookimpl
def kota_lock_out_user(bundle: Bundle) -> list[Callable[[str], object]]:
    def revoke(user: str) -> None:
        if _store(bundle).revoke_all_of(user):
            time.sleep(NOTICE_SECONDS)

    return [revoke]


@hookimpl
def kota_commands(bundle: Bundle) -> list[Command]:
    return [
        Command(
            "token",
            "Create, list and revoke a team's tokens.",
            partial(run, bundle, _store(bundle)),
            configure,
            group="Team and data",
        )
    ]

"""Named bearer tokens. Once one has been made, HTTP requires a token for good."""

from functools import partial

from kota_core import Bundle, Command, hookimpl
from kota_storage import Storage
from kota_tokens._authenticator import TokenAuthenticator
from kota_tokens._command import configure, run
from kota_tokens._store import MIGRATIONS, TokenStore

__all__: list[str] = []


def _store(bundle: Bundle) -> TokenStore:
    return TokenStore(bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS))


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.add_authenticator(TokenAuthenticator(bundle, _store(bundle)))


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

"""`kota auth`, and the store that every plugin keeps its credentials in."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from kota_auth._accounts import BrowserSignIn, KeyForm, UserAccount
from kota_auth._command import COMMAND, Login
from kota_auth._store import (
    ENCRYPTED,
    CredentialStore,
    Encryption,
    Files,
    ListedStore,
    UserCredentials,
    credentials,
    credentials_of,
    user_credentials,
)
from kota_core import Bundle, Command, Hook, hookimpl

__all__ = [
    "ENCRYPTED",
    "BrowserSignIn",
    "CredentialStore",
    "Encryption",
    "KeyForm",
    "ListedStore",
    "Login",
    "UserAccount",
    "UserCredentials",
    "credentials",
    "credentials_of",
    "user_credentials",
]


@hookimpl
def kota_commands() -> list[Command]:
    return [COMMAND]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [
        Hook("kota_logins", Login, "Return what `kota auth` can sign in to."),
        Hook("kota_credential_stores", ListedStore, "Return places that may hold sign-ins, so that all get encrypted."),
        Hook(
            "kota_user_accounts",
            Callable[[], Iterable[UserAccount]],
            "Return what lists accounts for users to connect.",
        ),
        Hook(
            "kota_account_changes",
            Callable[[str, str], Awaitable[object]],
            "Return what hears a `user_digest`, and what that user has connected or disconnected; nothing if erased.",
        ),
    ]


@hookimpl
def kota_credential_stores(bundle: Bundle) -> list[ListedStore]:
    return [Files(bundle.gateway.home / "credentials")]

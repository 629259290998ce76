"""`kota auth`, and the store that every plugin keeps its credentials in."""

from typing import Any

from kota_auth._command import COMMAND, Login
from kota_auth._store import ENCRYPTED, CredentialStore, Encryption, Files, ListedStore, credentials
from kota_core import Bundle, Command, Hook, hookimpl

__all__ = ["ENCRYPTED", "CredentialStore", "Encryption", "ListedStore", "Login", "credentials"]


@hookimpl
def kota_commands() -> list[Command]:
    return [COMMAND]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [
        Hook("kota_logins", Login, "Return what `kota auth` can sign in to."),
        Hook("kota_credential_stores", ListedStore, "Return places that may hold sign-ins, so that all get encrypted."),
    ]


@hookimpl
def kota_credential_stores(bundle: Bundle) -> list[ListedStore]:
    return [Files(bundle.gateway.home / "credentials")]

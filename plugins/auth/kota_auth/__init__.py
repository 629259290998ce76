"""`kota auth`, and the store that every plugin keeps its credentials in."""

from typing import Any

from kota_auth._command import COMMAND, Login
from kota_auth._store import CredentialStore, credentials
from kota_core import Command, Hook, hookimpl

__all__ = ["CredentialStore", "Login", "credentials"]


@hookimpl
def kota_commands() -> list[Command]:
    return [COMMAND]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [Hook("kota_logins", Login, "Return what `kota auth` can sign in to.")]

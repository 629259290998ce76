"""`kota auth`, and the store that every plugin keeps its credentials in."""

from kota_auth._command import COMMAND, Login
from kota_auth._store import CredentialStore, credentials
from kota_core import Command, hookimpl

__all__ = ["CredentialStore", "Login", "credentials"]


@hookimpl
def kota_commands() -> list[Command]:
    return [COMMAND]

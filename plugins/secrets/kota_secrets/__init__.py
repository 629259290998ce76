"""`${secret:NAME}`, `kota secret`, encrypted sign-ins, and the guard for known secrets."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from attrs import field, frozen

from kota_auth import Encryption, UserAccount, UserCredentials
from kota_core import Bundle, Command, Gateway, Hook, SecretStore, hookimpl
from kota_secrets._cipher import Cipher
from kota_secrets._command import COMMAND
from kota_secrets._replaced import note_replaced
from kota_secrets._sign_ins import SignIns
from kota_secrets._stamp import Stamp
from kota_secrets._stored import Stored
from kota_secrets._table import MIGRATIONS, EncryptedTable
from kota_secrets._user_secrets import UserSecrets
from kota_secrets._users import Users
from kota_secrets._users_table import UsersTable
from kota_secrets._vault import Vault
from kota_secrets._writing import WritableSecrets
from kota_storage import Storage

__all__ = ["WritableSecrets"]


@frozen
class SecretsSettings:
    commands: Annotated[dict[str, list[str]], "For a secret's name, the program that prints it, and its arguments."] = (
        field(factory=dict)
    )
    guard: Annotated[bool, "Mask known secrets in results, and refuse them in arguments to other servers."] = False


@hookimpl
def kota_register(bundle: Bundle) -> None:
    gateway, settings = bundle.gateway, bundle.settings(SecretsSettings)
    cipher = Cipher(gateway.environ)
    database = gateway.service(Storage).database(bundle.key, MIGRATIONS, shared=True)
    table, users_table = EncryptedTable(database, cipher), UsersTable(database)
    sign_ins = SignIns(bundle, cipher, users_table, table)
    vault = Vault(gateway, settings.commands, table, sign_ins)
    users = Users(bundle, users_table, sign_ins, cipher)
    for kind, service in ((SecretStore, vault), (Vault, vault), (Encryption, sign_ins), (SignIns, sign_ins)):
        bundle.provide(kind, service)
    bundle.provide(WritableSecrets, vault)
    bundle.provide(UserCredentials, users)
    bundle.provide(Users, users)
    bundle.provide(UserSecrets, UserSecrets(bundle, users, vault))
    bundle.watch(Stamp(gateway.home).path, partial(note_replaced, bundle, vault))
    if cipher.has_key:
        bundle.add_lifespan(users.following)
        bundle.add_lifespan(sign_ins.encrypted_at_start)
    if settings.guard:
        from kota_secrets._guard import Guards

        bundle.add_interceptor(Guards(bundle, vault).intercept, phase="decide", order=95)
        bundle.mark_configured()


@hookimpl
def kota_reference_kinds(bundle: Bundle) -> list[Vault | UserSecrets]:
    return [bundle.gateway.service(Vault), bundle.gateway.service(UserSecrets)]


@hookimpl
def kota_stored_secrets(bundle: Bundle) -> list[Stored]:
    gateway = bundle.gateway
    return [Stored(gateway.service(Vault), gateway.service(SignIns), Stamp(gateway.home))]


@hookimpl
def kota_user_accounts(bundle: Bundle) -> list[Callable[[], Iterable[UserAccount]]]:
    return [bundle.gateway.service(UserSecrets).forms]


@hookimpl
def kota_users(bundle: Bundle) -> list[Callable[[], Iterable[str]]]:
    return [bundle.gateway.service(Users).names]


@hookimpl
def kota_forget_user(bundle: Bundle) -> list[Callable[[str], object]]:
    return [bundle.gateway.service(Users).forget]


@hookimpl
def kota_before_export(bundle: Bundle) -> list[Callable[[], object]]:
    return [bundle.gateway.service(SignIns).encrypt_plain]


@hookimpl
def kota_commands() -> list[Command]:
    return [COMMAND]


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    from kota_secrets._checks import check_secrets

    return [check_secrets]


@hookimpl
def kota_setup_offers() -> list[Callable[[Gateway], tuple[str, list[str]] | None]]:
    from kota_secrets._checks import offer_adoption

    return [offer_adoption]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    purpose = "Return functions that get adopted keys' names by value, drop their copies, and name files to look in."
    return [Hook("kota_adoptions", Callable[[Gateway, Mapping[str, str]], Iterable[Path]], purpose)]

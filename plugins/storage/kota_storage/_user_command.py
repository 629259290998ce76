"""`kota user`."""

import argparse
import sys

import kota_core
from kota_core import Gateway, KotaError

from ._commands import export_arguments, export_to_file
from ._erasures import announce_erasure
from ._errors import StorageError
from ._storage import Storage


def _configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions.add_parser("list", help="show every user, and the bundles that hold data of theirs")
    export = actions.add_parser("export", help="write one user's data to a file that `kota restore` reads")
    export.add_argument("user", metavar="USER")
    export_arguments(export)
    erase = actions.add_parser("erase", help="revoke a user's tokens, and remove their data, history and credentials")
    erase.add_argument("user", metavar="USER")
    erase.add_argument("--yes", action="store_true", help="do not ask")


def _run(gateway: Gateway, arguments: argparse.Namespace) -> None:
    backend = gateway.service(Storage).backend
    spaces = backend.spaces().all() if backend.exists else {}
    users = sorted({*spaces, *(user for known in gateway.collect("kota_users") for user in known())})
    if arguments.action == "list":
        _list(gateway, {user: spaces.get(user) for user in users}, arguments)
    elif arguments.action == "erase":
        _erase(gateway, users, arguments)
    elif arguments.user in users:
        export_to_file(gateway, arguments, arguments.user)
    else:
        raise KotaError(_unknown(arguments.user, users))


def _unknown(user: str, users: list[str]) -> str:
    return f"No user named {user!r} is known.{kota_core.did_you_mean(user, users)} See `kota user list`."


def _list(gateway: Gateway, spaces: dict[str, str | None], arguments: argparse.Namespace) -> None:
    from ._migrations import read_schemas

    def bundles_of(user: str, space: str) -> list[str]:
        try:
            with gateway.service(Storage).backend.open().reading(space) as connection:
                return sorted(read_schemas(connection))
        except StorageError as error:
            gateway.warn(f"{user}: {error}")
            return []

    bundles = {user: bundles_of(user, space) if space else [] for user, space in spaces.items()}
    if arguments.json:
        kota_core.print_json({"users": [{"name": user, "bundles": keys} for user, keys in bundles.items()]})
    elif bundles:
        kota_core.print_table(["USER", "BUNDLES"], [(user, " ".join(keys)) for user, keys in bundles.items()])
    else:
        print("There are no users. `kota token create NAME --user USER` makes one.")


def _erase(gateway: Gateway, users: list[str], arguments: argparse.Namespace) -> None:
    user = kota_core.check_user_name(arguments.user)
    is_known = user in users
    if is_known and not arguments.yes and not _is_confirmed(user):
        raise KotaError(f"Nothing was erased. Add --yes to erase {user} without being asked.")
    # Also for a name that is not known: a plugin may keep credentials of a user without naming them.
    if is_known or arguments.yes:
        for lock_out in gateway.collect("kota_lock_out_user"):
            lock_out(user)
        failures = []
        backend = gateway.service(Storage).backend
        if is_known or backend.exists:
            announce_erasure(gateway.service(Storage), user)
        for forget in [*gateway.collect("kota_forget_user"), *([backend.spaces().erase] if backend.exists else [])]:
            try:
                forget(user)
            except Exception as error:  # the rest must still go
                failures.append(gateway.secrets.redact(str(error) or type(error).__name__).rstrip("."))
        if failures:
            raise KotaError(f"{user} is erased only in part: {'; '.join(failures)}. Correct that, and run it again.")
    if not is_known:
        raise KotaError(_unknown(user, users))
    if arguments.json:
        kota_core.print_json({"erased": user})
    else:
        print(f"{user} is erased, and their tokens are revoked. If they have an account at your issuer, close it.")


def _is_confirmed(user: str) -> bool:
    question = f"Erase the data, history and credentials of {user} for good?"
    return sys.stdin.isatty() and kota_core.ask_yes_or_no(question)


USER_COMMAND = kota_core.Command(
    "user", "List, export and erase a team's users.", _run, _configure, group="Team and data"
)

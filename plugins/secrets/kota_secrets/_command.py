"""`kota secret`."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from kota_core import Command, Gateway, KotaError, check_user_name, print_json, print_table
from kota_secrets._cipher import KEY, OLD_KEY
from kota_secrets._finding import servers_of
from kota_secrets._programs import LONGEST_SECRET, without_final_newline
from kota_secrets._sign_ins import SignIns
from kota_secrets._user_secrets import UserSecrets
from kota_secrets._vault import Vault


def _configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    setting = actions.add_parser("set", help="store a secret, from a prompt or stdin")
    setting.add_argument("name", metavar="NAME", help="what follows the colon in ${secret:NAME}")
    setting.add_argument("stray", nargs="*", help=SUPPRESS)  # or argparse would print the value in its error
    listing = actions.add_parser("list", help="show the names, where each is kept, and the servers that use it")
    removing = actions.add_parser("remove", help="delete a secret")
    removing.add_argument("name", metavar="NAME", help="its name")
    for action in (setting, listing, removing):
        action.add_argument("--user", metavar="USER", help="this user's own, for ${user_secret:NAME}")
    adopting = actions.add_parser("adopt", help="move the keys in the toolbox config and .env into the store")
    adopting.add_argument("--dry-run", action="store_true", help="say what would move, and change nothing")
    adopting.add_argument("--yes", "-y", action="store_true", help="accepted for scripts; it asks no question anyway")
    rotating = actions.add_parser("rotate", help=f"encrypt all with {KEY}, reading with {OLD_KEY} too")
    rotating.add_argument("--discard-unreadable", action="store_true", help="delete what neither key opens")


def _set(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    import getpass

    if arguments.stray:
        raise KotaError("A value on the command line stays in the shell's history. Give it at the prompt or on stdin.")
    name, user, of_users = arguments.name, arguments.user, gateway.service(UserSecrets)
    (vault if user is None else of_users).check_settable(name)
    try:
        if sys.stdin.isatty():
            value = getpass.getpass(f"Value of {name}: ")
        else:
            value = without_final_newline(sys.stdin.buffer.read(8 * LONGEST_SECRET).decode("utf-8-sig"))
    except (EOFError, UnicodeError):
        raise KotaError("No UTF-8 text was given. Type the secret at the prompt, or pipe it in.") from None
    vault.set(name, value) if user is None else of_users.set(user, {name: value})
    if user is not None:
        said = f"{name} of {user} is in the {vault.table.place}. Use it as ${{user_secret:{name}}}."
        print_json({"name": name, "place": vault.table.place, "user": user}) if arguments.json else print(said)
    elif arguments.json:
        print_json({"name": name, "place": vault.store.place})
    else:
        print(f"{name} is in the {vault.store.place}. Use it as ${{secret:{name}}}; a server reads it when it starts.")


def _list(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    user, users = arguments.user, dict[str, list[str]]()
    places = (
        vault.places() if user is None else dict.fromkeys(gateway.service(UserSecrets).names(user), vault.table.place)
    )
    for server in servers_of(gateway):
        common = [each[len("${secret:") : -1] for each in server.references if each.startswith("${secret:")]
        for name in dict.fromkeys([*(common if user is None else ()), *server.user_secrets]):
            users.setdefault(name, []).append(server.name)
    rows = [(name, places.get(name), users.get(name, [])) for name in sorted(places | users)]
    if arguments.json:
        print_json({"secrets": [{"name": name, "place": place, "servers": servers} for name, place, servers in rows]})
    elif rows:
        print_table(["NAME", "PLACE", "SERVERS"], [(n, place or "not set", ", ".join(s)) for n, place, s in rows])
    elif user is not None:
        print(f"{user} has no secrets, and no server has a ${{user_secret:NAME}}.")
    else:
        print("There are no secrets. Run `kota secret set NAME` or `kota secret adopt`.")


def _remove(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    if arguments.user is None:
        vault.remove(arguments.name)
    else:
        gateway.service(UserSecrets).remove(arguments.user, arguments.name)
    print_json({"removed": arguments.name}) if arguments.json else print(f"Removed {arguments.name}.")


def _adopt(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    from kota_secrets._adoption import adopt, print_report

    report = adopt(gateway, vault, dry_run=arguments.dry_run)
    print_json(report) if arguments.json else print_report(report)


def _rotate(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    if vault.store is not vault.table:
        raise KotaError(f"{KEY} is not set. Set it to the new key, and {OLD_KEY} to the former one.")
    sign_ins, discard = gateway.service(SignIns), arguments.discard_unreadable
    if (unreadable := sign_ins.unreadable()) and not discard:
        raise KotaError(
            f"Nothing was changed, since neither {KEY} nor {OLD_KEY} opens {len(unreadable)} of the stored sign-ins. "
            f"Set {OLD_KEY} to the former key. If that is lost, add --discard-unreadable."
        )
    secrets, lost = vault.table.encrypt_anew(discard=discard)
    for store, key in unreadable:
        store.update(key, lambda _: None)
    count, lost = sign_ins.encrypt_anew(), [*lost, *(key for _, key in unreadable)]
    if arguments.json:
        print_json({"secrets": secrets, "sign_ins": count, "discarded": lost})
    else:
        print(f"Secrets: {secrets}. Records of sign-ins: {count}. All are encrypted with {KEY}; unset {OLD_KEY}.")
        print(*(f"Discarded {name}.\n" for name in lost), sep="", end="")


def _run(gateway: Gateway, arguments: Namespace) -> None:
    action = {"set": _set, "list": _list, "remove": _remove, "adopt": _adopt, "rotate": _rotate}[arguments.action]
    if getattr(arguments, "user", None) is not None:
        check_user_name(arguments.user)
    action(gateway, gateway.service(Vault), arguments)
    if arguments.action in ("set", "adopt") and not getattr(arguments, "dry_run", False):
        gateway.service(SignIns).encrypt_plain()


COMMAND = Command("secret", "Keep servers' keys out of files.", _run, _configure, group="Set up")

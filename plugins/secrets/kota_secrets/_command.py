"""`kota secret`."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from kota_core import Command, Gateway, KotaError, print_json, print_table
from kota_secrets._cipher import KEY, OLD_KEY
from kota_secrets._finding import servers_of
from kota_secrets._programs import LONGEST_SECRET, without_final_newline
from kota_secrets._sign_ins import SignIns
from kota_secrets._vault import Vault


def _configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    setting = actions.add_parser("set", help="store a secret, from a prompt or stdin")
    setting.add_argument("name", metavar="NAME", help="what follows the colon in ${secret:NAME}")
    setting.add_argument("stray", nargs="*", help=SUPPRESS)  # or argparse would print the value in its error
    actions.add_parser("list", help="show the names, where each is kept, and the servers that use it")
    actions.add_parser("remove", help="delete a secret").add_argument("name", metavar="NAME", help="its name")
    adopting = actions.add_parser("adopt", help="move the keys in the toolbox config and .env into the store")
    adopting.add_argument("--dry-run", action="store_true", help="say what would move, and change nothing")
    adopting.add_argument("--yes", "-y", action="store_true", help="accepted for scripts; it asks no question anyway")
    rotating = actions.add_parser("rotate", help=f"encrypt all with {KEY}, reading with {OLD_KEY} too")
    rotating.add_argument("--discard-unreadable", action="store_true", help="delete what neither key opens")


def _set(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    import getpass

    if arguments.stray:
        raise KotaError("A value on the command line stays in the shell's history. Give it at the prompt or on stdin.")
    name = arguments.name
    vault.check_settable(name)
    try:
        if sys.stdin.isatty():
            value = getpass.getpass(f"Value of {name}: ")
        else:
            value = without_final_newline(sys.stdin.buffer.read(8 * LONGEST_SECRET).decode("utf-8-sig"))
    except (EOFError, UnicodeError):
        raise KotaError("No UTF-8 text was given. Type the secret at the prompt, or pipe it in.") from None
    vault.set(name, value)
    if arguments.json:
        print_json({"name": name, "place": vault.store.place})
    else:
        print(f"{name} is in the {vault.store.place}. Use it as ${{secret:{name}}}; a server reads it when it starts.")


def _list(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    places, users = vault.places(), dict[str, list[str]]()
    for server in servers_of(gateway):
        for name in (each[len("${secret:") : -1] for each in server.references if each.startswith("${secret:")):
            users.setdefault(name, []).append(server.name)
    rows = [(name, places.get(name), users.get(name, [])) for name in sorted(places | users)]
    if arguments.json:
        print_json({"secrets": [{"name": name, "place": place, "servers": servers} for name, place, servers in rows]})
    elif rows:
        print_table(["NAME", "PLACE", "SERVERS"], [(n, place or "not set", ", ".join(s)) for n, place, s in rows])
    else:
        print("There are no secrets. Run `kota secret set NAME` or `kota secret adopt`.")


def _remove(gateway: Gateway, vault: Vault, arguments: Namespace) -> None:
    vault.remove(arguments.name)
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
    action(gateway, gateway.service(Vault), arguments)
    if arguments.action in ("set", "adopt") and not getattr(arguments, "dry_run", False):
        gateway.service(SignIns).encrypt_plain()


COMMAND = Command("secret", "Keep servers' keys out of files.", _run, _configure, group="Set up")

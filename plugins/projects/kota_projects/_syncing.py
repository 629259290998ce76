"""`kota sync`: from a fresh clone to clients that work."""

import getpass
import logging
import sys
from argparse import Namespace
from typing import Any

from kota_core import Gateway, KotaError, SecretStore, print_json, printable
from kota_projects._hooks import SYNC_STEPS, Synced
from kota_projects._project import Project
from kota_projects._trusting import nearest, review


async def run(gateway: Gateway, arguments: Namespace) -> int:
    if arguments.log_level is None:  # the gateway's start would warn of just what this is about to mend
        logging.getLogger("kota").setLevel(logging.ERROR)
    report, synced = review(gateway, nearest(gateway), arguments), Synced()
    if report["trusted"]:
        if not (project := nearest(gateway)).is_trusted:
            raise KotaError(f"{project.why_untrusted} {project.fix}")
        _ask_for_secrets(gateway, project, synced, asks=sys.stdin.isatty() and not arguments.json)
        async with gateway:
            for _, step in sorted(gateway.collect(SYNC_STEPS), key=lambda each: each[0]):
                try:
                    await step(gateway, project, arguments, synced)
                except KotaError as error:
                    synced.errors.append(str(error))
        _note_faults(gateway, synced)
    notes, errors = ([gateway.secrets.redact(each) for each in texts] for texts in (synced.notes, synced.errors))
    if arguments.json:
        print_json(report | {"notes": notes, "errors": errors})
    elif report["trusted"]:
        print(printable("\n".join(notes)) or "There was nothing to do.")
    for message in errors:
        print(printable(f"kota: {message}"), file=sys.stderr)
    return int(bool(errors) or not report["trusted"])


def _ask_for_secrets(gateway: Gateway, project: Project, synced: Synced, *, asks: bool) -> None:
    store: Any = gateway.find_service(SecretStore)
    wanted = project.accepted.allowed if project.accepted and store else []
    for name in (each.removeprefix("secret:") for each in wanted if each.startswith("secret:")):
        try:
            store.get(name)
        except KotaError as missing:
            try:
                if not (asks and hasattr(store, "set") and (value := getpass.getpass(f"The secret {name}: "))):
                    raise missing from None
                store.set(name, value)
                synced.notes.append(f"Stored the secret {name}.")
            except (KotaError, EOFError) as error:
                synced.errors.append(f"The project needs the secret {name}. {error}")


def _note_faults(gateway: Gateway, synced: Synced) -> None:
    """Such as a variable that is not set."""
    for server in (each for toolboxes in gateway.collect("kota_toolboxes") for each in toolboxes.read_config()):
        if server.project and server.error and not any(each.startswith(f"{server.name}: ") for each in synced.errors):
            synced.errors.append(f"{server.name}: {server.error}")

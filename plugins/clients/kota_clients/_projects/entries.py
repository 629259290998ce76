"""Giving the clients an entry for each server of a project, as `kota sync` does."""

from collections.abc import Collection

from kota_clients._catalog import client_named, known_clients
from kota_clients._clients import Client, own_files
from kota_clients._documents import KeyPath, is_read_only, items, table, value_at
from kota_clients._entries import option_of
from kota_clients._in_step import take_entries
from kota_clients._launch import Launch, admit, launch_entry, users_path
from kota_clients._projects.private import private_section
from kota_clients._record import SETUPS, Records
from kota_clients._survey import Survey, survey
from kota_core import Gateway, KotaError
from kota_projects import Project, Projects, Synced
from kota_toolbox import Toolboxes


def give_entries(gateway: Gateway, project: Project, named: Collection[str], synced: Synced) -> None:
    known = known_clients(gateway.home)
    # A client that knows no projects works in no folder of one.
    found = [each for each in known.values() if own_files(each) and (each.project_files or each.in_terminal)]
    clients = [client_named(known, name) for name in named] if named and "all" not in named else found
    if not clients:
        synced.notes.append("No client's config was found. Name one, as in `kota sync --client claude-code`.")
    for client in clients:
        try:
            _give(gateway, project, client, synced)
        except KotaError as error:
            synced.errors.append(f"{client.title} got no entries. {error}")
    synced.notes += take_entries(gateway, _left_over(gateway), keep=False)


def _give(gateway: Gateway, project: Project, client: Client, synced: Synced) -> None:
    files = [survey(path, client, [], verbatim=True) for path in own_files(client) or [client.path]]
    file, private = files[-1], private_section(client, project.root)
    section = private or client.section_in(file.document)
    present = {each.name: each for own in files for each in own.found if each.place[0] != "projects"}
    present |= {each.name: each for each in file.found if each.place[:-1] == private}
    if any(each.is_whole_gateway for each in present.values()):
        synced.notes.append(f"{client.title} gets the servers through its single entry for KOTA.")
        return
    edits: dict[KeyPath, object] = {}
    for name, server in project.servers.items():
        if server.get("disabled") is True or any(each.alone == name for each in present.values()):
            continue
        if (name in present and present[name].place[:-1] == section) or (name in present and not private):
            fix = "Rename or remove that, and sync again."
            synced.errors.append(f"{client.title} has another server named {name}, so it got no entry for this. {fix}")
            continue
        synced.notes += [f"In this project, {name} takes the place of {client.title}'s own."] * (name in present)
        launch = Launch(["--server", name], [server], {} if client.in_terminal else users_path())
        edits[*section, name] = launch_entry(gateway, client, name, launch, {})
    if edits:
        _write(gateway, file, edits)
        names = ", ".join(place[-1] for place in edits)
        synced.notes.append(f"{client.title} has {names} from its next start, by entries in {file.path}.")


def _write(gateway: Gateway, file: Survey, edits: dict[KeyPath, object]) -> None:
    if is_read_only(file.path):
        raise KotaError(f"{file.path} is read-only. Make it writable, and sync again.")
    admitted = admit(file, [place[-1] for place in edits])
    Records(gateway, SETUPS).edit(file.path, file.client.key, edits | admitted, file.document)


def _left_over(gateway: Gateway) -> set[str]:
    """The servers that KOTA has added an entry for, and that neither the home nor any project still has."""
    changes = (each for record in Records(gateway, SETUPS).all().values() for each in items(record, "changes"))
    added = {option_of(table(each, "wrote"), "--server") for each in changes if value_at(each, "was") is None}
    known = {*gateway.service(Toolboxes).names_in_home(), *gateway.service(Projects).server_names()}
    return {name for name in added if name and name.partition("/")[0] not in known}

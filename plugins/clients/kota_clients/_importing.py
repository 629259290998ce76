"""`kota import`."""

import sys
from argparse import Namespace
from pathlib import Path

from kota_clients._catalog import client_of, known_clients
from kota_clients._clients import Client, files_in, own_files
from kota_clients._documents import read_document
from kota_clients._merging import Merge
from kota_clients._output import say, say_list
from kota_clients._record import INSTALLS, Records
from kota_clients._survey import Survey, absolute, has_a_section, survey
from kota_core import JSON, ConfigError, Gateway, KotaError, did_you_mean, print_json, print_table
from kota_toolbox import Toolboxes


def run(gateway: Gateway, arguments: Namespace) -> int:
    projects = [absolute(folder) for folder in arguments.project or ()]
    config = gateway.service(Toolboxes).config_path
    clients, merge, surveys, errors = known_clients(gateway.home), Merge(gateway), [], []
    for path, client in _files(clients, arguments, projects):
        try:
            each = survey(path, client or client_of(clients, path, read_document(path)), projects)
            is_a_clients_own = any(path in own_files(known) for known in clients.values())
            if arguments.file and not (is_a_clients_own or each.found or has_a_section(each)):
                raise ConfigError(f"{path}: has no servers in any client's format. Is it the right file?")
            surveys.append(each)
        except ConfigError as error:  # one client's broken file must not hold up the others
            errors.append(str(error))
        else:
            # An entry that `kota install` switched off says nothing of what the user wants.
            flagged = {place[:-1] for place in Records(gateway, INSTALLS).changed_places(path)}
            off = [found for found in each.found if found.place in flagged and (found.server or {}).get("disabled")]
            merge.take(each, [found for found in each.found if found not in off])
    if merge.added:
        merge.notes += [
            f"{file.client.title} has a single entry for KOTA, which now shows the new servers too. "
            f"Run `kota install {file.client.key}` again, to switch its own copies off and carry its rules over."
            for file in surveys
            if any(found.is_whole_gateway for found in file.found)
        ]
    if not arguments.dry_run:
        merge.write()
    if arguments.json:
        outcome = {"servers": merge.rows, "blocked": merge.blocked, "notes": merge.notes, "errors": errors}
        print_json({"config": str(config), "dry_run": arguments.dry_run, **outcome})
    elif surveys or not errors:
        _print_report(merge, surveys, config, dry_run=arguments.dry_run)
    for message in errors:
        print(f"kota: {message}", file=sys.stderr)
    return int(bool(errors))


def _files(clients: dict[str, Client], arguments: Namespace, projects: list[Path]) -> list[tuple[Path, Client | None]]:
    key = arguments.client
    if arguments.file is not None:
        if (path := absolute(arguments.file)).exists():
            return [(path, clients.get(key))]
        if (key := arguments.file) not in clients:
            raise KotaError(f"{path}: no such file. Name a config file, or a client.{did_you_mean(key, clients)}")
    chosen = [clients[key]] if key else list(clients.values())
    return [(path, client) for client in chosen for path in own_files(client) + files_in(projects, client)]


def _print_report(merge: Merge, surveys: list[Survey], config: Path, *, dry_run: bool) -> None:
    if not merge.rows:
        places = ", ".join(str(each.path) for each in surveys) or "any client's config"
        say(f"No servers were found in {places}.", "Name a file with `kota import FILE`, or use `kota add`.")
        return
    titles = {each.client.key: each.client.title for each in surveys}
    print_table(["SERVER", "FROM", "OUTCOME"], [(r["server"], titles[r["client"]], _outcome(r)) for r in merge.rows])
    say_list("Deny rules, now in the blocklist:" if not dry_run else "Deny rules for the blocklist:", merge.blocked)
    say_list("To look at:", merge.notes)
    count = sum(row["outcome"] == "imported" for row in merge.rows)
    say("", f"{'Would import' if dry_run else 'Imported'} {count} server{'s' * (count != 1)} into {config}.")
    if not dry_run:
        say("Next: `kota setup` for an entry for each server, or `kota install CLIENT` for a single one.")


def _outcome(row: JSON) -> str:
    if row["outcome"] == "skipped":
        return f"left in place: {row['reason']}"
    renamed: bool = row["name"] != row["server"]
    if row["outcome"] == "merged":
        return f"the same as {row['name']}" if renamed else "already there"
    return "imported" + f" as {row['name']}" * renamed + ", switched off" * bool(row["disabled"])

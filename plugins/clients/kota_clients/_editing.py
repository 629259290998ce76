"""`kota add` and `kota remove`."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from typing import NoReturn

from kota_clients._configured import Configured, configured_servers
from kota_clients._documents import edit_as_seen, edit_document, read_document, table
from kota_clients._entry_sources import ENTRY_SOURCES, EntrySource
from kota_clients._follow_ups import pin, require_pinning
from kota_clients._in_step import give_entries, take_entries
from kota_clients._output import say
from kota_clients._projects.editing import remove_server, servers_in, write_server
from kota_clients._projects.entries import give_entries as give_project_entries
from kota_clients._replacing import replaced
from kota_clients._variables import variables_in
from kota_core import JSON, Gateway, KotaError, did_you_mean, print_json
from kota_projects import Projects, Synced
from kota_toolbox import Toolboxes, names_kota


def add(gateway: Gateway, arguments: Namespace) -> None:
    path, source, toolbox = gateway.service(Toolboxes).config_path, _source(gateway, arguments), arguments.toolbox
    if (name := source.default_name(arguments) if source and arguments.name is None else arguments.name) is None:
        _wrong_usage("Give the server a name: kota add NAME …")
    for word in (name, *([] if toolbox is None else [toolbox])):
        check_name(word)
    if arguments.pin:
        require_pinning(gateway)
    if arguments.project:
        _add_to_project(gateway, arguments, name, source)
        return
    document = read_document(path)
    full_name = f"{toolbox}/{name}" if toolbox else name
    places = {server.name: server.place for server in configured_servers(document)}
    if arguments.replace and not toolbox and name not in places:
        # A second server beside the one in a toolbox would have none of its limits.
        full_name = each.name if (each := _the_one_named(document, name)) else name
    if full_name in places and not arguments.replace:
        raise KotaError(f"{path} has a server named {full_name}. Choose another name, or add --replace.")
    if toolbox in places or full_name in table(document, "toolboxes"):
        raise KotaError(f"{path}: a toolbox and a server cannot both be named {toolbox or name}. Choose another name.")
    earlier = table(document, *places[full_name]) if full_name in places else {}
    arguments.merged = lambda given: _merged(earlier, given, arguments)[0]
    given = source.entry(gateway, arguments, full_name) if source else _entry(arguments)
    entry, dropped = _merged(earlier, given, arguments)
    check_is_no_loop(name, entry)
    holder = ("toolboxes", toolbox) if toolbox else ()
    section = "servers" if table(document, *holder, "servers") else "mcpServers"
    edit_as_seen(path, {places.get(full_name, (*holder, section, name)): entry}, document)
    notes = what_it_lacks(gateway, entry)
    if dropped:
        notes.append(f"It no longer has the earlier {', '.join(dropped)}: that was for another host or kind of server.")
    if arguments.pin:
        if problem := pin(gateway, [full_name]):
            raise KotaError(" ".join([f"Added {full_name} to {path}.", *notes, problem]))
        notes.append("Its tools are pinned: one that it adds or changes waits for `kota approve`.")
    notes += give_entries(gateway, full_name, arguments)
    if arguments.json:
        print_json({"added": full_name, "config": str(path), "notes": notes})
    else:
        say(f"Added {full_name} to {path}.", *notes, f"To try it: kota refresh {shlex.quote(full_name)}")


def check_name(word: str) -> None:
    if not word.strip() or "/" in word or word.startswith("_comment") or not word.isprintable():
        raise KotaError(f"{word!r} cannot name a server or a toolbox. Use letters, digits, - and _.")


def check_is_no_loop(name: str, entry: JSON) -> None:
    if names_kota(name, entry) and "KOTA_HOME" not in entry.get("env", ()):
        raise KotaError("That is KOTA itself, which would start a loop. Name another server.")


def what_it_lacks(gateway: Gateway, entry: JSON) -> list[str]:
    unset = [each for each in variables_in(entry, needed=True) if each not in gateway.environ]
    notes = [f"It needs {each}. Put {each}=value in {gateway.home / '.env'}." for each in unset]
    if isinstance(command := entry.get("command"), str) and "$" not in command and not shutil.which(command):
        notes.append(f"{command} was not found on PATH. Install it, or give its full path.")
    return notes


def _add_to_project(gateway: Gateway, arguments: Namespace, name: str, source: EntrySource | None) -> None:
    project = gateway.service(Projects).for_new_entries()
    if arguments.toolbox:
        raise KotaError("A project has no toolboxes. Leave out --toolbox.")
    if (earlier := servers_in(project).get(name, {})) and not arguments.replace:
        raise KotaError(f"{project.shown} has a server named {name}. Choose another name, or add --replace.")
    arguments.merged = lambda given: _merged(earlier, given, arguments)[0]
    entry = arguments.merged(source.entry(gateway, arguments, name) if source else _entry(arguments))
    if names_kota(name, entry):
        raise KotaError("That is KOTA itself, which would start a loop. Name another server.")
    project, notes = write_server(gateway, project, name, entry)
    if name in gateway.service(Toolboxes).names_in_home():
        notes.append(f"You have a server named {name} too. In this project, the project's takes its place.")
    if project.is_trusted and arguments.pin:
        notes.append(
            pin(gateway, [name]) or "Its tools are pinned: one that it adds or changes waits for `kota approve`."
        )
    if project.is_trusted and arguments.client:
        give_project_entries(gateway, project, arguments.client, synced := Synced())
        notes += synced.notes + synced.errors
    if arguments.json:
        print_json({"added": name, "config": str(project.file), "notes": notes})
    else:
        say(
            f"Added {name} to {project.shown}.",
            *notes,
            "`kota lock` fixes its version; `kota sync` gives it to clients.",
        )


def _source(gateway: Gateway, arguments: Namespace) -> EntrySource | None:
    sources = gateway.collect(ENTRY_SOURCES)
    chosen = [each for each in sources if getattr(arguments, each.flag.lstrip("-").replace("-", "_"))]
    if len(chosen) + bool(arguments.target) != 1:
        ways = ", ".join(["a URL", "-- and a command", *(each.flag for each in sources)])
        _wrong_usage(f"After the server's name, give one of: {ways}.")
    return chosen[0] if chosen else None


def _wrong_usage(message: str) -> NoReturn:
    """With argparse's exit code."""
    print(f"kota: {message}", file=sys.stderr)
    raise SystemExit(2)


def _entry(arguments: Namespace) -> JSON:
    target, *rest = arguments.target
    if "://" in target.partition(" ")[0]:
        if rest or arguments.env:
            raise KotaError("A URL takes no arguments and no --env. For a token, use --header.")
        entry = {"url": target, "headers": {name: value.strip() for name, value in arguments.header or ()}}
    elif arguments.header:
        raise KotaError("--header is for a URL. For a program, use --env.")
    elif not target.strip() or (" " in target and not shutil.which(target) and not os.path.exists(target)):
        raise KotaError("Give the command and each argument as words of their own: kota add NAME -- npx -y PACKAGE")
    else:
        # KOTA runs in whichever folder its client chooses.
        command, *words = [os.path.abspath(word) if _is_local_path(word) else word for word in arguments.target]
        entry = {"command": command, "args": words, "env": dict(arguments.env or ())}
    return entry


def _merged(earlier: JSON, given: JSON, arguments: Namespace) -> tuple[JSON, list[str]]:
    if "description" in earlier:  # the user's own words count for more than a listing's
        given = given | {"description": earlier["description"]}
    given = _completed(given, arguments)
    return replaced(earlier, given) if earlier else (given, [])


def _completed(entry: JSON, arguments: Namespace) -> JSON:
    if (sandbox := _sandbox(arguments)) and "command" not in entry:
        raise KotaError("A sandbox is for a program. A remote server runs elsewhere, so leave those flags out.")
    given = {"sandbox": sandbox, "type": arguments.type, "description": arguments.description}
    entry = entry | {key: value for key, value in given.items() if value}
    return {key: value for key, value in entry.items() if value}


def _sandbox(arguments: Namespace) -> JSON | bool:
    def absolute(paths: list[str] | None) -> list[str]:
        return [path if path.startswith(("~", "$")) else os.path.abspath(path) for path in paths or ()]

    lists = {"read": absolute(arguments.read), "write": absolute(arguments.write), "network": arguments.network}
    return {key: value for key, value in lists.items() if value} or bool(arguments.sandbox)


def _is_local_path(word: str) -> bool:
    return not os.path.isabs(word) and any(mark in word for mark in (".", "/", os.sep)) and os.path.exists(word)


def _the_one_named(document: JSON, name: str) -> Configured | None:
    servers = list(configured_servers(document))
    matches = [each for each in servers if each.name == name] or [each for each in servers if each.place[-1] == name]
    if len(matches) > 1:
        raise KotaError(f"{name} could be {' or '.join(each.name for each in matches)}. Name one.")
    return matches[0] if matches else None


def remove(gateway: Gateway, arguments: Namespace) -> None:
    if arguments.project:
        _remove_from_project(gateway, arguments)
        return
    done = remove_from_home(gateway, arguments.name, keep_entries=arguments.keep_entries)
    print_json(done) if arguments.json else say(f"Removed {done['removed']} from {done['config']}.", *done["notes"])


def remove_from_home(gateway: Gateway, name: str, *, keep_entries: bool) -> JSON:
    path = gateway.service(Toolboxes).config_path
    if (server := _the_one_named(document := read_document(path), name)) is None:
        names = [each.name for each in configured_servers(document)]
        hint = did_you_mean(name, names) or f" The servers are: {', '.join(names) or 'none'}."
        raise KotaError(f"{path} has no server named {name}.{hint}")
    others = {each.name for each in configured_servers(document)} - {server.name}
    others |= gateway.service(Projects).server_names().keys()
    edit_document(path, {server.place: None})
    notes = take_entries(gateway, {server.name, server.place[-1]} - others, keep=keep_entries)
    return {"removed": server.name, "config": str(path), "notes": notes}


def _remove_from_project(gateway: Gateway, arguments: Namespace) -> None:
    project, name = (projects := gateway.service(Projects)).for_new_entries(), arguments.name
    notes = remove_server(gateway, project, name)
    others = {*gateway.service(Toolboxes).names_in_home(), *projects.server_names()}
    notes += take_entries(gateway, {name} - others, keep=arguments.keep_entries)
    if arguments.json:
        print_json({"removed": name, "config": str(project.file), "notes": notes})
    else:
        say(f"Removed {name} from {project.shown}.", *notes)

"""The entries with which a client starts KOTA."""

import os
import shutil
import sys
import sysconfig

from attrs import Factory, frozen

from kota_clients._clients import Client
from kota_clients._documents import KeyPath, items, table
from kota_clients._entries import own_keys
from kota_clients._survey import Survey
from kota_clients._switches import GEMINI_ALLOWED
from kota_clients._variables import defaults_in, variables_in
from kota_core import JSON, Gateway, KotaError
from kota_toolbox import Toolboxes

_ALWAYS_PASSED = ("HOME", "USER", "LOGNAME", "PATH", "SHELL")
_WAYS_TO_CONNECT = {"command", "args", "type", "transport", "url", "httpUrl", "serverUrl", "headers", "http_headers"}
_WAYS_TO_CONNECT |= {"bearer_token_env_var", "env_http_headers", "oauth", "oauth_resource", "scopes", "auth"}
_WAYS_TO_CONNECT |= {"cmd", "uri", "transportType", "oauthClient"}
_EDITORS_WITH_REFERENCES = ("cursor", "vscode", "windsurf")


@frozen
class Launch:
    """What an entry runs."""

    flags: list[str]
    """Those after `kota stdio`."""
    servers: list[JSON] = Factory(list)
    """The servers whose variables must reach KOTA."""
    env: JSON = Factory(dict)
    is_portable: bool = False
    """For a file that others share, which must name nothing of this machine."""


def launch_entry(gateway: Gateway, client: Client, name: str, launch: Launch, earlier: JSON) -> JSON:
    """`earlier` is the entry to replace, whose client settings stay."""
    program, words, env = "kota", ["stdio", *launch.flags], table(own_keys(earlier), "env") | launch.env
    if not launch.is_portable:
        program = kota_program()
        if (config := gateway.service(Toolboxes).config_path) != gateway.home / "workbench-config.json":
            words += ["--config", str(config)]
        env |= {"KOTA_HOME": str(gateway.home)} if os.environ.get("KOTA_HOME") else {}
    kept = {
        key: value for key, value in earlier.items() if key not in {*_WAYS_TO_CONNECT, "env", "environment", "envs"}
    }
    kept |= {key: list(value) if isinstance(value, tuple) else value for key, value in client.entry if key not in kept}
    kept |= {"cwd": folder} if (folder := table(earlier, "transport").get("cwd")) else {}
    if client.like == "goose":
        return {"name": name, **kept, "cmd": program, "args": words} | ({"envs": env} if env else {})
    if client.like == "opencode":
        return {"type": "local", "command": [program, *words], **kept} | ({"environment": env} if env else {})
    if client.like == "codex":  # it passes on only the variables that are listed
        listed = items(earlier, "env_vars")
        names = listed + [name for name in needed_variables(launch.servers) if name not in listed]
        kept |= {"env_vars": names} if names else {}
    env = _references(gateway, client, launch.servers) | env
    kind = {"type": kept["type"]} if "type" in kept else {}
    return kind | {"command": program, "args": words, **kept} | ({"env": env} if env else {})


def with_words(entry: JSON, words: list[str], program: str | None = None) -> JSON:
    """An entry that starts a program, with other arguments."""
    program = program or own_keys(entry)["command"]
    if isinstance(entry.get("transport"), dict):
        return entry | {"transport": with_words(entry["transport"], words, program)}
    if "cmd" in entry:
        return entry | {"cmd": program, "args": words}
    if isinstance(entry["command"], list):
        return entry | {"command": [program, *words]}
    if isinstance(entry["command"], dict):
        return entry | {"command": entry["command"] | {"path": program, "args": words}}
    return entry | {"command": program, "args": words}


def users_path() -> JSON:
    """A desktop app starts servers with a bare PATH, on which npx and uvx are missing."""
    folders = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    return {"PATH": os.pathsep.join(dict.fromkeys(folders))}


def needed_variables(servers: list[JSON]) -> list[str]:
    """What the servers read from KOTA's environment, beyond what every client passes on."""
    names = [name for server in servers for name in variables_in(server)]
    names += [str(name) for server in servers for name in items(server, "inheritEnv")]
    names += ["KOTA_SECRET_KEY"] * ("KOTA_SECRET_KEY" in os.environ)  # for secrets and sign-ins; no server gets it
    return [name for name in dict.fromkeys(names) if name.isidentifier() and name not in _ALWAYS_PASSED]


def admit(file: Survey, names: list[str]) -> dict[KeyPath, object]:
    """The edits that put new entries on Gemini CLI's list of allowed servers, if it has one."""
    lists = {place: items(file.document, *place) for place in GEMINI_ALLOWED if file.client.like == "gemini"}
    missing = {place: [name for name in names if name not in allowed] for place, allowed in lists.items()}
    return {place: allowed + missing[place] for place, allowed in lists.items() if allowed and missing[place]}


def free_place(file: Survey, name: str) -> KeyPath:
    for section in (*file.client.sections, file.client.section_in(file.document)):
        if name in table(file.document, *section):
            raise KotaError(f"{file.path}: {'.'.join(section)}.{name}: is another server. Rename it, and try again.")
    return (*section, name)


def kota_program() -> str:
    found = shutil.which("kota", path=sysconfig.get_path("scripts")) or shutil.which(sys.argv[0]) or sys.argv[0]
    return os.path.abspath(found)


def _references(gateway: Gateway, client: Client, servers: list[JSON]) -> JSON:
    """Gemini CLI withholds a variable that looks secret, and an editor may withhold any, unless the entry names it."""
    defaults = {name: default for server in servers for name, default in defaults_in(server).items() if default}
    references = {}
    for name in needed_variables(servers):
        # A client passes an unset variable as an empty one, which would hide a value in `.env`.
        if client.like == "gemini" and (name in os.environ or name not in gateway.environ):
            if name not in defaults or (name in os.environ and "$" in defaults[name]):
                references[name] = f"${name}"
            elif "$" not in defaults[name]:
                references[name] = f"${{{name}:-{defaults[name]}}}"
        elif client.like in _EDITORS_WITH_REFERENCES and name in os.environ:
            references[name] = f"${{env:{name}}}"
    return references

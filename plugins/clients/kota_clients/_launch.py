"""The entry with which a client starts KOTA."""

import os
import shutil
import sys
import sysconfig
from argparse import Namespace

from kota_clients._clients import Client
from kota_clients._documents import items, table
from kota_clients._entries import variables_in
from kota_clients._merging import Configured
from kota_core import JSON, Gateway
from kota_toolbox import Toolboxes

_ALWAYS_PASSED = ("HOME", "USER", "LOGNAME", "PATH", "SHELL")
_WAYS_TO_CONNECT = {"command", "args", "type", "url", "httpUrl", "serverUrl", "headers", "http_headers"}
_WAYS_TO_CONNECT |= {"bearer_token_env_var", "env_http_headers", "enabled", "disabled"}
# Codex gives a server 10 seconds, which is as long as KOTA's first list may wait.
_CODEX_START_SECONDS = 30


def launch_entry(gateway: Gateway, client: Client, arguments: Namespace, earlier: JSON, variables: list[str]) -> JSON:
    """`earlier` is the entry to replace, whose other keys stay. `variables` must reach KOTA from the client."""
    words = ["stdio", *(["--shared"] if arguments.shared else [])]
    words += ["--connect", arguments.connect] if arguments.connect else []
    words += ["--view", arguments.view] if arguments.view not in (None, "all") else []
    if (config := gateway.service(Toolboxes).config_path) != gateway.home / "workbench-config.json":
        words += ["--config", str(config)]
    # A desktop app starts servers with a bare PATH, on which npx and uvx are missing.
    folders = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    env = {**table(earlier, "env"), "PATH": os.pathsep.join(dict.fromkeys(folders))}
    env |= {"KOTA_HOME": str(gateway.home)} if os.environ.get("KOTA_HOME") else {}
    entry: JSON = {"type": "stdio"} if client.key in ("claude-code", "vscode") else {}
    entry |= {"command": _program(), "args": words}
    entry |= {key: value for key, value in earlier.items() if key not in _WAYS_TO_CONNECT}
    if client.key == "codex":
        entry.setdefault("startup_timeout_sec", _CODEX_START_SECONDS)
        if names := list(dict.fromkeys(items(earlier, "env_vars") + variables)):
            entry["env_vars"] = names
    elif client.key == "gemini":
        env = {name: f"${name}" for name in variables if name in os.environ} | env
    return entry | {"env": env}


def needed_variables(servers: list[Configured]) -> list[str]:
    """What the servers read from KOTA's environment, beyond what every client passes on."""
    names = [name for server in servers for name in variables_in(server.entry)]
    names += [str(name) for server in servers for name in items(server.entry, "inheritEnv")]
    return [name for name in dict.fromkeys(names) if name.isidentifier() and name not in _ALWAYS_PASSED]


def _program() -> str:
    found = shutil.which("kota", path=sysconfig.get_path("scripts")) or shutil.which(sys.argv[0]) or sys.argv[0]
    return os.path.abspath(found)

"""What a server would lose by being shared: its client's variables, and as `one` its client's folder."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kota_clients._configured import Configured
from kota_clients._documents import items, table
from kota_clients._entries import own_keys
from kota_clients._launch import kota_program
from kota_clients._setup.plan import Step
from kota_clients._setup.trial import count_tools
from kota_clients._variables import variables_in
from kota_core import JSON, Gateway, KotaError, NamePatterns, encode_json
from kota_toolbox import Toolboxes

_NEVER_LOST = ("HOME", "USER", "LOGNAME", "PATH", "SHELL", "PWD", "LANG", "TERM", "TMPDIR", "KOTA_*")
_FROM_HERE = re.compile(r"(?:^|[\s=])\.\.?(?:$|[\s/\\:])|\$\{?PWD\b|\$\(pwd\)")
# As a shell or mcp-remote reads one, and as `docker run -e` hands one on.
_READS_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)|(?:^|\s)(?:-e\s|--env[\s=])([A-Za-z_]\w*)(?=\s|$)")


def runs_in_clients_folder(server: Configured) -> bool:
    return "command" in (entry := own_keys(server.entry)) and "cwd" not in entry


def obstacle(server: Configured, steps: list[Step], way: str) -> str | None:
    """What its entries show that it needs, in words that follow "because"."""
    if "command" not in (entry := own_keys(server.entry)):
        return None
    if way == "one" and runs_in_clients_folder(server) and (sign := _sign_of_a_folder(entry, steps)):
        return f"it needs its client's folder ({sign}). `--share {server.name}=per-folder` keeps that"
    read = ["".join(each) for each in _READS_VARIABLE.findall(" ".join(map(str, items(entry, "args"))))]
    given = [name for step in steps for name in _given_by(_clients_entry(step))]
    if lost := _withheld(entry, [*(name for name in read if name in os.environ), *given]):
        return f'it would lose {", ".join(lost)} of its client\'s. List that under "inheritEnv" in its entry first'
    return None


def doubts(server: Configured, way: str) -> Iterator[str]:
    """A program may read a variable only at a call, where no trial sees it. One named after it is likely its own."""
    words = set(re.findall(r"[A-Z0-9]{3,}", server.name.upper())) - {"MCP", "SERVER"}
    alike = [name for name in sorted(os.environ) if words & set(name.upper().split("_"))]
    if "command" in (entry := own_keys(server.entry)) and (lost := _withheld(entry, alike)):
        yield f'{server.name} does not get {", ".join(lost)} when shared. If it needs that, list it in "inheritEnv".'
    if way == "one" and runs_in_clients_folder(server):
        yield f"{server.name} works in an empty folder when shared as one, and no longer in its client's."


async def loss_in_a_trial(gateway: Gateway, server: Configured, step: Step, way: str) -> str | None:
    """Start it both ways. One that fails by itself too, as when a session holds its port, is no worse off."""
    if "command" not in own_keys(server.entry):
        return None
    try:
        before = await _tools_as(gateway, server, step, "per-session")
    except KotaError:
        return None
    fix = f'If it needs a variable, list that under "inheritEnv" in its entry{"; or try per-folder" * (way == "one")}'
    try:
        after = await _tools_as(gateway, server, step, way)
    except KotaError as error:
        return f"it did not start when shared: {' '.join(str(error).split()).rstrip('.')}. {fix}"
    return f"it had only {after} of its {before} tools when shared. {fix}" if after < before else None


async def _tools_as(gateway: Gateway, server: Configured, step: Step, way: str) -> int:
    """Under a name and a config of its own, apart from open sessions, cached lists and the record of failures."""
    name, entry, clients = f"{server.place[-1]}-trial", own_keys(server.entry), _clients_entry(step)
    entry |= {"instances": way, "env": table(entry, "env") | {"KOTA_TRIAL": os.urandom(4).hex()}}
    folder = gateway.service(Toolboxes).config_path.parent  # relative paths start there
    try:
        descriptor, path = tempfile.mkstemp(".json", ".kota-trial-", folder)
    except OSError as error:
        raise KotaError(f"{folder}: {error.strerror}") from None
    try:
        with open(descriptor, "wb") as file:
            file.write(encode_json({"mcpServers": {name: entry}}))
        launch = {"command": kota_program(), "args": ["stdio", f"--server={name}", f"--config={path}"]}
        launch_env = {"env": table(clients, "env") | {"KOTA_RESIDENT": "0"}}
        return await count_tools(clients | launch | launch_env, step.folder or Path.cwd())
    finally:
        os.unlink(path)


def _clients_entry(step: Step) -> JSON:
    return own_keys(step.entry or table(step.file.document, *step.place))


def _given_by(clients_entry: JSON) -> list[str]:
    return [*table(clients_entry, "env"), *map(str, items(clients_entry, "inheritEnv"))]


def _withheld(entry: JSON, names: list[str]) -> list[str]:
    inherited = ["*"] if entry.get("inheritEnv") is True else map(str, items(entry, "inheritEnv"))
    kept = NamePatterns([*_NEVER_LOST, *table(entry, "env"), *variables_in(entry), *inherited])
    return [name for name in dict.fromkeys(names) if not kept.matches([name])]


def _sign_of_a_folder(entry: JSON, steps: list[Step]) -> str | None:
    if any("cwd" in _clients_entry(step) for step in steps):
        return "a client gives it a cwd"
    if "folders" in entry:
        return "it belongs to a project"
    command = [entry["command"]] if os.path.dirname(entry["command"]) else []
    places = {"command": command, "args": items(entry, "args"), "env": list(table(entry, "env").values())}
    return next(
        (f"a relative path in its {key}" for key, words in places.items() if any(map(_is_relative, words))), None
    )


def _is_relative(word: object) -> bool:
    path = str(word).rpartition("=")[2]
    return bool(_FROM_HERE.search(str(word)) or (path and not os.path.isabs(path) and os.path.exists(path)))

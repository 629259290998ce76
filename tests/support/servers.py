"""Servers to put behind the gateway: the scripted one, one made with the SDK, and public ones."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from support.lanes import refuse_in_quick_lane
from support.processes import Process, eventually

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DOWNLOADS = ROOT / ".test_cache"
QUIET_CHROMIUM = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
NODE_PACKAGES = [
    "@modelcontextprotocol/client@2",
    "@modelcontextprotocol/sdk@1",
    "@modelcontextprotocol/server-everything",
    "@modelcontextprotocol/server-filesystem",
    "@modelcontextprotocol/server-memory",
]


def scripted(options=None, /, **ways):
    """A config entry for upstream.py."""
    return {
        "command": sys.executable,
        "args": ["-I", "-S", str(HERE / "upstream.py"), json.dumps(ways)],
        **(options or {}),
    }


def puppet(options=None, /, **play):
    """A config entry for puppet.py."""
    play = {"hello": {"capabilities": {"tools": {}}}, "results": {"tools/list": {"tools": []}}} | play
    arguments = ["-I", "-S", str(HERE / "puppet.py"), json.dumps(play, default=str)]
    return {"command": sys.executable, "args": arguments, **(options or {})}


def received_by_puppet(log):
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def write_config(home, servers=None, /, **document):
    """Write the toolbox config in one step. `servers` are open from the start, as in a client's own file."""
    draft = home / "draft.json"
    draft.write_text(json.dumps({**({"mcpServers": servers} if servers is not None else {}), **document}))
    return draft.replace(home / "workbench-config.json")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Listening(Process):
    """A server process, once it accepts connections on `port`."""

    def __init__(self, command, port, env=None):
        super().__init__(command, env, stdout=subprocess.DEVNULL)
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        eventually(lambda: self.process.poll() is not None or is_listening(port), 60)
        assert self.process.poll() is None, self.stderr


def sdk_server(transport, port=None, *flags):
    port = port or free_port()
    return Listening([sys.executable, HERE / "sdk_server.py", transport, port, *flags], port)


def need(program):
    """The program's path. Without it a test is skipped, except in CI."""
    if program not in ("bash", "git", "python3"):
        refuse_in_quick_lane(program)
    if (found := shutil.which(program)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


def download_once(name, *commands):
    refuse_in_quick_lane("a download")
    DOWNLOADS.mkdir(exist_ok=True)
    done = DOWNLOADS / f"{name}.done"
    with FileLock(DOWNLOADS / f"{name}.lock"):
        if not done.exists() or done.read_text() != repr(commands):
            for command in commands:
                subprocess.run(command, check=True)
            done.write_text(repr(commands))


def node_folder():
    """A folder whose node_modules has the official clients and servers."""
    folder = DOWNLOADS / "node"
    download_once("node", [need("npm"), "install", "--silent", "--prefix", str(folder), *NODE_PACKAGES])
    return folder


def node_server(name, *arguments, **options):
    script = node_folder() / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    return {"command": need("node"), "args": [str(script), *map(str, arguments)], **options}


def python_server(package, *arguments, beside=()):
    """A public Python server, in an environment of its own."""
    uv, folder = need("uv"), str(DOWNLOADS / package)
    create = [uv, "venv", "--quiet", "--clear", "--no-project", "--python", sys.executable, folder]
    download_once(
        package, create, [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, package, *beside]
    )
    return {"command": f"{folder}/bin/{package}", "args": list(map(str, arguments))}


def sandbox_engine():
    """A folder with the sandbox's engine, and the Node that it asks for."""
    folder, packages = DOWNLOADS / "sandbox-engine", ["@anthropic-ai/sandbox-runtime@0.0.84", "node@22"]
    download_once("sandbox-engine", [need("npm"), "install", "--silent", "--prefix", str(folder), *packages])
    return folder

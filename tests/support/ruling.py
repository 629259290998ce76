"""Rules, the servers that they are about, and clients whose calls wait for a yes."""

import contextlib
import getpass
import importlib.util
import json
import shutil
import sys

import pytest
import tomlkit

from support.processes import KOTA, StdioClient, eventually, fetch, run_kota
from support.servers import DOWNLOADS, Listening, download_once, free_port, scripted

needs_cel = pytest.mark.skipif(not importlib.util.find_spec("cel_expr_python"), reason="no CEL engine for this Python")
IS_MARKED = '"untrusted" in session.marks'


def tool(name, *fields, read_only=False):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in fields}}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


def servers():
    return {
        "git": scripted(more_tools=[tool("push", "branch", "force"), tool("log", "branch", read_only=True)]),
        "web": scripted(more_tools=[tool("fetch", "url", read_only=True)]),
    }


def toml(*rules, **tables):
    return tomlkit.dumps({**tables, **({"rules": list(rules)} if rules else {})})


def write_rules(home, *rules, **tables):
    (home / "kota.toml").write_text(toml(*rules, **tables))


# It holds the stub's input, as a real client does. A process that only hands its own input on counts as a launcher.
_CLIENT = """
import json, os, subprocess, sys
command, then = json.loads(sys.argv[1])
subprocess.Popen(["bash", "-c", then], stdin=subprocess.DEVNULL, stdout=2)
with subprocess.Popen(command, stdin=subprocess.PIPE) as stub:
    while data := os.read(0, 1 << 16):
        stub.stdin.write(data)
        stub.stdin.flush()
sys.exit(stub.returncode)
"""


class OwnClient(StdioClient):
    """Its client is a process of its own, so the test's commands do not descend from it."""

    def __init__(self, *flags, then="", **options):
        """That process also runs the shell's words in `then`."""
        order = json.dumps([[KOTA, "stdio", *flags], then])
        super().__init__(command=(sys.executable, "-I", "-S", "-c", _CLIENT, order), **options)

    def close(self):
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.process.wait(30)


def waiting():
    return json.loads(run_kota("approvals", "--json").stdout)


def the_waiting_call():
    (call,) = eventually(waiting)
    return call


def text_of(response):
    result = response.result(60)["result"]
    return result["content"][0]["text"]


def terminal():
    return f"terminal:{getpass.getuser()}"


@contextlib.contextmanager
def ntfy_server(folder, *flags):
    port = free_port()
    command = [ntfy_program(), "serve", "--listen-http", f"127.0.0.1:{port}", "--cache-file", folder / "ntfy.db"]
    with Listening([*command, "--visitor-request-limit-exempt-hosts", "127.0.0.1", *flags], port) as server:
        yield server


def ntfy_program():
    if not (installer := shutil.which("micromamba")) and not (DOWNLOADS / "ntfy.done").exists():
        pytest.skip("micromamba is not installed, and Debian has no ntfy")
    if not (DOWNLOADS / "ntfy.done").exists():
        download_once("ntfy", [installer, "create", "-qy", "-p", str(DOWNLOADS / "ntfy"), "-c", "conda-forge", "ntfy"])
    return DOWNLOADS / "ntfy/bin/ntfy"


def messages_of(topic):
    lines = fetch(f"{topic}/json?poll=1")[2].splitlines()
    return [json.loads(line) for line in lines]


def tap(message, label):
    """What the app does when a button is pressed."""
    (action,) = [each for each in message["actions"] if each["label"] == label]
    assert fetch(action["url"], action["method"], action["body"])[0] == 200

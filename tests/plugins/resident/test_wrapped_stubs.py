"""A script or a program between a client and its `kota stdio` is not the client."""

import json
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there is a process's input known")

# It starts the script, and prints whether it counts as the client: for its own shell, and for the session.
STARTER = """
import json, os, socket, subprocess, sys
from kota_resident.lineage import client_above, clients_above

stream, *command = sys.argv[1:]
pairs = {"pipe": os.pipe, "socket": lambda: [each.detach() for each in socket.socketpair()], "terminal": os.openpty}
reading, writing = pairs[stream]()[:: -1 if stream == "terminal" else 1]
script = subprocess.Popen(command, stdin=reading, stdout=subprocess.PIPE, start_new_session=stream == "pipe")
parent = int(script.stdout.readline())
shell = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
print(json.dumps([os.getpid() in clients_above(shell.pid), client_above(parent).pid == os.getpid()]))
os.write(writing, b"\\n")
shell.communicate()
script.wait()
"""
STUB = f"'{sys.executable}' -S -c 'import os; print(os.getppid(), flush=True); input()' kota stdio"


@pytest.mark.parametrize(
    ("stream", "command", "line", "is_client"),
    [
        ("pipe", ["./wrap"], STUB, True),
        ("socket", ["sh", "-e", "wrap"], f"head -n 1 | {STUB}", True),
        ("socket", ["sh", "outer"], STUB, True),
        ("pipe", ["timeout", "600", *shlex.split(STUB)], "", True),
        ("terminal", ["./wrap"], STUB, False),
    ],
    ids=["script", "pipeline", "nested", "program", "by hand"],
)
def test_the_client_is_whoever_talks_to_the_script(tmp_path, stream, command, line, is_client):
    (script := tmp_path / "wrap").write_text(f"#!/bin/sh\n{line}\ntrue\n")
    script.chmod(0o755)
    (tmp_path / "outer").write_text("./wrap\ntrue\n")
    starter = [sys.executable, "-c", STARTER, stream, *command]
    done = subprocess.run(starter, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == [is_client, is_client]

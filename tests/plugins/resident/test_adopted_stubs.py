"""A `kota stdio` that has outlived its client makes nobody else a client."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there can a program adopt orphans")

# It adopts orphans, as a container's first process or a CI runner does, and prints whether it counts as a client.
ADOPTER = """
import ctypes, json, os, socket, subprocess, sys
from kota_resident.lineage import clients_above

ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
starter, stream, session = sys.argv[1:]
waiting = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
reading, writing = os.pipe() if stream == "pipe" else [each.detach() for each in socket.socketpair()]
options = {"stdin": reading, "start_new_session": session == "own"}
if starter == "itself":
    subprocess.Popen([*waiting, "kota", "stdio"], **options)
else:
    if (client := os.fork()) == 0:
        if session == "clients":
            os.setsid()
        subprocess.Popen([*waiting, "kota", "stdio"], **options)
        os._exit(0)
    os.waitpid(client, 0)
shell = subprocess.Popen(waiting, stdin=subprocess.PIPE, pass_fds=[writing])  # which keeps the stub's input open
os.close(reading)
if starter != "itself":
    os.close(writing)
print(json.dumps(os.getpid() in clients_above(shell.pid)))
if starter == "itself":
    os.close(writing)
shell.communicate()
os.wait()  # for the stub, or it would be an orphan beside other tests
"""


@pytest.mark.parametrize(
    ("starter", "stream", "session", "is_client"),
    [
        *(("itself", stream, session, True) for stream in ("pipe", "socket") for session in ("own", "same")),
        *(("another", "pipe", session, False) for session in ("own", "same", "clients")),
        ("another", "socket", "clients", False),
    ],
)
def test_whoever_starts_a_stub_is_its_client_and_whoever_adopts_it_is_not(starter, stream, session, is_client):
    done = subprocess.run([sys.executable, "-c", ADOPTER, starter, stream, session], capture_output=True, check=True)
    assert json.loads(done.stdout) is is_client

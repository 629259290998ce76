"""A `kota stdio` that has outlived its client makes nobody else a client."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from kota_resident.lineage import clients_above

LIKE_A_STUB = [sys.executable, "-S", "-c", "input()", "kota", "stdio"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows gives an orphan no new parent")
def test_whoever_adopts_a_stub_is_not_its_client(monkeypatch):
    starter = f"import subprocess; print(subprocess.Popen({LIKE_A_STUB}).pid)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-S", "-c", starter], start_new_session=True, **pipes) as client,
        subprocess.Popen(LIKE_A_STUB, start_new_session=True, **pipes) as own,
        subprocess.Popen([sys.executable, "-S", "-c", "input()"], **pipes) as shell,
    ):
        pids = int(client.stdout.readline()), own.pid
        client.wait()
        stubs = [each for each in psutil.process_iter(["pid", "ppid", "cmdline"]) if each.pid in pids]
        monkeypatch.setattr(psutil, "process_iter", lambda _: stubs)  # without those of other tests
        found = clients_above(shell.pid)
        for pid in (*pids, shell.pid):
            os.kill(pid, signal.SIGKILL)
    assert (len(stubs), found) == (2, [os.getpid()])

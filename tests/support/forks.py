"""Starts `kota` as a fork of a process that has imported it, since imports are four fifths of what a launch costs.

The fork is a process of its own, with its own streams, variables, folder, signals and exit code. It runs the same
script, and finds and registers its plugins anew.
"""

import atexit
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

server = None
"""The `ForkServer` that the running test uses, if any. conftest.py sets it."""


def _read_at_start(env):
    """The variables that Python itself reads, and that a fork therefore cannot change."""
    return {
        name: value
        for name, value in env.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "LD_")) and name not in ("PYTHONPATH", "PYTHON_KEYRING_BACKEND")
    }


class ForkServer:
    """Its process starts with the first order, and ends with the tests."""

    def __init__(self):
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(("KOTA_", "PYTHONPATH"))}
        self._control, self._lock = None, threading.Lock()

    def suits(self, env):
        folders = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
        is_customized = any(Path(folder, "sitecustomize.py").exists() for folder in folders)
        return not is_customized and _read_at_start(env) == _read_at_start(self._env)

    def order(self, descriptors, **order):
        data = json.dumps(order).encode()
        with self._lock:
            self._control = self._control or self._start()
            socket.send_fds(self._control, [b"%8d" % len(data)], descriptors)
            self._control.sendall(data)

    def _start(self):
        ours, theirs = socket.socketpair()
        keys = tempfile.mkdtemp(prefix="kota-test-keys-")
        atexit.register(shutil.rmtree, keys)
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno()), keys]
        with theirs:
            # Pipes, because Python notes at its start what kind of file each stream is.
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = subprocess.Popen(command, env=self._env, cwd="/", pass_fds=[theirs.fileno()], **pipes)
        atexit.register(lambda: (ours.close(), process.communicate()))
        return ours


class Forked(subprocess.Popen):
    """Only a parent can wait for a process, so the fork server reports the exit code through a pipe."""

    def _execute_child(self, args, _executable, _preexec, _close, _pass, cwd, env, _info, _flags, _shell, *rest):
        pipes = rest[:6]
        streams = [number if each == -1 else each for number, each in enumerate((pipes[0], pipes[3], pipes[5]))]
        ours, theirs = os.pipe()
        self._report, self._reading = open(ours, "rb", 0), threading.Lock()  # noqa: SIM115
        try:
            server.order([*streams, theirs], argv=args, env=env, cwd=str(cwd or os.getcwd()))
        finally:
            os.close(theirs)
            self._close_pipe_fds(*pipes)
        self.pid = int(self._report.readline())

    def poll(self):
        with self._reading:
            if self.returncode is None and _is_readable(self._report, 0):
                self.returncode = int(self._report.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not _is_readable(self._report, timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def __del__(self):
        if hasattr(self, "_report"):
            self._report.close()


def _is_readable(file, seconds):
    (poller := select.poll()).register(file, select.POLLIN)
    return bool(poller.poll(None if seconds is None else max(seconds, 0) * 1000))

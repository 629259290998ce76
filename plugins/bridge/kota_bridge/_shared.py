"""Joining the shared gateway, and starting it if need be. The pump imports this, so it imports nothing of KOTA's."""

import contextlib
import json
import os
import socket
import sys
import time
from typing import Any, NamedTuple

# Tells a gateway that a bridge has started it, and where to announce itself.
STATE_VARIABLE = "KOTA_SHARED_STATE"
RETIRING, FROM_SHELL, WITH_MESSAGES = b"R\n", b"S", b"M"

_START_SECONDS = 60
_LIFELINE_SECONDS = 30
_POLL_SECONDS = 0.02
_MOST_LOG_BYTES = 2 << 20


class Unreachable(Exception):
    """Its text follows "The gateway"."""


class Joined(NamedTuple):
    lifeline: socket.socket
    """The gateway stays for as long as this is open."""
    url: str
    token: str


class Shared(NamedTuple):
    """The one gateway of a home and a toolbox config."""

    home: str
    state: str
    log: str
    config: str | None
    """None for the home's own."""

    def join(self, greeting: bytes, build: str | None) -> Joined:
        """`greeting` says what the lifeline is for. A gateway of another `build` is replaced, if one is given."""
        if joined := self._knock(greeting, build):
            return joined
        from filelock import FileLock, Timeout

        deadline = time.monotonic() + _START_SECONDS
        try:
            os.makedirs(os.path.dirname(self.state), mode=0o700, exist_ok=True)
            lock = FileLock(os.path.splitext(self.state)[0] + ".lock")
            while not (joined := self._knock(greeting, build)):
                with contextlib.suppress(Timeout), lock.acquire(timeout=0):
                    return self._knock(greeting, build) or self._start(greeting, build, deadline)
                self._pause(deadline)
        except OSError as error:
            raise Unreachable(f"could not be started: {error}.") from None
        return joined

    def _pause(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise Unreachable(f"did not start in {_START_SECONDS} s. See {self.log}.")
        time.sleep(_POLL_SECONDS)

    def _knock(self, greeting: bytes, build: str | None, own_token: str | None = None) -> Joined | None:
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            with open(self.state, "rb") as file:
                state = json.load(file)
            if build not in (None, state["build"]) and state["token"] != own_token:
                return None  # the one that starts now takes its place, and it then retires
            lifeline = stack.enter_context(socket.socket())
            lifeline.settimeout(_LIFELINE_SECONDS)
            lifeline.connect(("127.0.0.1", state["lifeline"]))
            lifeline.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            lifeline.sendall(state["knock"].encode())
            if _receive(lifeline, len(state["answer"])) != state["answer"].encode():
                return None
            # It announces itself a moment before it serves, and says when it does.
            lifeline.sendall(greeting)
            if _receive(lifeline, 1) != b"\n":
                return None
            lifeline.settimeout(None)
            stack.pop_all()
            return Joined(lifeline, state["url"], state["token"])
        return None

    def _start(self, greeting: bytes, build: str | None, deadline: float) -> Joined:
        import secrets
        import threading

        # Only the gateway keeps this pipe open, so its end is seen although it is nobody's child here.
        watched, held = os.pipe()
        with open(held, "wb", buffering=0):
            process, log_start = self._spawn(held, token := secrets.token_urlsafe(32))
        life = threading.Thread(target=_outlast, args=(process, watched), daemon=True)
        life.start()
        while not (joined := self._knock(greeting, build, token)):
            if not life.is_alive():
                with open(self.log, "rb") as log:
                    log.seek(log_start)
                    raise Unreachable(f"did not start: {log.read().decode(errors='replace').strip()[-600:]}")
            self._pause(deadline)
        return joined

    def _spawn(self, held: int, token: str) -> tuple[Any, int]:
        import subprocess
        from importlib import metadata

        (script,) = metadata.entry_points(group="console_scripts", name="kota")
        program = f"from {script.module} import {script.attr} as main; main()"
        # As it exits, opencode ends every descendant of its servers.
        leave_parent = f"import os; os.fork() and os._exit(0); os.set_inheritable({held}, False); "
        command = [sys.executable, "-P", "-c", program if sys.platform == "win32" else leave_parent + program]
        command += ["serve", "--host", "127.0.0.1", "--port", "0", *(["--config", self.config] if self.config else [])]
        env = {**os.environ, "MCP_AUTH_TOKEN": token, STATE_VARIABLE: self.state}
        env |= {"KOTA_HOME": self.home} if env.get("KOTA_HOME") else {}
        os.makedirs(os.path.dirname(self.log), mode=0o700, exist_ok=True)
        mode = "wb" if os.path.exists(self.log) and os.path.getsize(self.log) > _MOST_LOG_BYTES else "ab"
        # It must outlive this bridge, and the signals that a client sends to this bridge's group.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with open(self.log, mode, opener=lambda path, how: os.open(path, how, 0o600)) as log:
            start = log.tell()
            return subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=() if sys.platform == "win32" else (held,),
                creationflags=flags,
            ), start


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def _outlast(process: Any, pipe: int) -> None:
    process.wait()
    with open(pipe, "rb") as file:
        file.read()

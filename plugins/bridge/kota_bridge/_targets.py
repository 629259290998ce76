"""The gateways that a bridge can relay to: one at a given URL, or the shared one."""

import asyncio
import contextlib
import hashlib
import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from kota_bridge._build import installed_build
from kota_bridge._hosting import FROM_SHELL, RETIRING
from kota_core import Gateway, KotaError, LinkError

_START_SECONDS = 60
_LIFELINE_SECONDS = 30
_POLL_SECONDS = 0.02
_MOST_LOG_BYTES = 2 << 20

OnLost = Callable[[bool], None]
"""Its argument is True if the gateway has only retired, and still answers the calls that it has."""


class Address(NamedTuple):
    url: str
    token: str | None

    def with_query(self, query: Mapping[str, str]) -> str:
        parts = urlsplit(self.url)
        given = {key: value for key, value in query.items() if (key, value) != ("view", "all")}
        return parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | given)).geturl()


class Given:
    """A gateway that someone else runs."""

    def __init__(self, gateway: Gateway, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            has_address = parts.hostname and parts.port != 0 and " " not in parts.netloc
        except ValueError:  # also from a port that is no number, or too high
            has_address = False
        if not has_address or parts.scheme not in ("http", "https"):
            raise KotaError("--connect: expected a URL, such as http://127.0.0.1:8084/mcp.")
        url = parts._replace(path=parts.path if parts.path.strip("/") else "/mcp").geturl()
        self._address = Address(url, gateway.environ.get("MCP_AUTH_TOKEN", "").strip() or None)

    async def find(self, on_lost: OnLost) -> Address:
        return self._address

    async def let_go(self) -> None:
        """Nothing is held."""


class Shared:
    """The one gateway of this home and toolbox config, started if it is not running."""

    def __init__(self, gateway: Gateway, state_variable: str, *, for_shell: bool) -> None:
        self._for_shell = for_shell
        self._gateway = gateway
        self._state_variable = state_variable
        # As the toolbox finds it. That plugin is not loaded for `kota call`, which must be quick.
        named = gateway.config or gateway.environ.get("WORKBENCH_CONFIG")
        self._config = Path(named).expanduser().absolute() if named else gateway.home / "workbench-config.json"
        self._name = hashlib.sha256(os.fsencode(self._config.resolve())).hexdigest()[:12]
        self._state = gateway.home / "shared" / f"{self._name}.json"
        self._log = gateway.log_dir / f"shared-{self._name}.log"
        self._lifeline: asyncio.Task[None] | None = None
        self._wanted_build: str | None = installed_build(gateway)
        """Until the first join. After that any will do, or two installations would replace each other's for ever."""
        if self._name in gateway.environ.get("KOTA_ANCESTORS", "").split():
            raise KotaError(f"{self._config} names KOTA itself as a server. Remove or disable that entry.")

    async def find(self, on_lost: OnLost) -> Address:
        """`on_lost` is called when that gateway ends; its address must not be used after that."""
        if address := await self._join(on_lost):
            return address
        from filelock import FileLock, Timeout

        try:
            self._state.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self._state.with_suffix(".lock"))
            async with asyncio.timeout(_START_SECONDS):
                while not (address := await self._join(on_lost)):
                    with contextlib.suppress(Timeout), lock.acquire(timeout=0):
                        return await self._join(on_lost) or await self._start(on_lost)
                    await asyncio.sleep(_POLL_SECONDS)
                return address
        except TimeoutError:
            raise LinkError(f"did not start in {_START_SECONDS} s. See {self._log}.", delivered=False) from None
        except OSError as error:
            raise LinkError(f"could not be started: {error}.", delivered=False) from None

    async def let_go(self) -> None:
        if self._lifeline:
            self._lifeline.cancel()

    async def _join(self, on_lost: OnLost, own_token: str | None = None) -> Address | None:
        with contextlib.ExitStack() as stack:
            try:
                state = json.loads(self._state.read_bytes())
                if self._wanted_build not in (None, state.get("build")) and state["token"] != own_token:
                    return None  # the one that starts now takes its place, and it then retires
                reader, writer = await asyncio.open_connection("127.0.0.1", state["lifeline"])
                stack.callback(writer.close)
                writer.write(state["knock"].encode() + FROM_SHELL * self._for_shell)
                answer = await asyncio.wait_for(reader.readexactly(len(state["answer"])), _LIFELINE_SECONDS)
                if answer != state["answer"].encode():
                    return None
                # It announces itself a moment before it listens.
                while not await _is_listening(state["url"]):
                    if reader.at_eof():
                        return None
                    await asyncio.sleep(_POLL_SECONDS)
            except (OSError, ValueError, KeyError, TypeError, asyncio.IncompleteReadError):
                return None
            stack.pop_all()

        async def hold() -> None:
            word = b""
            with contextlib.closing(writer), contextlib.suppress(OSError):
                word = await reader.read(1)
            on_lost(word == RETIRING)

        await self.let_go()
        self._wanted_build = None
        self._lifeline = asyncio.create_task(hold())
        self._gateway.secrets.add(state["token"])
        return Address(state["url"], state["token"])

    async def _start(self, on_lost: OnLost) -> Address:
        # Only the gateway keeps this pipe open, so its end is seen although it is nobody's child here.
        watched, held = os.pipe()
        with open(held, "wb", buffering=0):
            process, log_start = self._spawn(held, token := secrets.token_urlsafe(32))
        life = threading.Thread(target=_outlast, args=(process, watched), daemon=True)
        life.start()
        while not (address := await self._join(on_lost, token)):
            if not life.is_alive():
                said = self._log.read_bytes()[log_start:].decode(errors="replace").strip()[-600:]
                raise LinkError(f"did not start: {said}", delivered=False)
            await asyncio.sleep(_POLL_SECONDS)
        return address

    def _spawn(self, held: int, token: str) -> tuple["subprocess.Popen[bytes]", int]:
        (script,) = metadata.entry_points(group="console_scripts", name="kota")
        program = f"from {script.module} import {script.attr} as main; main()"
        # As it exits, opencode ends every descendant of its servers.
        leave_parent = f"import os; os.fork() and os._exit(0); os.set_inheritable({held}, False); "
        command = [sys.executable, "-P", "-c", program if sys.platform == "win32" else leave_parent + program]
        command += ["serve", "--host", "127.0.0.1", "--port", "0"]
        command += ["--config", str(self._config)] * (self._config != self._gateway.home / "workbench-config.json")
        env = {**os.environ, "MCP_AUTH_TOKEN": token, self._state_variable: str(self._state)}
        env |= {"KOTA_HOME": str(self._gateway.home)} if env.get("KOTA_HOME") else {}
        self._log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mode = "wb" if self._log.exists() and self._log.stat().st_size > _MOST_LOG_BYTES else "ab"
        # It must outlive this bridge, and the signals that a client sends to this bridge's group.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with open(self._log, mode, opener=lambda path, how: os.open(path, how, 0o600)) as log:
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


def _outlast(process: "subprocess.Popen[bytes]", pipe: int) -> None:
    process.wait()
    with open(pipe, "rb") as file:
        file.read()


async def _is_listening(url: str) -> bool:
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    except OSError:
        return False
    writer.close()
    return True

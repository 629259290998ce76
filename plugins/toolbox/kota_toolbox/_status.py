"""How `kota status` learns of running gateways: each keeps a small file in the home up to date."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from kota_core import JSON, Gateway, __version__, decode_json, encode_json
from kota_toolbox._upstream.cache import write_private

_BEAT_SECONDS = 10
_STALE_SECONDS = 45


class StatusFile:
    def __init__(self, gateway: Gateway, config: Path, servers: Callable[[], list[JSON]]) -> None:
        self._path = gateway.home / "run" / f"{os.getpid()}.json"
        self._facts = {
            "pid": os.getpid(),
            "endpoint": gateway.process.address,
            "config": str(config),
            "started": time.time(),
        }
        self._facts["version"] = __version__
        self._servers = servers
        self._dirty = asyncio.Event()

    def changed(self) -> None:
        self._dirty.set()

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        if self._facts["endpoint"] is None:
            yield
            return
        writing = asyncio.create_task(self._keep())
        try:
            yield
        finally:
            writing.cancel()
            with contextlib.suppress(OSError):
                self._path.unlink()

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(0.1)  # changes come in bursts
            self._dirty.clear()
            with contextlib.suppress(OSError):
                write_private(self._path, encode_json({**self._facts, "servers": self._servers()}))
            while not self._dirty.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._dirty.wait(), _BEAT_SECONDS)
                try:
                    os.utime(self._path)
                except OSError:
                    break


def running_gateways(home: Path) -> list[JSON]:
    """What each live gateway last wrote. The files of dead ones are removed."""
    gateways = []
    for path in sorted((home / "run").glob("*.json")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            status = decode_json(path.read_bytes())
            if time.time() - path.stat().st_mtime < _STALE_SECONDS and _exists(status["pid"]):
                gateways.append(status)
            else:
                path.unlink()
    return gateways


def _exists(pid: int) -> bool:
    try:
        if sys.platform != "win32":  # there, any signal would end the process; the file's age must do
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True

"""How `kota status` learns of running gateways: each keeps a small file in the home up to date."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from kota_core import JSON, Gateway, __version__, decode_json, encode_json
from kota_toolbox._upstream.cache import write_private

_BEAT_SECONDS = 10
_STALE_SECONDS = 45


class StatusFile:
    def __init__(self, gateway: Gateway, config: Path, details: Callable[[], JSON]) -> None:
        self._path = gateway.home / "run" / f"{os.getpid()}.json"
        self._facts = {
            "pid": os.getpid(),
            "endpoint": gateway.process.address,
            "config": str(config),
            "started": time.time(),
        }
        self._facts["version"] = __version__
        self._process = gateway.process
        self._details = details
        self._dirty = asyncio.Event()
        self._written = b""

    def _now(self) -> JSON:
        process = self._process
        standing = {"is_resident": process.is_resident, "takes_clients": process.is_listening}
        outdated = {"old_settings": list(process.old_settings), "old_code": process.has_old_code}
        return {**self._facts, **standing, **outdated, **self._details()}

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        if self._facts["endpoint"] is None:
            yield
            return
        writing = asyncio.create_task(self._keep())
        self._process.listeners.append(self._dirty.set)
        try:
            yield
        finally:
            self._process.listeners.remove(self._dirty.set)
            writing.cancel()
            with contextlib.suppress(OSError):
                self._path.unlink()

    def write(self) -> None:
        if (status := encode_json(self._now())) == self._written:
            return
        with contextlib.suppress(OSError):
            if self._process.is_resident:
                self._path.parent.mkdir(mode=0o700, exist_ok=True)  # it raises if the home has been deleted
            write_private(self._path, status)
            self._written = status

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(0.1)  # changes come in bursts
            self._dirty.clear()
            self.write()
            while not self._dirty.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._dirty.wait(), _BEAT_SECONDS)
                try:
                    os.utime(self._path)
                except OSError:
                    self._written = b""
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
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)

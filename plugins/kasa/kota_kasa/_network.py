"""Reaching the devices. A connection lasts for one call, since a device takes few and drops idle ones."""

import asyncio
import contextlib
import importlib
import math
import re
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from kota_core import ConfigError

if TYPE_CHECKING:
    from kasa import Credentials, Device, DeviceConfig

_LISTEN_SECONDS = 2


class Network:
    def __init__(
        self, hosts: Sequence[str], broadcast: str | None, username: str | None, password: str | None, timeout: float
    ) -> None:
        for host in hosts:
            if not re.fullmatch(r"[\w.-]+(:[0-9]{1,5})?", host):
                raise ConfigError(f"kota.toml: kasa.hosts: {host!r} is not an address. Write HOST or HOST:PORT.")
        self.timeout = timeout
        self._hosts = hosts
        self._broadcast = broadcast
        self._account = (username, password)
        self._configs: dict[str, DeviceConfig] = {}

    async def find_hosts(self) -> list[str]:
        await asyncio.to_thread(importlib.import_module, "kasa")
        from kasa import Discover

        found = {}
        if self._broadcast:
            found = await Discover.discover(
                target=self._broadcast, discovery_timeout=_LISTEN_SECONDS, credentials=self._credentials()
            )
            self._configs |= {host: device.config for host, device in found.items()}
        return list(dict.fromkeys([*self._hosts, *found]))

    @contextlib.asynccontextmanager
    async def visit(self, host: str) -> AsyncIterator["Device"]:
        """The device with its present state. Call `find_hosts` first."""
        async with asyncio.timeout(self.timeout):
            device = await self._connect(host)
        try:
            async with asyncio.timeout(self.timeout):
                yield device
        finally:
            await device.disconnect()

    async def _connect(self, host: str) -> "Device":
        from kasa import Device, DeviceConfig, Discover, KasaException

        name, _, port = host.partition(":")
        # Taken out, so that after a failure the device is asked anew which protocol it speaks.
        config = self._configs.pop(host, None)
        if port:
            config = DeviceConfig(name, port_override=int(port))
        elif config is None:
            seconds = math.ceil(self.timeout)
            found = await Discover.discover_single(name, discovery_timeout=seconds, credentials=self._credentials())
            if found is None:
                raise KasaException("it is not a supported device")
            config = found.config
        device = await Device.connect(config=config)
        self._configs[host] = config
        return device

    def _credentials(self) -> "Credentials | None":
        from kasa import Credentials

        username, password = self._account
        return Credentials(username, password) if username and password else None

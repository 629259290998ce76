"""Filling in an entry's `${KIND:NAME}` references, which is put off until its server needs them."""

import asyncio
from collections.abc import Mapping
from typing import Any

from kota_core import JSON, ConfigError, Gateway, KotaError, NotConnected, Secrets, current_user
from kota_toolbox._config.extensions import REFERENCE_KINDS, missing_plugin
from kota_toolbox._config.servers import USER_SECRET, ServerConfig
from kota_toolbox._config.variables import LATE_REFERENCE, map_texts, texts_in


class References:
    """Reads each value once."""

    def __init__(self, gateway: Gateway, given: Secrets | None = None) -> None:
        """`given` gets the values that it fills in."""
        self._given = given or Secrets()
        self._gateway = gateway
        self._values: dict[str, str] = {}
        self._reading = asyncio.Lock()

    async def fill(self, server: ServerConfig, options: Mapping[str, Any]) -> JSON:
        """`options` is the server's entry, or a part. Raises a `ConfigError` that begins with the key at fault."""
        if not server.references:
            return dict(options)
        for path, text in texts_in(dict(options)):
            for found in LATE_REFERENCE.finditer(text):
                if found[0] in server.references and found[0] not in self._values:
                    async with self._reading:
                        self._values[found[0]] = await self._read(found[1], found[2], path)
                    self._given.add(self._values[found[0]])

        def filled(text: str, _path: str) -> str:
            return LATE_REFERENCE.sub(lambda found: self._values.get(found[0], found[0]), text)

        return dict(map_texts(dict(options), filled, ""))

    async def has_changed(self, reference: str) -> bool:
        """Whether one that was read has another value by now, or none."""
        async with self._reading:  # one that is being read may be the old value
            if reference not in self._values or (found := LATE_REFERENCE.fullmatch(reference)) is None:
                return False
        try:
            return await self._read(found[1], found[2], "") != self._values[reference]
        except KotaError:
            return True

    async def _read(self, kind: str, name: str, path: str) -> str:
        owner = next((each for each in self._gateway.collect(REFERENCE_KINDS) if each.kind == kind), None)
        if owner is None:
            raise ConfigError(f"{path}: {missing_plugin(f'${{{kind}:…}}')}")
        try:
            value = await asyncio.to_thread(owner.get, name)
        except NotConnected:
            raise
        except KotaError as error:
            raise ConfigError(f"{path}: {error}") from None
        self._gateway.secrets.add(value, user=current_user() if f"${{{kind}:" == USER_SECRET else None)
        return value

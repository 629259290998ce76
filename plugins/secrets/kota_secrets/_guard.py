"""Keeps known secrets out of results, and out of the arguments for servers that they do not belong to."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from attrs import frozen

from kota_core import JSON, Bundle, Call, Handler, KotaError, ProtocolError, Secrets, ToolError
from kota_secrets._adoption import plain_keys
from kota_secrets._finding import servers_of
from kota_secrets._stored import forms_of
from kota_secrets._vault import Vault

_FRESH_SECONDS = 2
# Each read of the keyring is a process, so a value that may have been replaced is read again less often.
_VALUES_FRESH_SECONDS = 60
# Anything shorter is found in ordinary text.
_SHORTEST = 8
_KINDS = ("secret", "user_secret")


@frozen
class _Known:
    name: str
    forms: frozenset[str]
    owners: frozenset[str]


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Guards:
    """A client with variables of its own has secrets of its own, and so its own guard."""

    def __init__(self, bundle: Bundle, vault: Vault) -> None:
        self._new = partial(Guard, bundle, vault, _ValuesRead())
        self._of_all = self._new()

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        guard = call.connection.state(self._new) if call.connection.has_own_servers else self._of_all
        return guard.intercept(call, proceed)


class _ValuesRead:
    fresh_until = 0.0


class Guard:
    def __init__(self, bundle: Bundle, vault: Vault, values: _ValuesRead) -> None:
        self._bundle = bundle
        self._vault = vault
        self._values = values
        self._known: list[_Known] = []
        self._servers: set[str] = set()
        self._learning = asyncio.Lock()
        self._learned: tuple[dict[str, str], int] = {}, 0
        self._fresh_until = 0.0

    async def intercept(self, call: Call, proceed: Handler) -> JSON:
        await self._keep_fresh()
        if call.entry.source in self._servers:
            _map_texts(call.params, lambda text: self._refuse_foreign(text, call.entry.source))
        try:
            result = await proceed(call)
        except ProtocolError as error:
            await self._keep_fresh()
            raise ProtocolError(error.code, self._mask(error.message), _map_texts(error.data, self._mask)) from None
        await self._keep_fresh()  # the call may have started its server, and read a secret for it
        masked: JSON = _map_texts(result, self._mask)
        return masked

    def _refuse_foreign(self, text: str, server: str) -> str:
        for each in self._known:
            if server not in each.owners and any(form in text for form in each.forms):
                raise ToolError(f"Refused: the arguments hold the secret {each.name}, which is not for {server}.")
        return text

    def _mask(self, text: str) -> str:
        for form in (form for each in self._known for form in sorted(each.forms, key=len, reverse=True)):
            text = text.replace(form, "***")
        return text

    async def _keep_fresh(self) -> None:
        async with self._learning:
            vault = self._vault
            if time.monotonic() >= self._fresh_until or self._learned != (vault.handed_out, len(vault.printed)):
                try:
                    await self._bundle.run(self._learn)
                except KotaError as error:
                    raise ToolError(f"The guard for secrets lets no call pass until it knows them: {error}") from None

    def _learn(self) -> None:
        gateway, vault = self._bundle.gateway, self._vault
        is_stale = time.monotonic() >= self._values.fresh_until
        for name, place in vault.places().items():
            if place == "keyring" and vault.store is vault.table:  # left from before there was a key
                continue
            # A password manager may ask for a fingerprint, so it is asked once for each set of variables.
            is_known = vault.was_printed(name) if place == "command" else name in vault.handed_out and not is_stale
            if not is_known:
                vault.get(name)
        if is_stale:
            self._values.fresh_until = time.monotonic() + _VALUES_FRESH_SECONDS
        last, printed = dict(vault.handed_out), vault.printed.copy()
        stored, servers = sorted({*last.items(), *printed}), servers_of(gateway)
        names = {key: name for key, (name, _) in plain_keys(gateway).items()}
        for name, value in gateway.environ.items():
            (named := Secrets()).add_named({name: value})
            names |= {value: name} if named.found_in(value) and not value.startswith("/") else {}
        names |= {value: name for name, value in stored}
        entries = {server.name: json.dumps(server.options) for server in servers}
        known = []
        for value in sorted((value for value in names if len(value) >= _SHORTEST), key=len, reverse=True):
            own = [name for name, each in stored if each == value]
            marks = [json.dumps(value)[1:-1], *(f"${{{kind}:{name}}}" for name in own for kind in _KINDS)]
            owners = frozenset(server for server, entry in entries.items() if any(mark in entry for mark in marks))
            known.append(_Known(names[value], forms_of(value), owners))
        self._known, self._servers, self._learned = known, set(entries), (last, len(printed))
        self._fresh_until = time.monotonic() + _FRESH_SECONDS

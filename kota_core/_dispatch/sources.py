"""Asking a plugin's source, so that its fault costs only what it would have supplied."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence

from kota_core._api.access import Rule
from kota_core._api.call import Call
from kota_core._api.callers import Caller, Endpoint
from kota_core._api.entries import Entry
from kota_core._api.sources import Front, Source
from kota_core._base.errors import KotaError
from kota_core._base.json import JSON
from kota_core._typed.shapes import check_shape

log = logging.getLogger("kota")


class ContainedSource(Source):
    """A `KotaError` passes, since that is how a source refuses a request. Any other error is only logged."""

    def __init__(self, key: str, source: Source) -> None:
        self._key = key
        self._source = source

    def capabilities(self, *, stateless: bool) -> JSON:
        with self._contained("capabilities"):
            return {key: dict(value) for key, value in self._source.capabilities(stateless=stateless).items()}
        return {}

    def instructions(self, caller: Caller) -> str:
        with self._contained("instructions"):
            check_shape(text := self._source.instructions(caller) or "", str, "instructions")
            return text
        return ""

    def servers(self) -> Mapping[str, Sequence[str]]:
        with self._contained("servers"):
            return dict(self._source.servers())
        return {}

    def admit(self) -> None:
        with self._contained("admit"):
            self._source.admit()

    async def prepare(self, call: Call) -> None:
        with self._contained("prepare"):
            await self._source.prepare(call)

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        with self._contained("discover"):
            return list(await self._source.discover(call, timeout))
        return ()

    async def find(self, call: Call) -> Entry | None:
        with self._contained("find"):
            check_shape(entry := await self._source.find(call), Entry | None, "find")
            return entry
        return None

    def withheld(self, name: str) -> Sequence[Rule]:
        with self._contained("withheld"):
            return list(self._source.withheld(name))
        return ()

    def front(self, endpoint: Endpoint) -> Front | None:
        try:  # each call comes here, and entering a context costs more than all that it guards
            return self._source.front(endpoint)
        except Exception:
            with self._contained("front"):
                raise
        return None

    def notified(self, method: str, params: JSON) -> None:
        with self._contained("notified"):
            self._source.notified(method, params)

    @contextlib.contextmanager
    def _contained(self, method: str) -> Iterator[None]:
        try:
            yield
        except KotaError:
            raise
        except Exception:
            log.exception("The source of the plugin %s failed in %s, and was skipped", self._key, method)

"""What the context has switched off: for the whole gateway, and at the endpoints that name a preset."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from kota_core._base.errors import ProtocolError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.patterns import NamePatterns
from kota_core._model.callers import Endpoint
from kota_core._model.entries import Entry
from kota_core._runtime.forbidden import Forbidden, ForbiddenServers, Warn
from kota_core._runtime.registry import Registry
from kota_core.wire import INVALID_PARAMS


class Off:
    def __init__(self, registry: Registry, warn: Warn, place: str, lists: JSON, bundles: Iterable[str] = ()) -> None:
        self._bundles = frozenset(bundles)
        self._servers = ForbiddenServers(lists.get("disabled_servers") or (), place, registry, warn)
        tools = NamePatterns(name.strip() for name in lists.get("disabled_tools") or ())
        self._tools = Forbidden(tools, place, registry, warn, by_own_name=False)

    def __bool__(self) -> bool:
        return bool(self._bundles or self._servers or self._tools)

    def has_bundle(self, key: str) -> bool:
        return key in self._bundles

    def has_server(self, name: str) -> bool:
        return self._servers.has(name)

    def has(self, entry: Entry) -> bool:
        if self.has_bundle(entry.source) if entry.original_name is None else self.has_server(entry.source):
            return True
        return entry.kind == "tool" and self._tools.has(entry)


class _Everything(Off):
    """For a preset that has been deleted while a client uses it."""

    def has_bundle(self, key: str) -> bool:
        return True

    def has_server(self, name: str) -> bool:
        return True


class Switches:
    def __init__(
        self, registry: Registry, warn: Warn, document: JSON, bundles_off_in: Callable[[JSON], Iterable[str]]
    ) -> None:
        off = partial(Off, registry, warn)
        # The gateway's own disabled bundles are not loaded, and so need no hiding.
        self._everywhere = list(filter(None, [off("context.json", document)]))
        self._by_preset = {
            name: [*self._everywhere, off(f"context.json: presets.{name}", lists, bundles_off_in(lists))]
            for name, lists in (document.get("presets") or {}).items()
        }
        self._deleted_preset: list[Off] = [_Everything(registry, warn, "", {})]
        self._left_out = lru_cache(64)(lambda servers: off("without", {"disabled_servers": servers}))

    def at(self, endpoint: Endpoint | None) -> list[Off]:
        if endpoint is None:
            return self._everywhere
        off = self._everywhere
        if endpoint.context is not None:
            off = self._by_preset.get(endpoint.context) or self._deleted_preset
        # The endpoint itself leaves out what is spelled rightly.
        return [*off, self._left_out(endpoint.without)] if endpoint.without else off

    def check(self, endpoint: Endpoint | None) -> None:
        if endpoint and endpoint.context is not None and endpoint.context not in self._by_preset:
            hint = did_you_mean(endpoint.context, self._by_preset) or " Make it with `kota context save`."
            raise ProtocolError(INVALID_PARAMS, f"There is no preset named {endpoint.context[:80]}.{hint}")

"""What the context has switched off: for the whole gateway, and at the endpoints that name a preset."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial

from kota_core._api.access import Rule
from kota_core._api.callers import Endpoint
from kota_core._api.entries import Entry
from kota_core._api.hookspecs import PRESETS
from kota_core._base.errors import ProtocolError, did_you_mean
from kota_core._base.json import JSON, decode_json, encode_json
from kota_core._base.patterns import NamePatterns
from kota_core._dispatch.forbidden import ForbiddenNames, ForbiddenServers, Warn
from kota_core._dispatch.registry import Registry
from kota_core.wire import INVALID_PARAMS


class Off:
    """The three lists of one place."""

    def __init__(self, registry: Registry, warn: Warn, place: str, lists: JSON, bundles: Iterable[str] = ()) -> None:
        self._bundles = frozenset(bundles)
        self._servers = ForbiddenServers(lists.get("disabled_servers") or (), place, registry, warn)
        globs = NamePatterns(name.strip() for name in lists.get("disabled_tools") or ())
        tools = ForbiddenNames(globs, place, registry, warn, by_own_name=False)
        tests: dict[str, tuple[object, Callable[[Entry], bool]]] = {
            "disabled_bundles": (
                self._bundles,
                lambda each: each.original_name is None and self.has_bundle(each.source),
            ),
            "disabled_servers": (
                self._servers,
                lambda each: each.original_name is not None and self.has_server(each.source),
            ),
            "disabled_tools": (tools, lambda each: each.kind == "tool" and tools.has(each)),
        }
        self.rules = [_switch(place, key, is_off) for key, (names, is_off) in tests.items() if names]

    def has_bundle(self, key: str) -> bool:
        return key in self._bundles

    def has_server(self, name: str) -> bool:
        return self._servers.has(name)


class _Everything(Off):
    """For a preset that has been deleted while a client uses it."""

    def __init__(self) -> None:
        self.rules = [_switch("context.json", "presets", lambda _: True)]

    def has_bundle(self, key: str) -> bool:
        return True

    def has_server(self, name: str) -> bool:
        return True


def _switch(place: str, key: str, is_off: Callable[[Entry], bool]) -> Rule:
    def select(entries: Mapping[str, Entry], _: object) -> list[str]:
        return [name for name, entry in entries.items() if is_off(entry)]

    return Rule(place, key, "off", select, says="switched off")


class Switches:
    def __init__(
        self, registry: Registry, warn: Warn, document: JSON, bundles_off_in: Callable[[JSON], Iterable[str]]
    ) -> None:
        off = partial(Off, registry, warn)
        # The gateway's own disabled bundles are not loaded, and so need no hiding.
        self._everywhere = [each for each in [off("context.json", document)] if each.rules]
        self._by_preset = {
            name: [*self._everywhere, off(f"context.json: presets.{name}", lists, bundles_off_in(lists))]
            for name, lists in (document.get("presets") or {}).items()
        }
        self._registry = registry

        @lru_cache(64)
        def given(name: str, encoded: bytes) -> Off:
            return off(f"presets.{name}", lists := decode_json(encoded), bundles_off_in(lists))

        self._given = given
        self._deleted_preset: list[Off] = [_Everything()]
        self._left_out = lru_cache(64)(lambda servers: off("without", {"disabled_servers": servers}))

    def at(self, endpoint: Endpoint | None) -> list[Off]:
        if endpoint is None:
            return self._everywhere
        off = self._everywhere
        if endpoint.context is not None:
            off = self._preset(endpoint.context) or self._deleted_preset
        # The endpoint itself leaves out what is spelled rightly.
        return [*off, self._left_out(endpoint.without)] if endpoint.without else off

    def check(self, endpoint: Endpoint | None) -> None:
        if endpoint and endpoint.context is not None and not self._preset(endpoint.context):
            raise no_such_preset(endpoint.context, self._by_preset)

    def _preset(self, name: str) -> list[Off] | None:
        offered = (presets() for presets in self._registry.collect(PRESETS))
        given = [self._given(name, encode_json(each[name])) for each in offered if name in each]
        return [*self._by_preset.get(name, self._everywhere), *given] if given else self._by_preset.get(name)


def no_such_preset(name: str, presets: Iterable[str]) -> ProtocolError:
    hint = did_you_mean(name, presets) or " Make it with `kota context save`."
    return ProtocolError(INVALID_PARAMS, f"There is no preset named {name[:80]}.{hint}")

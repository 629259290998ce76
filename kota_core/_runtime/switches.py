"""What the context has switched off: for the whole gateway, and at the endpoints that name a preset."""

from collections.abc import Callable, Iterable

from kota_core._base.errors import ProtocolError, did_you_mean
from kota_core._base.json import JSON
from kota_core._base.patterns import NamePatterns
from kota_core._model.callers import Endpoint
from kota_core._model.entries import Entry
from kota_core.wire import INVALID_PARAMS


class Off:
    def __init__(self, lists: JSON, bundles: Iterable[str] = ()) -> None:
        self._bundles = frozenset(bundles)
        self._servers = frozenset(name.strip() for name in lists.get("disabled_servers") or ())
        self._tools = NamePatterns(name.strip() for name in lists.get("disabled_tools") or ())

    def __bool__(self) -> bool:
        return bool(self._bundles or self._servers or self._tools)

    def has_bundle(self, key: str) -> bool:
        return key in self._bundles

    def has_server(self, name: str) -> bool:
        return name in self._servers or name.partition("/")[0] in self._servers

    def has(self, entry: Entry) -> bool:
        if self.has_bundle(entry.source) if entry.original_name is None else self.has_server(entry.source):
            return True
        return entry.kind == "tool" and self._tools.matches((entry.name, *entry.aliases))


class _Everything(Off):
    """For a preset that has been deleted while a client uses it."""

    def __bool__(self) -> bool:
        return True

    def has_bundle(self, key: str) -> bool:
        return True

    def has_server(self, name: str) -> bool:
        return True


class Switches:
    def __init__(self, document: JSON, bundles_off_in: Callable[[JSON], Iterable[str]]) -> None:
        # The gateway's own disabled bundles are not loaded, and so need no hiding.
        self._everywhere = [off] if (off := Off(document)) else []
        presets = (document.get("presets") or {}).items()
        self._by_preset = {name: [*self._everywhere, Off(lists, bundles_off_in(lists))] for name, lists in presets}

    def at(self, endpoint: Endpoint | None) -> list[Off]:
        if endpoint is None or endpoint.context is None:
            return self._everywhere
        return self._by_preset.get(endpoint.context) or [_Everything({})]

    def check(self, endpoint: Endpoint | None) -> None:
        if endpoint and endpoint.context is not None and endpoint.context not in self._by_preset:
            hint = did_you_mean(endpoint.context, self._by_preset) or " Make it with `kota context save`."
            raise ProtocolError(INVALID_PARAMS, f"There is no preset named {endpoint.context[:80]}.{hint}")

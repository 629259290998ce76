"""Lists of names that forbid. A name that matches nothing holds for what it nearly spells."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from weakref import WeakKeyDictionary

from kota_core._api.entries import Entry
from kota_core._api.hookspecs import ROUTES
from kota_core._base.patterns import NamePatterns
from kota_core._base.slips import is_slip, resembles, strays
from kota_core._dispatch.catalog import Catalog
from kota_core._dispatch.registry import Registry

Warn = Callable[[str], None]
_MOST_STRAYS = 200


def taken_to_mean(place: str, typed: str, name: str) -> str:
    return f"{place}: {typed} matches nothing, so it holds for {name}, which it nearly spells. Correct or remove it."


class ForbiddenNames:
    """Implements `Forbidden`."""

    def __init__(self, globs: NamePatterns, place: str, registry: Registry, warn: Warn, *, by_own_name: bool) -> None:
        self._globs = globs
        self._place = place
        self._registry = registry
        self._warn = warn
        self._by_own_name = by_own_name
        self._strays: WeakKeyDictionary[Catalog, tuple[tuple[str, str], ...]] = WeakKeyDictionary()
        self._slips: WeakKeyDictionary[Entry, tuple[object, str | None]] = WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._globs.named)

    def has(self, entry: Entry) -> bool:
        if not self._globs:
            return False
        return self._globs.matches(self._names(entry)) or self.slip_for(entry) is not None

    def slip_for(self, entry: Entry) -> str | None:
        if not (unmatched := self._unmatched()):
            return None
        if (known := self._slips.get(entry)) is None or known[0] != unmatched:
            found = _meaning(unmatched, entry)
            found = None if found and self._globs.excepts(entry.names) else found
            self._slips[entry] = known = unmatched, found
            if found and entry.kind != "resource" and not entry.private:  # such a name may be a user's own text
                self._warn(taken_to_mean(self._place, found, entry.name))
        return known[1]

    def _names(self, entry: Entry) -> tuple[str, ...]:
        return entry.names if self._by_own_name else entry.full_names

    def _unmatched(self) -> tuple[tuple[str, str], ...]:
        """Each with the server's prefix that it begins with, if any. That server may not be loaded here."""
        if (found := self._strays.get(catalog := self._registry.catalog)) is None:
            entries = (entry for named in catalog.entries.values() for entry in named.values())
            known = {name for entry in entries for name in self._names(entry)}
            known |= {route.entry.name for route in self._registry.collect(ROUTES)}
            prefixes = [prefix for own in self._registry.servers.values() for prefix in own]
            self._strays[catalog] = found = tuple(
                (glob, max(filter(glob.startswith, prefixes), key=len, default=""))
                for typed in strays(self._globs.named, known)
                for glob in map(str.strip, typed.split(","))
            )
            for glob, prefix in (each for each in found if each[1] and "*" not in each[0]):
                own = [each for named in catalog.entries.values() for each in named.values() if prefix in each.prefixes]
                if own and not any(_meaning([(glob, prefix)], entry) for entry in own):
                    self._warn(f"{self._place}: {own[0].source} offers nothing named {glob}. Correct or remove it.")
        return found


def _meaning(unmatched: Iterable[tuple[str, str]], entry: Entry) -> str | None:
    all_names = "".join((*entry.names, entry.source))
    for glob, prefix in unmatched:
        if (not prefix or prefix in entry.prefixes) and resembles(glob, all_names):
            sources = () if prefix or "*" in glob else _spellings(entry.source)
            if any(is_slip(glob, name) for name in (*entry.names, *sources)):
                return glob
    return None


def _spellings(server: str) -> tuple[str, ...]:
    return server, *server.split("/", 1)


class ForbiddenServers:
    """By a server's full name, or its toolbox's."""

    def __init__(self, names: Iterable[str], place: str, registry: Registry, warn: Warn) -> None:
        self._names = frozenset(name.strip() for name in names)
        self._place = place
        self._registry = registry
        self._warn = warn
        self._known: object = None

    def __bool__(self) -> bool:
        return bool(self._names)

    def has(self, server: str) -> bool:
        if server in self._names or server.partition("/")[0] in self._names:
            return True
        if self._known is not (known := self._registry.servers):
            self._known, self._is_meant = known, lru_cache(None)(self._nearly_has)
        return self._is_meant(server)

    def _nearly_has(self, server: str) -> bool:
        known = {name for each in self._registry.servers for name in (each, each.partition("/")[0])}
        for typed in sorted(self._names - known)[:_MOST_STRAYS]:
            if typed in _spellings(server):
                return True
            is_anothers = any(typed in _spellings(each) for each in known)
            if not is_anothers and any(is_slip(typed, name) for name in _spellings(server)):
                self._warn(taken_to_mean(self._place, typed, server))
                return True
        return False

"""A resident's `os.environ`, which is that of the client that the running code works for.

Plugins and their libraries read variables where a process of one client had them. What one reads as it loads cannot
follow the client. So that is noted, and a stub with another value gets another resident.
"""

import os
from collections.abc import Iterator, Mapping, MutableMapping

from kota_core import NamePatterns, current_connection

# These describe a terminal or a desktop. Libraries read them as they load, and no plugin is configured by them.
_AMBIENT = NamePatterns(
    """
    _ SHLVL PATH PATHEXT PWD OLDPWD SHELL COMSPEC USER LOGNAME USERNAME TMPDIR TEMP TMP LANG LANGUAGE LC_* TERM*
    COLUMNS LINES *COLOR* LOG_LEVEL PORT DISPLAY WAYLAND_DISPLAY XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
    """.split()  # noqa: SIM905
)


class _Environ(MutableMapping[str, str]):
    def __len__(self) -> int:
        return sum(1 for _ in self)

    def copy(self) -> dict[str, str]:
        return dict(self)

    def __or__(self, other: Mapping[str, str]) -> dict[str, str]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, str]) -> dict[str, str]:
        return {**other, **self}


class Variables(_Environ):
    """As the core gets them. It goes through them all only to find secrets and slips, so that counts as no read."""

    def __init__(self, starters: Mapping[str, str]) -> None:
        self._process = os.environ
        self.own = dict(os.environ)
        """Those that this process was started with."""
        self._starters: Mapping[str, str] | None = starters
        self._read_at_start: dict[str, str | None] = {}
        self._were_all_read = False
        self._ambient = _ambient(starters)
        self._set: dict[str, str] = {}
        """By code that worked for no session."""

    def forget_starter(self) -> None:
        self._starters = None

    def note_reading_all(self) -> None:
        if self._starters is not None:
            self._were_all_read = True
            self._read_at_start |= {name: value for name, value in self._starters.items() if self._is_free(name)}

    def differing(self, environ: Mapping[str, str]) -> list[str]:
        """The names that were read at the start, and that have other values here."""
        names = {*self._read_at_start, *(filter(self._is_free, environ) if self._were_all_read else ())}
        return [name for name in names if environ.get(name) != self._read_at_start.get(name)]

    def lend_ambient(self, environ: Mapping[str, str]) -> None:
        """Work that is for no session needs a PATH and a keyring too. It gets those of the newest."""
        self._ambient = _ambient(environ)
        os.putenv("PATH", environ.get("PATH", os.defpath))  # for a plugin's child that is given no variables

    def __getitem__(self, name: str) -> str:
        name = _as_stored(name)
        if (own := self._clients()) is not None:
            return own[name]
        if name in self._set:
            return self._set[name]
        if type(name) is not str:
            raise KeyError(name)
        if name in self._ambient:
            return self._ambient[name]
        if self._starters is not None and self._is_free(name):
            self._read_at_start[name] = self._starters.get(name)
        return self._process[name] if (value := self._read_at_start.get(name)) is None else value

    def __iter__(self) -> Iterator[str]:
        if (names := self._clients()) is None:
            read = {name: value for name, value in self._read_at_start.items() if value is not None}
            names = {**self._process, **self._ambient, **read, **self._set}
        return iter(list(names))

    def __setitem__(self, name: str, value: str) -> None:
        if (own := self._clients()) is not None:
            own[_as_stored(name)] = value
        else:
            self._process[name] = self._set[_as_stored(name)] = value

    def __delitem__(self, name: str) -> None:
        if (own := self._clients()) is not None:
            del own[_as_stored(name)]
        else:
            self._process.pop(name, None)
            self._set.pop(_as_stored(name), None)

    def _is_free(self, name: str) -> bool:
        return name not in self.own and not name.startswith("KOTA_") and not _AMBIENT.matches([name])

    def _clients(self) -> dict[str, str] | None:
        if (connection := current_connection()) is None or connection.origin.environ is None:
            return None
        if (own := connection.state(_Copy)).values is None:
            own.values = {**connection.origin.environ, **self._set}
        return own.values


class PluginsVariables(_Environ):
    """The same, as plugins get them. One that goes through them as it loads, as pydantic's settings do, reads all."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def __getitem__(self, name: str) -> str:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        self._variables.note_reading_all()
        return iter(self._variables)

    def __setitem__(self, name: str, value: str) -> None:
        self._variables[name] = value

    def __delitem__(self, name: str) -> None:
        del self._variables[name]

    def clear(self) -> None:
        for name in self:  # the inherited one would wait for those to go that only a session can lose
            del self[name]


class _Copy:
    """A connection's state: its variables, which the code that works for it may change."""

    values: dict[str, str] | None = None


def _as_stored(name: str) -> str:
    return name.upper() if os.name == "nt" else name


def _ambient(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _AMBIENT.matches([name])}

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
    PATH PATHEXT PWD OLDPWD SHELL COMSPEC USER LOGNAME USERNAME TMPDIR TEMP TMP LANG LANGUAGE LC_* TERM* COLUMNS LINES
    *COLOR* LOG_LEVEL PORT DISPLAY WAYLAND_DISPLAY XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
    """.split()  # noqa: SIM905
)


class Variables(MutableMapping[str, str]):
    def __init__(self, starters: Mapping[str, str]) -> None:
        self._process = os.environ
        self.own = dict(os.environ)
        """Those that this process was started with."""
        self._starters: Mapping[str, str] | None = starters
        self._read_at_start: dict[str, str | None] = {}
        self._ambient = _ambient(starters)
        self._set: dict[str, str] = {}

    def forget_starter(self) -> None:
        self._starters = None

    def differing(self, environ: Mapping[str, str]) -> list[str]:
        """The names that were read at the start, and that have other values here."""
        return [name for name, value in self._read_at_start.items() if environ.get(name) != value]

    def lend_ambient(self, environ: Mapping[str, str]) -> None:
        """Work that is for no session needs a PATH and a keyring too. It gets those of the newest."""
        self._ambient = _ambient(environ)
        os.putenv("PATH", environ.get("PATH", os.defpath))  # for a plugin's child that is given no variables

    def __getitem__(self, name: str) -> str:
        name = name.upper() if os.name == "nt" else name
        if name in self._set:
            return self._set[name]
        if (own := _clients()) is not None:
            return own[name]
        if type(name) is not str:
            raise KeyError(name)
        if name in self._ambient:
            return self._ambient[name]
        is_free = name not in self._process and not name.startswith("KOTA_") and not _AMBIENT.matches([name])
        if self._starters is not None and is_free:
            self._read_at_start[name] = self._starters.get(name)
        return self._process[name] if (value := self._read_at_start.get(name)) is None else value

    def __iter__(self) -> Iterator[str]:
        if (names := _clients()) is None:
            read = {name: value for name, value in self._read_at_start.items() if value is not None}
            names = {**self._process, **self._ambient, **read}
        return iter({**names, **self._set})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, name: str, value: str) -> None:
        self._process[name] = self._set[name.upper() if os.name == "nt" else name] = value

    def __delitem__(self, name: str) -> None:
        self._process.pop(name, None)
        self._set.pop(name, None)

    def copy(self) -> dict[str, str]:
        return dict(self)

    def __or__(self, other: Mapping[str, str]) -> dict[str, str]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, str]) -> dict[str, str]:
        return {**other, **self}


def _clients() -> Mapping[str, str] | None:
    connection = current_connection()
    return connection.origin.environ if connection else None


def _ambient(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _AMBIENT.matches([name])}

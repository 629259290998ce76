"""`under(path, folder)`. Servers read a path in several ways, and all of them must give the same answer."""

import os
import re
import stat
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from kota_rules._errors import Unclear

_LONGEST, _MOST_LINKS = 4096, 40
_ODD = re.compile(r"""^[\s"']|[\s"']$|[%$\\]|^file:""", re.IGNORECASE)
# One that can be read in only one way.
_PLAIN = re.compile("(?!)" if sys.platform == "win32" else r"(?=.{,4096}$)(?:/(?!\.\.?(?:/|$))[\w.@+-]+)+")
# They lead to another place for each process that looks.
_PER_PROCESS = re.compile(r"/+(?:proc|dev/fd)(?:/|$)")
_SEVERAL = "under() was given a path that could mean several places. Use a plain absolute one"
_IGNORES_CASE = sys.platform in ("darwin", "win32")

_Identity = tuple[int, int] | None


class Place(NamedTuple):
    """Where a server stands."""

    folders: Sequence[str]
    """Those from which it may start a relative path. Empty if that is not known."""
    home: str | None = None
    """Its `HOME`, if it has one of its own."""


class Paths:
    """For one call, so that twenty rules about one path look at the disk once."""

    def __init__(self, find_place: Callable[[], Place]) -> None:
        self._find_place = find_place
        self._meanings: dict[str, list[_Location]] = {}

    @cached_property
    def _place(self) -> Place:
        return self._find_place()

    def under(self, path: str, folder: str) -> bool:
        if not folder:
            raise Unclear("under() was given an empty folder")
        if (meanings := self._meanings.get(path)) is None:
            readings = (path,) if _PLAIN.fullmatch(path) else set(self._readings(path))
            meanings = self._meanings[path] = list(map(_Location, readings))
        if folder[0] != "/" or sys.platform == "win32":
            folder = self._absolute(self._with_home(folder))[0]
        try:
            identity = _identity(os.stat(folder))
        except OSError:
            identity = None
        answer = meanings[0].is_in(folder, identity)
        if len(meanings) > 1 and any(each.is_in(folder, identity) != answer for each in meanings):
            raise Unclear(_SEVERAL)
        return answer

    def _readings(self, path: str) -> Iterator[str]:
        if len(path) > _LONGEST:
            raise Unclear("under() was given a path that is too long")
        for spelling in _spellings(path):
            expanded = self._with_home(spelling)
            # A server that knows no ~ takes it for a folder's name, which .. then leaves.
            for each in {expanded, spelling} if ".." in spelling else (expanded,):
                for absolute in self._absolute(each):
                    yield absolute  # the system follows a link before the .. behind it
                    yield os.path.normpath(absolute)  # and Node does not

    def _with_home(self, path: str) -> str:
        if path.partition("/")[0] == "~" and self._place.home:
            return self._place.home + path[1:]
        return os.path.expanduser(path) if path[:1] == "~" else path

    def _absolute(self, path: str) -> list[str]:
        if os.path.isabs(path) and (sys.platform != "win32" or os.path.splitdrive(path)[0]):
            return [path]
        if not (folders := self._place.folders):
            raise Unclear("under() was given a relative path, and the server's folder is not known")
        return [os.path.join(each, path) for each in folders]


def _spellings(path: str) -> set[str]:
    if not _ODD.search(path):
        return {path}
    found = {path, path.strip(), path.strip().strip("\"'")}
    found |= {re.sub(r"(?i)^file:(?://[^/]*)?", "", each) for each in found}
    found |= {os.path.expandvars(each) for each in found}
    found |= {unquote(each) for each in found}
    found |= {each.replace("\\", "/") for each in found}
    if any("\0" in each or re.match(r"\$[{\w]", each) for each in found):
        raise Unclear("under() was given a path with a variable or a NUL. Use a plain absolute one")
    return found


def _identity(status: os.stat_result) -> _Identity:
    return (status.st_dev, status.st_ino) if status.st_ino else None


class _Location:
    def __init__(self, path: str) -> None:
        above = _folders_above(path) if _PLAIN.fullmatch(path) else None
        self._real = path if above else os.path.realpath(path)
        if sys.platform != "win32" and (self._real != path or _PER_PROCESS.match(path)):
            _refuse_per_process(path, [_MOST_LINKS])
        if not (above := above or _folders_above(self._real)):
            raise Unclear(_SEVERAL)
        self._above = above

    def is_in(self, folder: str, identity: _Identity) -> bool:
        if identity:  # which holds under any letter case, and through a bind mount
            return identity in self._above
        own, other = (_folded(each).rstrip(os.sep) + os.sep for each in (self._real, os.path.realpath(folder)))
        return own.startswith(other)


def _folders_above(path: str) -> set[_Identity] | None:
    """With the path itself, as far as they exist. None if one is a link."""
    found, is_top = set(), False
    while not is_top:
        try:
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                return None
            found.add(_identity(status))
        except (FileNotFoundError, NotADirectoryError):
            if _has_twin(path):
                raise Unclear(_SEVERAL) from None
        except OSError:
            raise Unclear("under() was given a path that cannot be looked at") from None
        above = os.path.dirname(path) if sys.platform == "win32" else path.rpartition("/")[0] or "/"
        path, is_top = above, above == path
    return found


def _has_twin(path: str) -> bool:
    """Some servers take é for e with an accent after it, where the file system does not."""
    forms = () if path.isascii() else (unicodedata.normalize(form, path) for form in ("NFC", "NFD"))
    return any(map(os.path.lexists, forms))


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path.casefold() if _IGNORES_CASE else path)


def _refuse_per_process(path: str, links_left: list[int]) -> None:
    passed = "/"
    for part in path.split("/"):
        step = os.path.normpath(os.path.join(passed, part))
        if _PER_PROCESS.match(step) or links_left[0] < 0:
            raise Unclear("under() was given a path through /proc, or through a loop of links")
        if os.path.islink(step):
            links_left[0] -= 1
            _refuse_per_process(os.path.join(passed, os.readlink(step)), links_left)
            step = os.path.realpath(step)
        passed = step

"""`under(path, folder)`. Servers read a path in several ways, and all of them must give the same answer."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from kota_rules._errors import Unclear

_LONGEST, _MOST_LINKS = 4096, 40
_ODD = re.compile(r"""^[\s"']|[\s"']$|[%$\\]|^file:""", re.IGNORECASE)
# They lead to another place for each process that looks.
_PER_PROCESS = re.compile(r"/+(?:proc|dev/fd)(?:/|$)")
_SEVERAL = "under() was given a path that could mean several places. Use a plain absolute one"
_IGNORES_CASE = sys.platform in ("darwin", "win32")


class Place(NamedTuple):
    """Where a server stands."""

    folders: Sequence[str]
    """Those from which it may start a relative path. Empty if that is not known."""
    home: str | None = None
    """Its `HOME`, if it has one of its own."""


class Paths:
    """For one call, so that twenty rules about one path look at the disk once."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._meanings: dict[str, list[_Location]] = {}

    def under(self, path: str, folder: str) -> bool:
        if not folder:
            raise Unclear("under() was given an empty folder")
        if path not in self._meanings:
            self._meanings[path] = [_Location(each) for each in set(self._readings(path))]
        folder = self._absolute(self._with_home(folder), self._place.folders[:1])[0]
        try:
            identity = _identity(folder)
        except OSError:
            identity = None
        answers = {each.is_in(folder, identity) for each in self._meanings[path]}
        if len(answers) > 1:
            raise Unclear(_SEVERAL)
        return answers.pop()

    def _readings(self, path: str) -> Iterator[str]:
        if len(path) > _LONGEST:
            raise Unclear("under() was given a path that is too long")
        for spelling in _spellings(path):
            expanded = self._with_home(spelling)
            # A server that knows no ~ takes it for a folder's name, which .. then leaves.
            for each in {expanded, spelling} if ".." in spelling else (expanded,):
                for absolute in self._absolute(each, self._place.folders):
                    yield absolute  # the system follows a link before the .. behind it
                    yield os.path.normpath(absolute)  # and Node does not

    def _with_home(self, path: str) -> str:
        if self._place.home and path.partition("/")[0] == "~":
            return self._place.home + path[1:]
        return os.path.expanduser(path) if path[:1] == "~" else path

    @staticmethod
    def _absolute(path: str, folders: Sequence[str]) -> list[str]:
        if os.path.isabs(path) and (sys.platform != "win32" or os.path.splitdrive(path)[0]):
            return [path]
        if not folders:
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


def _identity(path: str) -> tuple[int, int] | None:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else None


class _Location:
    def __init__(self, path: str) -> None:
        self._real = os.path.realpath(path)
        if sys.platform != "win32" and (self._real != path or _PER_PROCESS.match(path)):
            _refuse_per_process(path, [_MOST_LINKS])

    def is_in(self, folder: str, identity: tuple[int, int] | None) -> bool:
        if identity:  # which holds under any letter case, and through a bind mount
            return identity in self._folders_above
        own, other = (_folded(each).rstrip(os.sep) + os.sep for each in (self._real, os.path.realpath(folder)))
        return own.startswith(other)

    @cached_property
    def _folders_above(self) -> set[tuple[int, int] | None]:
        found, path, below = set(), self._real, ""
        while path != below:
            try:
                found.add(_identity(path))
            except (FileNotFoundError, NotADirectoryError):
                if _has_twin(path):
                    raise Unclear(_SEVERAL) from None
            except OSError:
                raise Unclear("under() was given a path that cannot be looked at") from None
            path, below = os.path.dirname(path), path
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

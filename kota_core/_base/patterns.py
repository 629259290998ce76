"""Globs over names."""

import fnmatch
import re
from collections.abc import Iterable


class _Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        self._exact = frozenset(globs)
        wild = [fnmatch.translate(glob) for glob in self._exact if re.search(r"[*?\[]", glob)]
        self._wild = re.compile("|".join(wild)) if wild else None

    def match(self, name: str) -> bool:
        return name in self._exact or (self._wild is not None and self._wild.match(name) is not None)


class NamePatterns:
    """Case-sensitive globs (`*`, `?`, `[abc]`). A name also matches itself, whatever characters it has.

    `!glob` makes an exception, wherever it stands. With `or_all`, exceptions alone are exceptions from every name.
    """

    def __init__(self, globs: Iterable[str], *, or_all: bool = False) -> None:
        globs = list(globs)
        self.excepted = tuple(glob[1:] for glob in globs if glob.startswith("!"))
        """The globs that had a `!`, without it."""
        self.named = tuple(glob for glob in globs if not glob.startswith("!")) or ("*",) * (or_all and bool(globs))
        """The others."""
        self._named, self._excepted = _Globs(self.named).match, _Globs(self.excepted).match

    def __bool__(self) -> bool:
        return bool(self.named)

    def matches(self, names: Iterable[str]) -> bool:
        """Whether a glob matches any of one thing's names, such as `entry.names`, and no exception does."""
        if not self.excepted:
            return any(map(self._named, names))
        names = tuple(names)
        return any(map(self._named, names)) and not self.excepts(names)

    def excepts(self, names: Iterable[str]) -> bool:
        """Whether an exception matches any of these names."""
        return any(map(self._excepted, names))

"""Globs over names."""

import fnmatch
import re
from collections.abc import Iterable


class NamePatterns:
    """Case-sensitive globs (`*`, `?`, `[abc]`). A name also matches itself, whatever characters it has."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._exact = frozenset(globs)
        wild = [fnmatch.translate(glob) for glob in self._exact if re.search(r"[*?\[]", glob)]
        self._wild = re.compile("|".join(wild)) if wild else None

    def __bool__(self) -> bool:
        return bool(self._exact)

    def matches(self, names: Iterable[str]) -> bool:
        """Whether any glob matches any of these names, such as `entry.names`."""
        return any(name in self._exact or (self._wild and self._wild.match(name)) for name in names)

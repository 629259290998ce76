"""Telling what a mistyped name was meant to be. A rule that forbids holds for that, so that a slip opens nothing."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from unicodedata import normalize

from kota_core._base.patterns import NamePatterns

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_SEPARATORS = re.compile(r"(?:[^\w*?]|_)+")
_ESCAPED = re.compile(r"\[(.)\]")
# Among shorter words, nearly each is one slip from another.
_SHORTEST_WORD = 3
_LONGEST_NAME = 300
# People forbid these as a precaution, also where no tool has them. `*kill*` is then no slip for `browser_fill`.
_VERBS = frozenset(
    """add ban buy call cancel charge clear click close commit create delete deploy destroy drop edit erase eval exec
    execute force kick kill lock mail merge move patch pay post publish purge push put remove reply reset revoke run
    save sell send set share shell sign start stop trade transfer update upload wipe write""".split()  # noqa: SIM905
)


def strays(globs: Iterable[str], known: Collection[str]) -> list[str]:
    """Those of these names or globs that match nothing."""
    return [glob for glob in globs if glob not in known and not NamePatterns([glob]).matches(known)]


def is_slip(typed: str, name: str) -> bool:
    """Whether a name or glob would match but for its case, its separators, and one slip of the finger in each word."""
    if max(len(typed), len(name)) > _LONGEST_NAME:
        return False
    if "," in typed:  # a list, written as one name
        return any(is_slip(each, name) for each in typed.split(","))
    if not resembles(typed, name):
        return False
    meant, words = _meant(typed), _words(name)
    if _is_near("".join(meant), "".join(words)):
        return True
    return bool(meant) and _fits("_".join(meant), words)


def resembles(typed: str, names: str) -> bool:
    """A quick test, which each slip passes: one slip leaves the first or the second half of a word whole."""
    letters = _letters(names)
    for first, second in _halves(typed):  # noqa: SIM110  this runs for every tool
        if first not in letters and second not in letters:
            return False
    return True


@lru_cache(16)
def _letters(names: str) -> str:
    return _SEPARATORS.sub("", names.casefold())


@lru_cache(1024)
def _halves(typed: str) -> list[tuple[str, str]]:
    words = re.findall(r"[^_*?]+", "_".join(_meant(typed)))
    return [(each, each) if each in _VERBS else (each[: len(each) // 2], each[len(each) // 2 + 1 :]) for each in words]


def _meant(typed: str) -> tuple[str, ...]:
    plain = normalize("NFKC", typed)  # East Asian keyboards type letters in full width
    return _words(_ESCAPED.sub(r"\1", plain).removeprefix("mcp__"))


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(filter(None, _SEPARATORS.split(_CAMEL_CASE.sub("_", name.strip()).casefold())))


def _fits(glob: str, words: tuple[str, ...]) -> bool:
    """Each word of the glob gives way to the name's own spelling of it."""

    def mended(found: re.Match[str]) -> str:
        return found[0] if found[0] in words else next((each for each in words if _is_near(found[0], each)), found[0])

    return _glob(re.sub(r"[^_*?]+", mended, glob)).matches(["_".join(words)])


@lru_cache(1024)
def _glob(text: str) -> NamePatterns:
    return NamePatterns([text])


def _is_near(typed: str, word: str) -> bool:
    """The same, or with one letter added, left out, changed, or swapped with the next."""
    if typed == word:
        return True
    if abs(len(typed) - len(word)) > 1 or min(len(typed), len(word)) < _SHORTEST_WORD or "*" in typed:
        return False
    start = next((at for at, pair in enumerate(zip(typed, word, strict=False)) if pair[0] != pair[1]), None)
    start = min(len(typed), len(word)) if start is None else start
    one, other = typed[start:], word[start:]
    # These tell names apart on purpose: db1 and db2, get and set, auth and oauth.
    if one[:1].isdigit() or other[:1].isdigit() or {one[:3], other[:3]} == {"get", "set"} or typed[1:] == word:
        return typed[:1] == word[:1] and typed[1:] == word  # but for a doubled first letter
    return one[1:] in (other, other[1:]) or one == other[1:] or one[1::-1] + one[2:] == other

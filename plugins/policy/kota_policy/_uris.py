"""Matching globs against what a URI means. A server parses it, and finds one resource under many spellings."""

import glob
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from kota_core import Entry, NamePatterns

# Parsers drop these, or take them for a slash, or step out of a folder with them; and not all in the same way.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\]|\.\.|[/:]\.\s*(?:[/?#;]|$)|^\s|\s$")
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
_MOST_DECODINGS = 3


class UriScope:
    def __init__(self, allowed: list[str], excluded: list[str]) -> None:
        self._unlimited = NamePatterns(allowed).matches([""]) and not excluded
        # In a glob, `?` may be a wildcard or the start of a query.
        self._allowed = _patterns([*allowed, *(_without_query(each) for each in allowed)])
        self._excluded = _patterns(excluded)

    def holds_for(self, entry: Entry) -> bool:
        """For an entry whose spelling the globs admit: whether they admit what a server may take it for."""
        if self._unlimited:
            return True
        own = entry.original_name or entry.name
        qualifier = entry.name.removesuffix(own)  # what tells this server's URI from another's that is the same
        if any(_UNSAFE.search(_decoded(name)) or _ESCAPES.search(_decoded(name)) for name in (entry.name, own)):
            return False
        if not self._allowed.matches([_canonical(_without_query(entry.name))]):
            return False
        if not self._excluded:
            return True
        meanings = _meanings(own)
        return not self._excluded.matches(meanings | {_canonical(qualifier + each) for each in meanings})


def _patterns(globs: Iterable[str]) -> NamePatterns:
    unescaped = (_ESCAPES.sub(lambda found: glob.escape(_decoded(found[0])), each) for each in globs)
    return NamePatterns(map(_canonical, unescaped))


def _decoded(text: str) -> str:
    for _ in range(_MOST_DECODINGS):
        text = unicodedata.normalize("NFKC", unquote(text))
    return text


def _canonical(uri: str) -> str:
    """Decoded, in one letter case, with no user, with single slashes, and with no `localhost` in a file's URI."""
    text = re.sub(r"^([^:/]+://)[^/?#]*@", r"\1", uri)
    text = re.sub(r"^file://localhost/", "file:/", _decoded(text).casefold())
    return re.sub(r"/+", "/", re.sub(r"^([^:/]+):", r"\1:/", text))


def _without_query(uri: str) -> str:
    return re.split(r"(?<!\{)[?#]", uri, maxsplit=1)[0]  # `{?name}` is a part of a template


def _meanings(uri: str) -> set[str]:
    """The canonical forms of all that a server may make of it."""
    forms = {uri, _decoded(uri), *_as_browsers_read(uri)}
    forms |= {re.split(cut, each, maxsplit=1)[0] for each in forms for cut in ("#", "[?#]", "[?#;]")}
    forms |= {re.sub(r"^([^:/]+://[^/?#]*?)\.?(:\d*)?(?=[/?#]|$)", r"\1", each) for each in forms}  # with no port
    forms |= {re.sub(r"(?i)^file://[^/]*", "file://", each) for each in forms}  # many look only at a file's path
    canonical = {_canonical(each).rstrip("/") for each in forms}
    return canonical | {f"{each}/" for each in canonical}


def _as_browsers_read(uri: str) -> list[str]:
    """By the WHATWG standard, which JavaScript's `URL` and pydantic follow."""
    from pydantic_core import Url

    try:
        parsed = Url(uri)
    except ValueError:
        return []
    return [str(parsed), parsed.unicode_string()]

"""Finding keywords in a query: whole words and phrases, in any case, singular or plural."""

import re
import unicodedata
from collections.abc import Iterable

# Scripts that mark no word boundaries, or join particles to the word: kana, Han, Hangul and Thai.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_SPACED_LETTER = f"[^\\W_{_UNSPACED}]"
_SEPARATOR = r"[\s_-]+"
_REGULAR = (("", "s"), *((end, end + "es") for end in ("s", "x", "z", "ch", "sh", "o")), ("y", "ies"), ("sis", "ses"))
_IRREGULAR = {
    "child": "children",
    "criterion": "criteria",
    "index": "indices",
    "life": "lives",
    "matrix": "matrices",
    "person": "people",
    "schema": "schemata",
    "shelf": "shelves",
    "vertex": "vertices",
}
_NOT_PLURALS = frozenset({"news", "https", "canvas", "less", "does", "this"})


def normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def keyword_pattern(keywords: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the keywords in normalised text."""
    return re.compile("|".join(map(_phrase, keywords)) or "(?!)")


def _phrase(keyword: str) -> str:
    words = [word for word in re.split(_SEPARATOR, normalised(keyword)) if word] or [keyword]
    body = _SEPARATOR.join(f"(?:{'|'.join(map(re.escape, _forms(word)))})" for word in words)
    before = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[0][0]) else ""
    after = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[-1][-1]) else ""
    return before + body + after


def _forms(word: str) -> set[str]:
    """A stemmer would go too far: it finds "container" in "contains"."""
    pairs = list(_IRREGULAR.items())
    for one, many in _REGULAR:
        if word.endswith(one) and len(word) > 1:
            pairs.append((word, word.removesuffix(one) + many))
        if word.endswith(many) and len(word) > 3 and not word.endswith("ss"):  # "aws" and "dns" are no plurals
            pairs.append((word.removesuffix(many) + one, word))
    return {word}.union(*(pair for pair in pairs if word in pair and pair[1] not in _NOT_PLURALS))

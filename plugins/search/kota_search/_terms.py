"""Text as the terms that the lexical ranker counts."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer  # type: ignore[import-untyped]

from kota_search._identifiers import split_camel_case

# Kana, Han, Hangul and Thai: no spaces to split on, or endings that no stemmer here removes.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_RUN = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_URL = re.compile(r"\bhttps?://\S+")
_LONGEST_WORD = 64
_STOP_WORDS = frozenset(
    """a about above after again all also am an and any are as at be because been before being below between both
    but by can could d did do does doing during each for from further had has have having he her here hers him his how
    i if in into is it its itself just ll m me more most my myself no nor not of once only or other our ours own please
    re s same shall she should so some such t than that the their theirs them then there these they this those through
    to too until us ve very was we were what when where which while who whom why will with would you your yours
    """.split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    """Stemmed words in order, without stop words. Unspaced scripts give overlapping pairs of characters."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", text))
    return [term for run in runs for term in _terms_of_run(run[:_LONGEST_WORD])]


def query_terms(query: str) -> list[str]:
    """Like `terms`, but an address counts as the word "url": it is an argument, and describes no tool."""
    return terms(_URL.sub(" url ", query))


@lru_cache(maxsize=1 << 16)
def _terms_of_run(run: str) -> tuple[str, ...]:
    if _IS_UNSPACED(run):
        return tuple(run[start : start + 2] for start in range(max(1, len(run) - 1)))
    words = re.findall(r"\d+|[^\d ]+", split_camel_case(run))
    if len(words) > 1:
        words.append(run)  # "GitHub" is also "github", and "S3" is "s3"
    stemmer = snowballstemmer.stemmer("english")  # an instance is not safe to share between threads
    return tuple(stemmer.stemWord(word) for word in map(_folded, words) if word not in _STOP_WORDS)


def _folded(word: str) -> str:
    return "".join(
        letter for letter in unicodedata.normalize("NFD", word.casefold()) if not unicodedata.combining(letter)
    )

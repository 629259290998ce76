"""The default ranker: BM25F, with word pairs, similar spellings and a reward for covering a tool's name."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise

from kota_search._rankers import Fit
from kota_search._terms import query_terms, terms
from kota_search._text import ToolText

_FIELD_WEIGHTS = (3.0, 1.0, 0.5, 0.5, 1.0, 0.5)  # in the order of ToolText's fields
_PAIRED_FIELDS = 2  # the name and the description
_K1 = 2.0
_B = 0.75
_PAIR_WEIGHT = 0.2
_NAME_BONUS = 0.5
_SPELLING_WEIGHT = 0.5
_LEAST_SIMILARITY = 0.5
_BEST_PER_TERM = 500
_TYPO_SIMILARITY = 0.6
# Tools of any subject have these, so they alone show no fit.
_ANY_SUBJECT = frozenset(
    terms("add best check create current find get give latest list make need new set show tell tool top use want")
)


class LexicalIndex:
    """An inverted index over texts, which it knows by position."""

    def __init__(self, texts: Sequence[ToolText]) -> None:
        analysed = {field: terms(field) for field in {field for text in texts for field in text}}
        documents = [[analysed[field] for field in text] for text in texts]
        self._size = len(texts)
        self._words = _impacts(documents)
        self._pairs = _impacts([[_pairs(field) for field in fields[:_PAIRED_FIELDS]] for fields in documents])
        self._names = [self._unit_vector(fields[0]) for fields in documents]
        self._own_words = [frozenset(chain(*fields[:2], *fields[4:])) for fields in documents]
        """Of each tool and its server, without the parameters."""
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for word in self._words:
            for trigram in _trigrams(word):
                self._spellings[trigram].append(word)

    def scores(self, query: str, allowed: Callable[[int], bool], limit: int) -> dict[int, float]:
        """The best `limit` of the allowed positions that share a term with the query."""
        words = query_terms(query)
        exact = {word: _saturated(count, 1.2) for word, count in Counter(words).items()}
        weighted = [(self._words[word], weight) for word, weight in self._with_spellings(exact).items()]
        weighted += [(self._pairs[pair], _PAIR_WEIGHT) for pair in dict.fromkeys(_pairs(words)) if pair in self._pairs]
        # Reading only the head of each term's list keeps the cost level as the catalog grows.
        found = _candidates(weighted, allowed, limit, _BEST_PER_TERM)
        if len(found) < limit and any(len(impacts) > _BEST_PER_TERM for impacts, _ in weighted):
            found = _candidates(weighted, allowed, limit, None)
        scores = {}
        for position in found:
            covered = sum([share for word, share in self._names[position].items() if word in exact])
            score = sum([weight * impacts[position] for impacts, weight in weighted if position in impacts])
            scores[position] = score * (1 + _NAME_BONUS * covered)
        return scores

    def fit(self, query: str, positions: Sequence[int]) -> Fit:
        """Good if one tool has two of the query's words, or its only one. Weak if it says just one of itself."""
        words = set(query_terms(query))
        words = words - _ANY_SUBJECT or words
        forms = list(map(self._forms, words))
        for position in positions:
            if sum(any(position in self._words[form] for form in each) for each in forms) >= min(2, len(forms)):
                return "good"
        return "weak" if any(self._own_words[position] & words for position in positions) else "none"

    def _forms(self, word: str) -> list[str]:
        """The indexed words that it may stand for."""
        if word in self._words:
            return [word]
        return [other for other, similarity in self._alike(word) if similarity >= _TYPO_SIMILARITY]

    def _alike(self, word: str) -> list[tuple[str, float]]:
        trigrams = _trigrams(word)
        shared = Counter(other for trigram in trigrams for other in self._spellings.get(trigram, ()))
        return [(other, 2 * count / (len(trigrams) + len(other))) for other, count in shared.items()]

    def _with_spellings(self, exact: Mapping[str, float]) -> dict[str, float]:
        """Add the indexed words that are spelled much like the query's: typos, compounds and missed stems."""
        weights = {word: weight for word, weight in exact.items() if word in self._words}
        for word, weight in exact.items():
            for other, similarity in self._alike(word):
                if similarity >= _LEAST_SIMILARITY and other not in exact:
                    # A rare look-alike must not count for more than the word that was asked for.
                    cap = min(1, self._rarity(word) / self._rarity(other))
                    weights[other] = max(weights.get(other, 0), weight * similarity * cap * _SPELLING_WEIGHT)
        return weights

    def _rarity(self, word: str) -> float:
        return _idf(len(self._words.get(word, ())), self._size)

    def _unit_vector(self, name: Iterable[str]) -> dict[str, float]:
        rarities = {word: self._rarity(word) for word in name}
        length = math.hypot(*rarities.values())
        return {word: rarity / length for word, rarity in rarities.items()}


def _impacts(documents: Sequence[Sequence[Sequence[str]]]) -> dict[str, dict[int, float]]:
    """For each term, what it adds to the score of each document that has it, highest first."""
    frequencies: dict[str, dict[int, float]] = defaultdict(dict)
    for weight, column in zip(_FIELD_WEIGHTS, zip(*documents, strict=True), strict=False):
        average = sum(map(len, column)) / max(1, sum(map(bool, column)))
        for position, field in enumerate(column):
            share = weight / (1 - _B + _B * len(field) / (average or 1))
            for term in field:
                counts = frequencies[term]
                counts[position] = counts.get(position, 0) + share
    impacts = {}
    for term, counts in frequencies.items():
        rarity = _idf(len(counts), len(documents))
        order = sorted(counts, key=counts.__getitem__, reverse=True)
        impacts[term] = {position: rarity * _saturated(counts[position], _K1) for position in order}
    return impacts


def _candidates(
    weighted: Iterable[tuple[Mapping[int, float], float]], allowed: Callable[[int], bool], limit: int, depth: int | None
) -> list[int]:
    totals: dict[int, float] = defaultdict(float)
    for impacts, weight in weighted:
        for position, impact in islice(impacts.items(), depth):
            totals[position] += weight * impact
    return list(islice(filter(allowed, sorted(totals, key=totals.__getitem__, reverse=True)), limit))


def _idf(having: int, size: int) -> float:
    return math.log(1 + (size - having + 0.5) / (having + 0.5))


def _saturated(frequency: float, k: float) -> float:
    return frequency * (k + 1) / (frequency + k)


def _pairs(words: Sequence[str]) -> list[str]:
    """Neighbours in either order, so that "issue create" meets "create issue"."""
    return [f"{a} {b}" if a < b else f"{b} {a}" for a, b in pairwise(words)]


def _trigrams(word: str) -> list[str]:
    padded = f"^{word}$"
    if len(word) < 4 or word.isdigit():
        return []
    return list(dict.fromkeys(padded[start : start + 3] for start in range(len(word))))

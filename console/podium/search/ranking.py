"""Ranks entries for a request by keywords, embeddings, the request's clauses and links between entries."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from podium.core.text import one_line
from podium.search.embedder import Embedder, Model
from podium.search.encoders import Matrix
from podium.search.language import is_foreign
from podium.search.scorers import DESCRIPTION, KeywordScorer, Rows, VectorScorer
from podium.search.tokenizer import clauses, terms
from podium.search.types import NO_MATCH, Entry, EntryKind, Hit
from podium.search.vector_cache import VectorCache

# A score is in units of the cosine of whole texts.
FINE = 1.15
WORDS = 0.05
WORDS_ALONE = 0.25
SHARPNESS = 10.0
"""The inverse temperature of the softmax over entries."""
WHOLE = 2.0
"""The whole request's share of the ranking, where all its clauses together have 1."""
CLAUSES = 5
SHORTLIST = 3
"""Entries compared token by token, for each one wanted."""
SEEDS = 4
STRONG = 0.5
"""The score from which an entry lifts those linked to it."""
# How far each kind of link lifts an entry toward the score of the one that matched.
LINKED, GROUPED, USED = 0.5, 0.15, 0.8


class Ranker:
    def __init__(self, entries: Sequence[Entry], cache: VectorCache) -> None:
        self.entries = entries
        self._scorers: dict[tuple[str, int, int], VectorScorer] = {}
        self._foreign = {row for row, entry in enumerate(entries) if is_foreign(entry.text[:DESCRIPTION])}
        self._cache = cache
        self._words = KeywordScorer(entries)
        self._rows = {entry.key: row for row, entry in enumerate(entries)}
        self._linking: dict[str, list[int]] = defaultdict(list)
        for row, entry in enumerate(entries):
            for key in entry.links:
                self._linking[key].append(row)

    def scorers(self, query: str, embedder: Embedder, patience: float) -> list[VectorScorer]:
        """The scorers for a request, loading their models. No entry is in two of them.

        English is compared with English by the main model, and any other pair by a multilingual one.
        """
        english = [row for row in range(len(self.entries)) if row not in self._foreign]
        foreign = sorted(self._foreign)
        if is_foreign(query):
            english, foreign = [], list(range(len(self.entries)))
        found = []
        if english and (model := embedder.load(patience)):
            found.append(self._scorer(embedder, model, english))
        if foreign and (reader := embedder.load_foreign(patience)):
            found.append(self._scorer(*reader, foreign))
        return found

    def _scorer(self, embedder: Embedder, model: Model, rows: list[int]) -> VectorScorer:
        key = (embedder.name, rows[0], len(rows))
        if key not in self._scorers or self._scorers[key].model is not model:
            self._scorers[key] = VectorScorer(self.entries, embedder, model, rows)
        return self._scorers[key]

    def rank(
        self, query: str, wanted: Mapping[EntryKind, tuple[list[int], int]], scorers: Sequence[VectorScorer]
    ) -> dict[EntryKind, list[Hit]]:
        """For each kind, the best `limit` of its `rows`."""
        pools = {kind: (np.array(rows, dtype=np.intp), limit) for kind, (rows, limit) in wanted.items()}
        steps = clauses(query, CLAUSES)
        parts = [query, *steps] if len(steps) > 1 else [query]
        encoded = ((each, each.embedder.embed(each.model, parts)) for each in scorers if query.strip())
        read = [(scorer, vectors) for scorer, vectors in encoded if vectors]
        scores = np.stack([np.sqrt(self._words.score(part)) for part in parts])
        # Words count for more in an entry that no model has read.
        scores *= WORDS_ALONE - (WORDS_ALONE - WORDS) * sum(scorer.ready for scorer, _ in read)
        for scorer, vectors in read:
            scores += np.stack([scorer.coarse(each) for each in vectors])
        if read:
            rough = _combine(scores)[0]
            lists = [_best(rough, rows, limit * SHORTLIST + 8) for rows, limit in pools.values()]
            shortlist = np.unique(np.concatenate([*lists, _best(rough, np.arange(len(rough)), SEEDS)]))
            for scorer, vectors in read:
                scores[:, shortlist] += FINE * np.maximum(np.stack(scorer.fine(vectors, shortlist)), 0)
        final, leading = _combine(scores)
        lifted = self._lift(final, STRONG if read else 0.01)
        query_words = _query_words(query)

        def hit(row: int) -> Hit:
            shared = [word for term, word in query_words.items() if term in self._words.terms[row]][:4]
            reasons = ["meaning"] if read and final[row] >= STRONG / 2 else []
            reasons += [f"words: {', '.join(shared)}"] if shared else []
            reasons += [f"for “{one_line(parts[leading[row]], 40)}”"] if leading[row] and reasons else []
            reasons += [lifted[row]] if row in lifted else []
            return Hit(self.entries[row], round(float(final[row]), 3), "; ".join(reasons) or NO_MATCH)

        return {kind: [hit(row) for row in _best(final, *pool).tolist()] for kind, pool in pools.items()}

    def _lift(self, scores: Matrix, strong: float) -> dict[int, str]:
        """Raise the entries linked to the best matches, never above them. Return the reasons."""
        before = scores.copy()
        reasons: dict[int, str] = {}
        for seed in _best(before, np.arange(len(before)), SEEDS).tolist():
            if before[seed] < max(strong, before.max() * 0.7):
                break
            for rows, pull, reason in self._neighbours(self.entries[seed]):
                raised = before[rows] + pull * (before[seed] - before[rows])
                reasons |= dict.fromkeys(rows[raised > scores[rows] + 0.03].tolist(), reason)
                scores[rows] = np.maximum(scores[rows], raised)
        return reasons

    def _neighbours(self, entry: Entry) -> Iterator[tuple[Rows, float, str]]:
        def spread(rows: list[int], pull: float, reason: str) -> tuple[Rows, float, str]:
            # What is linked to many things says little about each.
            return np.array(rows, dtype=np.intp), pull / math.sqrt(max(1, len(rows) / 3)), reason

        own = [self._rows[key] for key in entry.links if key in self._rows]
        yield spread(own, LINKED, f"used by {entry.name}")
        yield spread(self._linking.get(entry.key, []), LINKED, f"has {entry.name}")
        for key in entry.links:
            if key.startswith("server:"):
                yield spread(self._linking[key], GROUPED, f"same server as {entry.name}")
        if entry.kind == "tool":
            for name, times in self._cache.companions(entry.name).items():
                if (row := self._rows.get(f"tool:{name}")) is not None:
                    yield spread([row], USED * times / (times + 1), f"used with {entry.name} before")


def _combine(scores: Matrix) -> tuple[Matrix, Rows]:
    """Softmax each part's scores and average them, so that no clause dominates.

    Return each entry's combined score, and the part that contributed most to it.
    """
    if len(scores) == 1:
        return scores[0].copy(), np.zeros(scores.shape[1], dtype=np.intp)
    odds = np.exp(SHARPNESS * np.minimum(scores, 30).astype(np.float64))
    shares = np.array([WHOLE] + [1 / (len(scores) - 1)] * (len(scores) - 1)) / (WHOLE + 1)
    weighted = odds * (shares / odds.sum(axis=1))[:, None]
    final = np.log(weighted.sum(axis=0) * odds[0].sum()) / SHARPNESS
    return final.astype(np.float32), weighted.argmax(axis=0)


def _best(scores: Matrix, rows: Rows, count: int) -> Rows:
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def _query_words(query: str) -> dict[str, str]:
    """Each term of the query, with the word as the user wrote it."""
    words = re.findall(r"\w+", query)
    return {t: word.lower() if word.isascii() else t for word in words for t in terms(word) if len(t) > 1}

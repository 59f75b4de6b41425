"""Scores entries against a text, by keywords and by embeddings."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from podium.core.text import clean, digest
from podium.search.embedder import Embedder, Model
from podium.search.encoders import Matrix, pack
from podium.search.tokenizer import spaced, term_counts, terms, weight
from podium.search.types import Entry
from podium.search.vector_cache import VectorCache

Rows = NDArray[np.intp]
DESCRIPTION = 600
"""Characters of a description that are embedded. What a thing is for comes first, and its options after."""
TOKENS = 24
"""How many of an entry's tokens are kept, the most typical of it first."""
BREADTH = 0.09
K1, B = 1.2, 0.75
_LAYOUT = 2
"""The version of `_packed`'s format. It is part of the cache key, so another format is never read."""


class KeywordScorer:
    """BM25."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.terms = [term_counts(f"{entry.name} {entry.text[:4000]}") for entry in entries]
        lengths = [counts.total() for counts in self.terms]
        self._damping = K1 * (
            1 - B + B * np.array(lengths, dtype=np.float32) / max(1.0, sum(lengths) / len(lengths))
        )
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, counts in enumerate(self.terms):
            for term in counts:
                self._rows[term].append(row)
        self._postings: dict[str, tuple[Rows, Matrix]] = {}

    def score(self, text: str) -> Matrix:
        scores = np.zeros(len(self.terms), dtype=np.float32)
        for term in self._rows.keys() & terms(text):
            if term not in self._postings:
                rows = np.array(self._rows[term])
                counts = np.array([self.terms[row][term] for row in self._rows[term]], dtype=np.float32)
                rarity = weight(term) * math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
                self._postings[term] = rows, rarity * counts * (K1 + 1) / (counts + self._damping[rows])
            rows, worth = self._postings[term]
            scores[rows] += worth
        return scores


class VectorScorer:
    """Cosine scores, from each entry's pooled vector and its token vectors. Only the `rows` are embedded."""

    def __init__(self, entries: Sequence[Entry], embedder: Embedder, model: Model, rows: list[int]) -> None:
        self.embedder, self.model = embedder, model
        self._texts = [f"{spaced(e.name)}: {clean(e.text[:DESCRIPTION])}" for e in entries]
        self._keys = [digest(f"{_LAYOUT} {model.key} {text}")[:32] for text in self._texts]
        self._missing = list(rows)
        self.ready = np.zeros(len(entries), dtype=np.float32)
        """1 for each entry that has its vectors."""
        self._pooled = np.zeros((len(entries), model.size), dtype=np.float32)
        depth = TOKENS if model.shows_tokens else 0
        self._tokens = np.zeros((len(entries), depth, model.size), dtype=np.int8)
        self._scales = np.zeros((len(entries), depth), dtype=np.float32)
        self._ids = np.zeros((len(entries), depth), dtype=np.int32)
        self._typical = np.zeros((len(entries), depth), dtype=np.float32)
        self._shares = np.zeros((len(entries), depth), dtype=np.float32)
        self._breadth = np.zeros(len(entries), dtype=np.float32)

    def fill(self, cache: VectorCache, seconds: float) -> int:
        """Load cached vectors and embed the rest for up to `seconds`. Return how many are left."""
        if not self._missing:
            return 0
        embedder, deadline = self.embedder, time.monotonic() + seconds
        known = cache.load(self._keys[row] for row in self._missing)
        self._missing = [row for row in self._missing if not self._take(row, known.get(self._keys[row], b""))]
        while self._missing and time.monotonic() < deadline and not embedder.closed:
            rows = self._missing[:64]
            encoded = embedder.embed(self.model, [self._texts[row] for row in rows])
            if not encoded:
                break
            made = {
                self._keys[row]: _packed(vectors, self.model.encoder.tokens(self._texts[row]))
                for row, vectors in zip(rows, encoded, strict=True)
            }
            cache.save(made)
            for row in rows:
                self._take(row, made[self._keys[row]])
            del self._missing[:64]
        self._weigh()
        return len(self._missing)

    def coarse(self, query: Matrix) -> Matrix:
        """Score every entry by its pooled vector."""
        return self._close(self._pooled @ query[0]) * self.ready

    def fine(self, queries: Sequence[Matrix], rows: Rows) -> list[Matrix]:
        """Score `rows` for each query by late interaction: each entry token's best query token."""
        if not self.model.shows_tokens:
            return [self.coarse(query)[rows] for query in queries]
        tokens = self._tokens[rows].reshape(-1, self.model.size).astype(np.float32)
        scales, shares, found = self._scales[rows], self._shares[rows], []
        for query in queries:
            best = (query[len(query) > 1 :] @ tokens.T).max(axis=0).reshape(scales.shape) * scales
            found.append((self._close(best) * shares).sum(axis=1) + self._breadth[rows])
        return found

    def _weigh(self) -> None:
        """Weight each token by its similarity to its entry and its rarity among entries."""
        ordered = np.sort(self._ids)
        ids, having = np.unique(ordered[np.diff(ordered, prepend=-1) != 0], return_counts=True)
        counts = having[np.searchsorted(ids, self._ids)].astype(np.float32)
        worth = self._typical * np.log1p(len(counts) / (counts + 0.5))
        self._shares = worth / np.maximum(worth.sum(axis=1, keepdims=True), 1e-9)

    def _close(self, cosines: Matrix) -> Matrix:
        return (cosines - self.model.unrelated) / (1 - self.model.unrelated)

    def _take(self, row: int, data: bytes) -> bool:
        count, odd = divmod(len(data), self.model.size + 4)
        if odd or not 0 < count <= self._tokens.shape[1] + 1:
            return False
        packed = np.frombuffer(data, dtype=np.int8, offset=count * 4).reshape(count, -1)
        vectors = packed.astype(np.float32)
        inverse = 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1))
        self._pooled[row], self.ready[row] = vectors[0] * inverse[0], 1
        if count > 1:
            scales = inverse[1:]
            typical = np.maximum(vectors[1:] @ self._pooled[row] * scales, 0.01)
            self._tokens[row, : count - 1], self._scales[row, : count - 1] = packed[1:], scales
            self._typical[row, : count - 1] = typical
            self._ids[row, : count - 1] = np.frombuffer(data, dtype="<i4", count=count)[1:]
            # No request asks for all that a long description offers, so it would lose to a terse one.
            self._breadth[row] = BREADTH * math.log(max(count - 1, 6) / 6)
        return True


def _packed(vectors: Matrix, tokens: list[int]) -> bytes:
    """An id for each vector that is kept, then those vectors. The first is the whole text's."""
    kept = [0, *np.argsort(-(vectors[1:] @ vectors[0]))[:TOKENS] + 1]
    return np.array([0, *tokens], dtype="<i4")[kept].tobytes() + b"".join(pack(vectors[kept]))

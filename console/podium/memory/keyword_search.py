"""Keyword search over the store, at a cost that does not grow with it."""

import math
from dataclasses import dataclass

from podium.memory.store import Store
from podium.search.tokenizer import terms, weight

MAX_TERMS = 64
COMMON = 2000
"""A term in this many items is not counted further."""
POSTINGS = 4000
"""How many matches one query ranks. The rarest terms are taken first."""
ENOUGH = 5
"""Matching this many terms' worth is a full match, however long the query is."""


@dataclass(frozen=True)
class Matches:
    seqs: list[int]
    weights: dict[str, float]
    full: float
    skip: frozenset[int]
    """Items that this search leaves out."""

    def coverage(self, text: str) -> float:
        """From 0 to 1: how much of the query, rare words counting most, the text contains."""
        matched = sum(self.weights[term] for term in self.weights.keys() & terms(text))
        return min(1.0, matched / self.full) if matched else 0.0


def match(store: Store, query: str, limit: int, skip: frozenset[int] = frozenset()) -> Matches:
    wanted = list(dict.fromkeys(terms(query)))
    if len(wanted) > MAX_TERMS:
        wanted = wanted[: MAX_TERMS // 2] + wanted[-MAX_TERMS // 2 :]

    def within(expression: str) -> str:
        # Terms hold only letters and digits, so quoting them is enough.
        return f"terms: ({expression}) AND space: ({' OR '.join(store.spaces)})"

    with store.db.read() as db:
        size = db.execute("SELECT coalesce(max(seq), 0) FROM items").fetchone()[0]
        counting = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
        counts = {term: db.execute(counting, (within(f'"{term}"'), COMMON)).fetchone()[0] for term in wanted}
        present = sorted((term for term in wanted if counts[term]), key=counts.__getitem__)
        weights = {term: weight(term) * math.log(2 + (size + 20) / counts[term]) for term in present}
        worth: dict[int, float] = {}
        room = POSTINGS
        for term in present:
            if counts[term] >= min(room, COMMON):
                break
            room -= counts[term]
            for (seq,) in db.execute("SELECT rowid FROM words WHERE words MATCH ?", (within(f'"{term}"'),)):
                worth[seq] = worth.get(seq, 0.0) + weights[term]
        seqs = sorted(worth.keys() - skip, key=lambda seq: (-worth[seq], -seq))[:limit]
        # Common terms can still single an item out together.
        for count in (len(present), 2, 1) if present else ():
            newest = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
            together = " AND ".join(f'"{term}"' for term in present[:count])
            rows = db.execute(newest, (within(together), limit + len(skip)))
            seqs += [seq for (seq,) in rows if seq not in skip][:limit]
            if len(seqs) >= limit:
                break
    # A word that no item has counts against a match, at half the weight: it may be a mere turn of phrase.
    rarest = math.log(22 + size)
    absent = sum(weight(term) for term in wanted if not counts[term]) * rarest / 2
    return Matches(seqs, weights, min(sum(weights.values()) + absent, ENOUGH * rarest), skip)

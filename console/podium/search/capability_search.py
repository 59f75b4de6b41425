"""Picks the few tools, agents, skills, prompts and flows that fit a message, with no model call."""

import importlib
import math
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from podium.core.text import clean
from podium.search.embedder import BRIEF, Embedder
from podium.search.types import Entry, EntryKind, Hit
from podium.search.vector_cache import VectorCache

if TYPE_CHECKING:
    from podium.search.ranking import Ranker

MAX_QUERY = 800
MAX_TOGETHER = 12
FIRST_FILL, LATER_FILL = 20.0, 1.0
"""Seconds that a search spends embedding new entries. Those left over are matched by keyword meanwhile."""


class CapabilitySearch:
    """`off_loop(function, *args)` runs blocking work on a thread."""

    def __init__(
        self, embedder: Embedder, cache: VectorCache, off_loop: Callable[..., Awaitable[Any]]
    ) -> None:
        self._embedder, self._cache, self._off_loop = embedder, cache, off_loop
        self._entries: Sequence[Entry] = ()
        self._kinds: dict[str, list[int]] = {}
        self._ranker: Ranker | None = None
        self._patience = FIRST_FILL
        self._lock = threading.Lock()

    async def search(
        self,
        entries: Sequence[Entry],
        query: str,
        limits: Mapping[EntryKind, int],
        *,
        allowed: Callable[[Entry], bool] | None = None,
        rank: bool = False,
    ) -> dict[EntryKind, list[Hit]]:
        """Up to `limits[kind]` allowed entries of each kind, best first.

        Pass the same `entries` object, unchanged, for as long as the entries are the same.
        A kind that fits its limit is returned whole and in order, unless `rank` is set.
        """
        if entries is not self._entries:
            self._entries, self._kinds = entries, defaultdict(list)
            for row, entry in enumerate(entries):
                self._kinds[entry.kind].append(row)
        found: dict[EntryKind, list[Hit]] = {kind: [] for kind in limits}
        wanted = {}
        for kind, limit in limits.items():
            rows = self._kinds.get(kind, []) if limit > 0 else []
            rows = [row for row in rows if allowed(entries[row])] if allowed else rows
            if rows and (rank or len(rows) > limit):
                wanted[kind] = rows, limit
            else:
                found[kind] = [Hit(entries[row], 0.0, "") for row in rows]
        if wanted:
            # Drop repeated lines, so that a pasted log does not outweigh the question.
            query = "\n".join(dict.fromkeys(query.splitlines()))
            if len(query) > MAX_QUERY:
                # The question comes before or after pasted text, so keep both ends.
                query = f"{query[: MAX_QUERY * 5 // 8]}\n{query[-MAX_QUERY * 3 // 8 :]}"
            found |= await self._off_loop(self._rank, entries, clean(query), wanted, rank)
        return found

    async def used_together(self, tools: Sequence[str]) -> None:
        """Record that one task used these tools, so that a match on one ranks the others higher."""
        names = list(dict.fromkeys(map(clean, tools)))[:MAX_TOGETHER]
        if len(names) > 1:
            await self._off_loop(self._cache.used_together, names)

    def _rank(
        self,
        entries: Sequence[Entry],
        query: str,
        wanted: Mapping[EntryKind, tuple[list[int], int]],
        patient: bool,
    ) -> dict[EntryKind, list[Hit]]:
        # The first to import numpy must go through `importing`.
        importlib.import_module("podium.search.encoders")
        from podium.search.ranking import Ranker

        with self._lock:
            ranker = self._ranker
            if not ranker or (ranker.entries is not entries and ranker.entries != entries):
                ranker = self._ranker = Ranker(entries, self._cache)
            ranker.entries = entries
            scorers = ranker.scorers(query, self._embedder, BRIEF * 4 if patient else BRIEF)
            left = [each.fill(self._cache, math.inf if patient else self._patience) for each in scorers]
            self._patience = LATER_FILL if any(left) else FIRST_FILL
            return ranker.rank(query, wanted, scorers)

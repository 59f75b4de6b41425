"""A memory's search by meaning: one index for the main embedder, and one for the multilingual one."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from podium.core.errors import PodiumError
from podium.memory.items import Progress
from podium.memory.keyword_search import Matches
from podium.memory.store import Store
from podium.search.embedder import BRIEF, PATIENT, Embedder
from podium.search.language import is_foreign

if TYPE_CHECKING:
    from podium.memory.semantic_search import SemanticSearch


class VectorIndexes:
    """Opens each index on first need. Every method blocks, and its `store` may be a scope's."""

    def __init__(
        self, store: Store, embedder: Embedder, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        self._store, self._embedder, self._env, self._report = store, embedder, env, report
        self._opened: dict[Embedder, SemanticSearch] = {}
        self._lock = threading.Lock()
        self._closed = False

    @property
    def in_use(self) -> bool:
        return bool(self._opened)

    def near(
        self, store: Store, query: str, matches: Matches, limit: int, patient: bool
    ) -> Iterator[dict[int, float]]:
        """Closeness by `seq`, from each model in turn, so that a slow second one loses nothing of the first.

        The main model compares English with English, and a multilingual one the rest.
        """
        only = None
        if not is_foreign(query):
            near = self._of(self._embedder).near(store, query, matches, limit, patient=patient) or {}
            only = store.foreign() - matches.skip
            yield {seq: closeness for seq, closeness in near.items() if seq not in only}
            if not only:
                return
        if reader := self._embedder.load_foreign(BRIEF * 4 if patient else BRIEF):
            yield self._of(reader[0]).near(store, query, matches, limit, patient=patient, only=only) or {}

    def catch_up(self, store: Store, progress: Progress) -> None:
        if self._embedder.off or store.is_empty():
            return
        self._of(self._embedder).catch_up(store, progress)
        if companion := self._companion_for(store):
            self._of(companion).catch_up(store, progress)

    def rebuild(self, store: Store, progress: Progress) -> None:
        if not (self._embedder.off or self._embedder.load(PATIENT)):
            raise PodiumError(
                "Only the keyword index was rebuilt. The vectors are kept until the embedder loads."
            )
        companion = self._companion_for(store)
        for embedder in filter(None, (companion, self._embedder)):
            self._of(embedder).drop(store)
        self.catch_up(store, progress)
        if companion:
            self._of(companion).catch_up(store, progress)

    def status(self) -> tuple[bool, str]:
        embedder, count = self._embedder, 0 if self._store.is_empty() else self._store.count()
        held = f"{count:,} {'memory' if count == 1 else 'memories'}"
        if embedder.off:
            return True, f"{held}; keyword search only, as the embedder is none"
        if not count and embedder.awaits_download:
            return True, f"{held}; {embedder.name} downloads on first use"
        if not (model := embedder.load(BRIEF * 4)):
            return False, embedder.problem or f"{embedder.name} has not finished downloading."
        if problem := count and self._of(embedder).check(model):
            return False, problem
        companion = self._companion_for(self._store) if count else None
        if companion and not companion.load(BRIEF * 4):
            return False, companion.problem or f"Run `podium memory rebuild` to download {companion.name}."
        where = "a Chroma server" if self._env.get("PODIUM_CHROMA_URL") else "Chroma"
        return True, f"{held}; {embedder.name} and {where}"

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for index in self._opened.values():
            index.close()

    def _of(self, embedder: Embedder) -> "SemanticSearch":
        from podium.memory.semantic_search import SemanticSearch

        with self._lock:
            if self._closed:
                raise PodiumError("Memory is closed.")
            if embedder not in self._opened:
                self._opened[embedder] = SemanticSearch(self._store, embedder, self._env, self._report)
            return self._opened[embedder]

    def _companion_for(self, store: Store) -> Embedder | None:
        """The multilingual embedder, if an item or an earlier query has needed it."""
        store.upgrade_words()
        companion = self._embedder.companion
        return companion if companion and (store.foreign() or store.has_vectors_of(companion.name)) else None

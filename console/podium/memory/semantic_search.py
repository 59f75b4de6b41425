"""Vector search over memories. New items are embedded and indexed in the background."""

import threading
import time
from collections.abc import Callable, Mapping

from podium.core.errors import PodiumError
from podium.memory.chroma_index import ChromaIndex
from podium.memory.items import Progress
from podium.memory.keyword_search import Matches
from podium.memory.store import Store
from podium.memory.vector_store import VectorStore
from podium.search.embedder import BRIEF, PATIENT, Embedder, Model
from podium.search.encoders import Matrix, pooled

GRACE = 2.0
"""Seconds that a search waits for the backlog to be embedded. Facts go first, and the newest."""
SCANNED = 2000
"""How many items in other languages, the newest, are always compared with a query in English."""


def _shelves(store: Store, model: Model) -> list[VectorStore]:
    """The workspace's vectors, and then the scope's if it has any items."""
    return [VectorStore.find(each, model.key) for each in store.layers if not each.scope or each.has_own()]


class SemanticSearch:
    def __init__(
        self, store: Store, embedder: Embedder, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        self.index = ChromaIndex(store.db.path.parent / "chroma", env, report)
        self._store, self._embedder, self._report = store, embedder, report
        self._embedding, self._starting = threading.Lock(), threading.Lock()
        self._advanced = threading.Condition()
        self._batches = 0
        self._threads: dict[str, tuple[threading.Thread, float]] = {}
        self._closed = False

    def near(
        self,
        store: Store,
        query: str,
        matches: Matches,
        limit: int,
        *,
        patient: bool,
        only: frozenset[int] | None = None,
    ) -> dict[int, float] | None:
        """The closeness of the nearest items and the keyword matches, among `only` if that is given.

        None if the model is not at hand. Only a patient caller waits for Chroma to open.
        """
        model = self._embedder.load(BRIEF * 4 if patient else BRIEF)
        if not model or not (encoded := self._embedder.embed(model, [query])):
            return None
        vector, cosines = encoded[0][0], dict[int, float]()
        for vector_store in _shelves(store, model):
            waiting = set(vector_store.unembedded()[0]) - matches.skip
            if waiting if only is None else waiting & only:
                self._await_embedding(model, vector_store, GRACE * (5 if patient else 1), only)
            if only is None or len(only) > SCANNED:
                seqs = {
                    *self._nearest(vector_store, vector, limit + len(matches.skip), patient),
                    *matches.seqs,
                }
            else:
                seqs = set()
            if only is not None:
                seqs = (seqs & only).union(sorted(only)[-SCANNED:])
            cosines |= vector_store.cosines(vector, seqs - matches.skip)
        kept = {*sorted(cosines, key=cosines.__getitem__)[-limit:], *matches.seqs}
        return {seq: max(0.0, model.closeness(cosine)) for seq, cosine in cosines.items() if seq in kept}

    def _nearest(self, vector_store: VectorStore, vector: Matrix, limit: int, patient: bool) -> list[int]:
        if vector_store.store.scope:
            return vector_store.scan(vector, limit)
        index, job = self.index, f"sync {vector_store.name}"
        if patient:
            self._start(job, lambda: index.sync(vector_store, keep=True))[0].join(GRACE * 5)
        seqs = index.nearest(vector_store, vector, limit)
        if not patient and index.due(vector_store):
            self._start(job, lambda: index.sync(vector_store))
        return seqs

    def catch_up(self, store: Store, progress: Progress | None = None) -> None:
        if model := self._embedder.load(PATIENT):
            shelves = _shelves(store, model)
            for vector_store in shelves:
                self._embed(model, vector_store, progress)
            if self.index.behind(shelves[0]) or self.index.due(shelves[0]):
                self.index.sync(shelves[0])

    def check(self, model: Model) -> str:
        """Try to repair the index, and return what is still wrong, or an empty string."""
        self.index.sync(VectorStore.find(self._store, model.key))
        return self.index.problem

    def drop(self, store: Store) -> None:
        self.index.sweep(VectorStore.drop_all(store))

    def close(self) -> None:
        self._closed = True
        # A short run lets the store that it began finish, or it would never get done.
        for thread, _ in list(self._threads.values()):
            thread.join(3)
        self.index.close()

    def _await_embedding(
        self, model: Model, vector_store: VectorStore, grace: float, only: frozenset[int] | None
    ) -> None:
        before = self._batches
        thread, began = self._start(
            f"embed {vector_store.name} {only is None}", lambda: self._embed(model, vector_store, None, only)
        )
        thread.join(max(0.0, began + grace - time.monotonic()))
        # However slow the machine, the newest facts are worth waiting for. One batch may predate them.
        deadline = time.monotonic() + BRIEF
        with self._advanced:
            while thread.is_alive() and self._batches < before + 2 and time.monotonic() < deadline:
                self._advanced.wait(0.02)

    def _embed(
        self,
        model: Model,
        vector_store: VectorStore,
        progress: Progress | None,
        only: frozenset[int] | None = None,
    ) -> None:
        with self._embedding:
            waiting, newest = vector_store.unembedded()
            waiting, done = [seq for seq in waiting if only is None or seq in only], 0
            while waiting:
                size = model.encoder.batch
                items = vector_store.store.numbered(waiting[-size:])
                if items:
                    vectors = self._embedder.embed(model, [item.text for item in items.values()])
                    if vectors is None:
                        return
                    vector_store.put(list(items), pooled(vectors))
                done += len(waiting[-size:])
                del waiting[-size:]
                if only is None:
                    later, newest = vector_store.unembedded(newest)
                    waiting += later
                with self._advanced:
                    self._batches += 1
                    self._advanced.notify_all()
                if progress:
                    progress(done, done + len(waiting), "embedded")
                if self._closed:
                    return
            if done and only is None:
                vector_store.mark_embedded(newest)

    def _start(self, job: str, work: Callable[[], object]) -> tuple[threading.Thread, float]:
        """Run the job in the background unless it is running. Returns its thread and when it began."""

        def run() -> None:
            try:
                if not self._closed:
                    work()
            except PodiumError as error:
                self._report(str(error))

        with self._starting:
            if job not in self._threads or not self._threads[job][0].is_alive():
                thread = threading.Thread(target=run, name=f"memory-{job}", daemon=True)
                thread.start()
                self._threads[job] = thread, time.monotonic()
            return self._threads[job]

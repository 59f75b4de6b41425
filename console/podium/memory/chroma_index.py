"""Keeps a Chroma collection in step with a `VectorStore`, and finds nearest neighbours with or without it."""

import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from podium.core.text import digest, one_line
from podium.memory.chroma_client import Chroma, ChromaError
from podium.memory.vector_store import VectorStore
from podium.search.encoders import Matrix
from podium.storage.paths import private_folder

LARGE = 10_000
"""Below this many vectors a scan is quick, so Chroma is not worth keeping open."""
BACKLOG = 64
"""Vectors that may wait before a recall opens Chroma to store them."""
FIRST_BACKLOG = 1_000
"""The same, for the first recall of a process, which is often its only one."""
LINGER = 20.0
RETRY = 60.0


class ChromaIndex:
    def __init__(self, folder: Path, env: Mapping[str, str], report: Callable[[str], None]) -> None:
        url = env.get("PODIUM_CHROMA_URL", "").strip().rstrip("/")
        self.url = f"http://{url}" if url and "://" not in url else url
        self.problem = ""
        self._token = env.get("PODIUM_CHROMA_TOKEN", "")
        self._place = digest(self.url)[:16]
        self._folder, self._report = folder, report
        self._chroma: Chroma | None = None
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._verified = self._damaged = self._closed = False
        self._retry = 0.0
        self._searches = 0

    def nearest(self, vector_store: VectorStore, vector: Matrix, limit: int) -> list[int]:
        """The nearest items, from Chroma if it is open and free, and from a scan of the rest."""
        found, covered = [], 0
        if self._verified and self._lock.acquire(timeout=0.2):
            try:
                if self._chroma and self._verified and self._chroma.name == vector_store.name:
                    stored = vector_store.stored(self._place)
                    found, covered = self._chroma.nearest(vector, limit, deadline=5), stored
            except ChromaError as error:
                self._fail(error)
            finally:
                self._lock.release()
        self._searches += 1
        return found + vector_store.scan(vector, limit, covered)

    def due(self, vector_store: VectorStore) -> bool:
        """Whether opening Chroma would repay its cost, for a process that may be short-lived."""
        stored = vector_store.stored(self._place)
        if self._searches == 1:
            # Chroma costs more to start than a whole short run, and it would not serve that run.
            return vector_store.count(stored, FIRST_BACKLOG) == FIRST_BACKLOG
        if self._damaged or not stored or vector_store.count(stored, BACKLOG) == BACKLOG:
            return True
        return not self._verified and self._searches > 1 and vector_store.count(0, LARGE) == LARGE

    def behind(self, vector_store: VectorStore) -> bool:
        return self._damaged or bool(
            vector_store.count(vector_store.stored(self._place), 1) or vector_store.removed()
        )

    def sync(self, vector_store: VectorStore, *, keep: bool = False) -> bool:
        """Bring Chroma up to date, rebuilding it if it is damaged. False if it is unavailable or busy."""
        if time.monotonic() < self._retry or not self._lock.acquire(timeout=RETRY):
            return False
        try:
            for _ in range(2):
                if self._closed:
                    break
                try:
                    return self._sync(vector_store)
                except (ChromaError, OSError) as error:
                    self._fail(error)
            self._retry = time.monotonic() + RETRY
            self._report(self.problem)
            return False
        finally:
            try:
                self._close_later(vector_store, keep)
            finally:
                self._lock.release()

    def sweep(self, used: set[str]) -> None:
        """Delete the local collections that no `VectorStore` uses and no process has open."""
        self._release()
        self._retry = 0.0
        for path in self._folder.glob("podium-*"):
            if path.is_dir() and path.name not in used:
                with suppress(Timeout), FileLock(f"{path}.lock", timeout=0, mode=0o600):
                    shutil.rmtree(path, ignore_errors=True)
                    for suffix in (".lock", ".sync"):
                        with suppress(OSError):
                            path.with_suffix(suffix).unlink()

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        if not self._release(wait=3) and (chroma := self._chroma):
            chroma.kill()
            self._release(wait=3)

    def _sync(self, vector_store: VectorStore) -> bool:
        if self._chroma and self._chroma.name != vector_store.name:
            self._close_chroma()
        if self._verified and not self.behind(vector_store):
            return True
        # A server takes many clients, but only one at a time may record how far it is filled.
        lock = FileLock(private_folder(self._folder) / f"{vector_store.name}.sync", mode=0o600)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return False
        try:
            if not self._chroma:
                wipe = self._damaged
                self._chroma = Chroma(self._folder, vector_store.name)
                if not self._chroma.open(self.url, self._token, wipe=wipe):
                    self._close_chroma()
                    return False
                if wipe:
                    vector_store.mark_stored(self._place, 0)
                    self._report("The memory index was damaged, and is being rebuilt. Nothing is lost.")
                self._damaged = False
            return self._fill(vector_store, self._chroma)
        finally:
            lock.release()

    def _fill(self, vector_store: VectorStore, chroma: Chroma) -> bool:
        stored = vector_store.stored(self._place)
        while block := vector_store.block(stored):
            if self._closed:
                return False
            stored, seqs, vectors = block
            chroma.put(seqs, vectors)
            vector_store.mark_stored(self._place, stored)
        while seqs := vector_store.removed():
            chroma.delete(seqs)
            vector_store.mark_removed(seqs)
        if not self._verified:
            count, sample = chroma.count(), vector_store.block(0, 1)
            if count != vector_store.expected(stored) or (
                count and sample and not chroma.nearest(sample[2], 1)
            ):
                raise ChromaError("it does not hold what was stored")
        self._verified, self.problem = True, ""
        return True

    def _fail(self, error: Exception) -> None:
        # A server that cannot be reached is not damaged.
        self._damaged = not self.url or "does not hold" in str(error)
        cause = one_line(str(error).replace(self.url or "\0", "the server"), 160).rstrip(".")
        fix = "Check PODIUM_CHROMA_URL" if self.url else "Run `podium memory rebuild`"
        self.problem = f"Chroma is unavailable ({cause}). Memory still works, more slowly when large. {fix}."
        self._close_chroma()

    def _close_later(self, vector_store: VectorStore, keep: bool) -> None:
        """Close Chroma after a delay, or at once if the collection is small and nobody is searching it."""
        if not self._chroma:
            return
        large = vector_store.count(0, LARGE) == LARGE
        if self._timer:
            self._timer.cancel()
        if self._closed or not (keep or large):
            self._close_chroma()
            return
        self._timer = threading.Timer(LINGER * (15 if large else 1), self._release)
        self._timer.daemon = True
        self._timer.start()

    def _release(self, wait: float = RETRY) -> bool:
        if not self._lock.acquire(timeout=wait):
            return False
        try:
            self._close_chroma()
        finally:
            self._lock.release()
        return True

    def _close_chroma(self) -> None:
        chroma, self._chroma, self._verified = self._chroma, None, False
        if chroma:
            chroma.close()

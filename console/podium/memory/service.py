"""Long-term memory: what tasks did, facts, and project documents. See docs/reference/memory.md."""

import asyncio
import builtins
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar, get_args

from podium.core.errors import PodiumError, UsageError
from podium.core.memory_scope import SHARED, scope_named
from podium.core.text import clean, clip, one_line, redact
from podium.memory import file_stamps, keyword_search, ranking
from podium.memory.items import IndexReport, Item, Kind, Progress
from podium.memory.store import Store
from podium.memory.vector_indexes import VectorIndexes
from podium.search.capability_search import CapabilitySearch
from podium.search.embedder import DEFAULT, Embedder
from podium.search.vector_cache import VectorCache
from podium.storage.paths import Paths

if TYPE_CHECKING:
    from podium.memory.file_indexer import FileIndexer

__all__ = ["IndexReport", "Item", "Memory"]

MAX_TEXT = 100_000
MAX_QUERY = 2000
CANDIDATES = 30
RECALL_DEADLINE = 15.0
REREAD = 2.0
"""Seconds after which a search starts on no more changed files. The rest are left out meanwhile."""

P = ParamSpec("P")
T = TypeVar("T")


class Memory:
    """Stores, searches and forgets items. The `report` and `progress` callbacks run on the event loop.

    A method that is given a `scope` sees that scope's items and the workspace's, and changes only the former.
    """

    place = ""
    """See `FileIndexer.place`."""

    def __init__(
        self,
        paths: Paths,
        env: Mapping[str, str],
        *,
        embedder: str | None = None,
        report: Callable[[str], None] | None = None,
        secrets: Collection[str] = (),
        deny: Collection[str] = (),
        store: Store | None = None,
    ) -> None:
        self._secrets, self._deny = secrets, deny
        self.paths = paths
        self.store = store or Store(paths.data / "memory" / "memory.db", paths.root)
        self.embedder = Embedder(env.get("PODIUM_EMBEDDER") or embedder or DEFAULT, paths, env, self.report)
        self.vectors = VectorIndexes(self.store, self.embedder, env, self.report)
        self._databases = [self.store.db]
        self.closed = False
        self._report = report
        self._reported: set[str] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    def capability_search(self) -> CapabilitySearch:
        """A search over tools, agents and skills that shares this memory's embedder and is closed with it."""
        cache = VectorCache(self.store.db.path.with_name("catalogue.db"), self.store.space, self.report)
        self._databases.append(cache.db)
        return CapabilitySearch(self.embedder, cache, self.off_loop)

    async def add(
        self,
        text: str,
        *,
        kind: Kind = "fact",
        source: str = "user",
        scope: str | None = None,
        run: str | None = None,
        replaces: str | None = None,
        key: str | None = None,
        used: Mapping[str, str | None] | None = None,
    ) -> Item:
        """`scope` may also be `user`. For `used`, see `retirement.basis_of`."""
        _check("kind", kind, get_args(Kind))
        store = self._within(None if scope in SHARED else scope)
        scope = store.scope or scope or "workspace"
        item = Item("", _text(redact(text, self._secrets)), clean(source), kind, scope, run, time.time())
        return await self._with_index_repair(store.add, item, replaces, key, used)

    async def search(self, query: str, *, limit: int = 10, scope: str | None = None) -> builtins.list[Item]:
        found = await self._ranked(self._within(scope), query, max(CANDIDATES, limit), patient=True)
        return [item for item in found if item.score >= ranking.SEARCH_FLOOR][: max(limit, 0)]

    async def recall(
        self,
        query: str,
        *,
        scope: str | None = None,
        budget_tokens: int = 600,
        exclude_run: str | None = None,
        exclude_tasks_of: Collection[str] = (),
        tasks: bool = True,
        allowed: Callable[[Item], bool] = lambda _: True,
    ) -> builtins.list[Item]:
        """The relevant items that fit the budget whole, best first. Never raises."""
        try:
            if budget_tokens <= 0:
                return []
            store = self._within(scope)
            found = await self._ranked(
                store, query, CANDIDATES * 2, exclude_run, exclude_tasks_of, patient=False
            )
            found = [i for i in found if i.score >= ranking.FLOOR and (tasks or i.kind != "task")]
            behind = (
                await self.off_loop(lambda: [store.sources_of(i) if i.basis else [] for i in found])
                if found
                else []
            )
        except Exception as error:
            self.report(f"Nothing was recalled. {one_line(str(error), 300)}")
            return []
        # A task memory may repeat a passage, so it is held to the same rules.
        pairs = zip(found, behind, strict=True)
        found = [
            item for item, sources in pairs if sources is not None and all(map(allowed, [item, *sources]))
        ]
        return ranking.within_budget(found, budget_tokens)

    async def list(
        self, kind: Kind | None = None, limit: int | None = None, *, scope: str | None = None
    ) -> builtins.list[Item]:
        """Newest first."""
        if kind is not None:
            _check("kind", kind, get_args(Kind))
        return await self.off_loop(self._within(scope).newest, kind, limit)

    async def get(self, id: str, *, scope: str | None = None) -> Item:
        return await self.off_loop(self._within(scope).get, id)

    async def edit(self, id: str, text: str, *, scope: str | None = None) -> Item:
        return await self._with_index_repair(self._within(scope).edit, id, _text(redact(text, self._secrets)))

    async def forget(self, id: str, *, scope: str | None = None) -> Item:
        return await self._with_index_repair(self._within(scope).forget, id)

    async def own(self, scope: str) -> builtins.list[Item]:
        """A scope's items, without the workspace's."""
        return await self.off_loop(self._within(scope).own)

    async def erase(self, scope: str) -> builtins.list[Item]:
        """Delete everything of a scope, and return its items."""
        return await self._with_index_repair(self._within(scope).erase)

    async def forget_run(self, run: str) -> builtins.list[Item]:
        return await self._with_index_repair(self.store.forget_run, run)

    async def index(
        self,
        path: str | Path,
        progress: Progress | None = None,
        deny: Collection[str] = (),
        *,
        scope: str | None = None,
    ) -> IndexReport:
        """Index a file or folder. Files that the `deny` rules hide from agents are left out."""

        def work() -> IndexReport:
            store = self._within(scope)
            report = self._indexer(store, deny).index(path, self._relay(progress))
            self.vectors.catch_up(store, self._relay(progress))
            return report

        return await self._with_index_repair(work)

    async def rebuild(self, progress: Progress | None = None, *, scope: str | None = None) -> int:
        """Rebuild this workspace's indexes from the stored text. Return how many items it has."""

        def work() -> int:
            store = self._within(scope)
            self.store.rebuild_words()
            self.vectors.rebuild(store, self._relay(progress))
            return store.count()

        return await self.off_loop(work)

    async def refresh(self) -> None:
        """Fetch other machines' changes. This does nothing outside a cluster."""

    async def catch_up(self) -> None:
        """Embed what is new and store it in Chroma. A failure is reported, not raised."""
        try:
            await self.off_loop(self.vectors.catch_up, self.store, self._relay(None))
        except PodiumError as error:
            self.report(str(error))

    async def status(self) -> tuple[bool, str]:
        """Whether memory works as configured, and a line that says how. Repairs the index if it must."""
        try:
            return await self.off_loop(self.vectors.status)
        except PodiumError as error:
            return False, str(error)

    async def close(self) -> None:
        def work() -> None:
            self.vectors.close()
            for database in self._databases:
                database.close()

        self.closed = True
        self.embedder.close()
        await asyncio.to_thread(work)

    async def off_loop(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        self._loop = asyncio.get_running_loop()
        return await asyncio.to_thread(work, *args, **kwargs)

    def report(self, line: str) -> None:
        """Tell the user, once, from any thread."""
        if line and self._report and not self.closed and line not in self._reported:
            self._reported.add(line)
            self._on_loop(self._report, line)

    async def _with_index_repair(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on a thread. If the keyword index is damaged, rebuild it and run `work` again."""
        try:
            return await self.off_loop(work, *args, **kwargs)
        except PodiumError as error:
            if type(error.__cause__) is not sqlite3.DatabaseError:
                raise
        await self.off_loop(self.store.rebuild_words)
        result = await self.off_loop(work, *args, **kwargs)
        self.report("Memory's keyword index was damaged, and has been rebuilt.")
        return result

    def _within(self, scope: str | None) -> Store:
        return self.store if scope is None else self.store.within(scope_named(scope))

    def _indexer(self, store: Store, deny: Collection[str] = ()) -> "FileIndexer":
        from podium.memory.file_indexer import FileIndexer

        return FileIndexer(store, self.paths.root, self._secrets, (*self._deny, *deny), self.place)

    def _follow_files(self, store: Store) -> set[str]:
        """Read the indexed files that have changed. Return those that there was no time for."""
        left, deadline = set[str](), time.monotonic() + REREAD
        for layer in store.layers if store.db.path.exists() else ():
            for name in file_stamps.changed(layer.stamps(), self.paths.root, self.place):
                if time.monotonic() < deadline:
                    self._indexer(layer).read_again(name)
                else:
                    left.add(name)
        return left

    async def _ranked(
        self,
        store: Store,
        query: str,
        limit: int,
        but_run: str | None = None,
        but_tasks: Collection[str] = (),
        *,
        patient: bool,
    ) -> builtins.list[Item]:
        query = clean(clip(query, MAX_QUERY)).strip()
        if not query:
            return []
        stale = await self._with_index_repair(self._follow_files, store)
        matches = await self._with_index_repair(self._match, store, query, limit, but_run, but_tasks)
        if matches is None:
            return []
        near: dict[int, float] = {}
        if not self.embedder.off:
            try:
                async with asyncio.timeout(RECALL_DEADLINE * (4 if patient else 1)):
                    models = self.vectors.near(store, query, matches, limit, patient)
                    while (more := await self.off_loop(lambda: next(models, None))) is not None:
                        near |= more
            except Exception as error:
                cause = one_line(str(error), 200) or "it took too long"
                self.report(f"Search by meaning failed ({cause}), so this search was by keyword.")
        found = await self.off_loop(ranking.scored, store, matches, near)
        if not stale:
            return found

        def current(item: Item) -> bool:
            return all(each.file not in stale for each in (item, *(store.sources_of(item) or ())))

        return await self.off_loop(lambda: [item for item in found if current(item)])

    def _match(
        self, store: Store, query: str, limit: int, but_run: str | None, but_tasks: Collection[str]
    ) -> keyword_search.Matches | None:
        if store.is_empty(but_run):
            return None
        self.store.upgrade_words()
        skip = self.store.of_run(but_run).union(*(self.store.of_run(run, "task") for run in but_tasks))
        return keyword_search.match(store, query, limit, skip)

    def _relay(self, progress: Progress | None) -> Progress:
        def relay(done: int, total: int, what: str) -> None:
            if self.closed:
                raise PodiumError("Indexing was interrupted. Run it again to continue where it stopped.")
            if progress:
                self._on_loop(progress, done, total, what)

        return relay

    def _on_loop(self, callback: Callable[..., None], *args: object) -> None:
        if self._loop:
            with suppress(RuntimeError):  # The loop has closed, and nobody is left to tell.
                self._loop.call_soon_threadsafe(callback, *args)


def _text(text: str) -> str:
    text = clean(text).replace("\0", "").strip()
    if not text:
        raise UsageError("There is nothing to remember: the text is empty.")
    if len(text) > MAX_TEXT:
        raise UsageError(
            f"A memory holds at most {MAX_TEXT:,} characters. Use `podium memory index` on a file."
        )
    return text


def _check(what: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise UsageError(f"'{one_line(str(value), 40)}' is not a {what} of memory. Use {', '.join(known)}.")

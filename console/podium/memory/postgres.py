"""A cluster's memory. Postgres holds the text; each home searches a copy, refreshed before every use."""

import asyncio
import builtins
from collections.abc import Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from podium.core.errors import PodiumError
from podium.core.text import digest
from podium.journal.factory import Cluster, load_extra
from podium.memory.items import IndexReport, Item, Kind, Progress
from podium.memory.replica import Change, Replica
from podium.memory.service import RECALL_DEADLINE, Memory
from podium.workspace.workspace import Workspace

if TYPE_CHECKING:
    from podium.journal.postgres.connection import Connection, Database

T = TypeVar("T")

_BATCH = 500
_PUSH = """
    INSERT INTO memories (project, kind, key, body)
    SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[])
    ON CONFLICT (project, kind, key) DO UPDATE SET body = excluded.body, version = excluded.version
    WHERE memories.body IS NOT NULL OR memories.kind <> 'items'"""
"""A forgotten item stays so, whatever a stale copy says."""
_PULL = (
    "SELECT version, kind, key, body FROM memories WHERE project = $1 AND version > $2 ORDER BY 1 LIMIT $3"
)


def open_memory(workspace: Workspace, report: Callable[[str], None], secrets: Collection[str]) -> Memory:
    embedder = workspace.settings.memory.embedder
    options: dict[str, Any] = {"embedder": embedder, "report": report, "secrets": secrets}
    if cluster := Cluster.find(workspace.root, workspace.env):
        return SharedMemory(cluster, workspace, options)
    return Memory(workspace.paths, workspace.env, **options)


class SharedMemory(Memory):
    def __init__(self, cluster: Cluster, workspace: Workspace, options: Mapping[str, Any]) -> None:
        # A new password must not leave an old copy behind.
        name = digest(f"{cluster.database.rpartition('@')[2].partition('?')[0]} {cluster.project}")[:16]
        self._replica = Replica(workspace.paths.data / f"memory-{name}" / "memory.db")
        super().__init__(workspace.paths, workspace.env, store=self._replica, **options)
        self._cluster = cluster
        self._database: Database | None = None
        self._turn = asyncio.Lock()

    async def refresh(self) -> None:
        await self._sync()
        if self._semantic:
            await self.catch_up()

    async def _sync(self) -> None:
        async with self._turn:
            if self._database is None:
                module = await load_extra("podium.journal.postgres.connection", "asyncpg")
                self._database = await module.Database.open(self._cluster.database, size=1)
            database, replica, project = self._database, self._replica, self._cluster.project
            assert database is not None
            seen = await self.off_loop(replica.position, database.identity)
            while (pending := await self.off_loop(replica.pending, _BATCH))[1]:
                await self._push(database, pending[1])
                await self.off_loop(replica.sent, pending[0])
            while rows := await database.rows(_PULL, project, seen, _BATCH):
                seen = rows[-1][0]
                await self.off_loop(replica.apply, [(kind, key, body) for _, kind, key, body in rows], seen)

    async def _push(self, database: "Database", changes: builtins.list[Change]) -> None:
        project = self._cluster.project

        async def work(connection: "Connection") -> None:
            async with connection.transaction():
                # Versions must become visible in order, or a copy could read past one for good.
                lock = "SELECT pg_advisory_xact_lock(hashtextextended('podium memory ' || $1, 0))"
                await connection.execute(lock, project)
                await connection.execute(_PUSH, project, *zip(*changes, strict=True))

        await database.run(work)

    async def _reading(self, work: Callable[[], Awaitable[T]]) -> T:
        await self._sync()
        return await work()

    async def _writing(self, work: Callable[[], Awaitable[T]]) -> T:
        """If Postgres fails halfway, the change waits in the copy and goes out with the next use."""
        result = await self._reading(work)
        await self._sync()
        return result

    async def recall(self, query: str, **options: Any) -> builtins.list[Item]:
        try:
            await asyncio.wait_for(self._sync(), RECALL_DEADLINE)
        except (PodiumError, TimeoutError) as error:
            # The copy may hold what has been forgotten since.
            self.report(f"Nothing was recalled. {str(error) or 'The shared memory took too long to read.'}")
            return []
        return await super().recall(query, **options)

    async def search(self, query: str, *, limit: int = 10) -> builtins.list[Item]:
        return await self._reading(lambda: Memory.search(self, query, limit=limit))

    async def list(self, kind: Kind | None = None, limit: int | None = None) -> builtins.list[Item]:
        return await self._reading(lambda: Memory.list(self, kind, limit))

    async def get(self, id: str) -> Item:
        return await self._reading(lambda: Memory.get(self, id))

    async def rebuild(self, progress: Progress | None = None) -> int:
        return await self._reading(lambda: Memory.rebuild(self, progress))

    async def status(self) -> tuple[bool, str]:
        try:
            return await self._reading(lambda: Memory.status(self))
        except PodiumError as error:
            return False, str(error)

    async def add(self, text: str, **fields: Any) -> Item:
        return await self._writing(lambda: Memory.add(self, text, **fields))

    async def edit(self, id: str, text: str) -> Item:
        return await self._writing(lambda: Memory.edit(self, id, text))

    async def forget(self, id: str) -> Item:
        return await self._writing(lambda: Memory.forget(self, id))

    async def forget_run(self, run: str) -> builtins.list[Item]:
        return await self._writing(lambda: Memory.forget_run(self, run))

    async def index(
        self, path: str | Path, progress: Progress | None = None, deny: Collection[str] = ()
    ) -> IndexReport:
        return await self._writing(lambda: Memory.index(self, path, progress, deny))

    async def close(self) -> None:
        await super().close()
        if self._database:
            await self._database.close()

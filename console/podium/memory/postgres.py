"""A cluster's memory. Postgres holds the text, and a local copy is synced before every use."""

import asyncio
import builtins
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from podium.core.errors import PodiumError
from podium.core.text import digest
from podium.journal.factory import Cluster, load_extra
from podium.memory.items import Item
from podium.memory.replica import Change, Replica
from podium.memory.service import RECALL_DEADLINE, Memory
from podium.workspace.workspace import Workspace

if TYPE_CHECKING:
    from podium.journal.postgres.connection import Connection, Database

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])

_BATCH = 500
_PUSH = """
    INSERT INTO memories (project, kind, key, body)
    SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[])
    ON CONFLICT (project, kind, key) DO UPDATE SET body = excluded.body, version = excluded.version
    WHERE memories.body IS NOT NULL OR memories.kind <> 'items'"""
"""The WHERE clause keeps a stale copy from restoring a forgotten item."""
_PULL = (
    "SELECT version, kind, key, body FROM memories WHERE project = $1 AND version > $2 ORDER BY 1 LIMIT $3"
)


def open_memory(workspace: Workspace, report: Callable[[str], None], secrets: Collection[str]) -> Memory:
    embedder = workspace.settings.memory.embedder
    options: dict[str, Any] = {
        "embedder": embedder,
        "report": report,
        "secrets": secrets,
        "deny": workspace.settings.permissions.deny,
    }
    if cluster := Cluster.find(workspace.root, workspace.env):
        return SharedMemory(cluster, workspace, options)
    return Memory(workspace.paths, workspace.env, **options)


def _synced(method: Method, *, writes: bool = False) -> Method:
    """Sync before the method, and after it if it writes. An unsent change goes with the next sync."""

    async def synced(self: "SharedMemory", *args: Any, **kwargs: Any) -> Any:
        await self._sync()
        result = await method(self, *args, **kwargs)
        if writes:
            await self._sync()
        return result

    return cast(Method, synced)


class SharedMemory(Memory):
    def __init__(self, cluster: Cluster, workspace: Workspace, options: Mapping[str, Any]) -> None:
        # A new password must not leave an old copy behind.
        name = digest(f"{cluster.database.rpartition('@')[2].partition('?')[0]} {cluster.project}")[:16]
        self._replica = Replica(workspace.paths.data / f"memory-{name}" / "memory.db")
        super().__init__(workspace.paths, workspace.env, store=self._replica, **options)
        self._cluster = cluster
        self.place = digest(f"{socket.gethostname()} {workspace.root}")[:16]
        self._database: Database | None = None
        self._turn = asyncio.Lock()

    async def refresh(self) -> None:
        await self._sync()
        if self.vectors.in_use:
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

    async def recall(self, query: str, **options: Any) -> builtins.list[Item]:
        try:
            await asyncio.wait_for(self._sync(), RECALL_DEADLINE)
        except (PodiumError, TimeoutError) as error:
            # The copy may hold what has been forgotten since.
            self.report(f"Nothing was recalled. {str(error) or 'The shared memory took too long to read.'}")
            return []
        return await super().recall(query, **options)

    search = _synced(Memory.search, writes=True)
    own = _synced(Memory.own)
    erase = _synced(Memory.erase, writes=True)
    list = _synced(Memory.list)
    get = _synced(Memory.get)
    rebuild = _synced(Memory.rebuild)
    add = _synced(Memory.add, writes=True)
    edit = _synced(Memory.edit, writes=True)
    forget = _synced(Memory.forget, writes=True)
    forget_run = _synced(Memory.forget_run, writes=True)
    index = _synced(Memory.index, writes=True)

    async def status(self) -> tuple[bool, str]:
        try:
            return await _synced(Memory.status)(self)
        except PodiumError as error:
            return False, str(error)

    async def close(self) -> None:
        await super().close()
        if self._database:
            await self._database.close()

"""Cluster mode: listing workers, running one, and a trial cluster on this machine."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podium.core.errors import UsageError
from podium.journal.factory import VARIABLES, Cluster, load_extra
from podium.workspace.workspace import Workspace

if TYPE_CHECKING:
    from podium.drivers.temporal.dev_cluster import DevCluster
    from podium.drivers.temporal.worker import Worker

__all__ = ["DevCluster", "dev_cluster", "list_workers", "open_worker", "require_cluster"]


def require_cluster(workspace: Workspace) -> Cluster:
    if found := Cluster.find(workspace.root, workspace.env):
        return found
    raise UsageError(
        f"This needs a cluster. Set {', '.join(VARIABLES)}, in your shell or a trusted .env; "
        "`podium cluster` starts a trial cluster and prints them."
    )


async def list_workers(cluster: Cluster) -> list[dict[str, Any]]:
    """The project's workers, as `podium workers --json` prints them. Only Postgres is contacted."""
    await load_extra("podium.journal.postgres.workers", "asyncpg")
    from podium.journal.postgres.connection import Database
    from podium.journal.postgres.workers import WorkerTable

    database = await Database.open(cluster.database)
    try:
        cards = await WorkerTable(database, cluster.project).workers()
    finally:
        await database.close()
    return [asdict(card) | {"state": "draining" if card.draining else "up"} for card in cards]


@asynccontextmanager
async def open_worker(
    workspace: Workspace, listener: Callable[[str | None], None], **options: Any
) -> AsyncIterator["Worker"]:
    """Connect a worker, ready to `run`. `options` are `WorkerOptions`, and `listener` gets its notices."""
    cluster = require_cluster(workspace)
    await load_extra("podium.drivers.temporal.worker", "asyncpg", "temporalio")
    from podium.drivers.temporal.connections import Connections
    from podium.drivers.temporal.worker import Worker, WorkerOptions
    from podium.runtime.runtime import Runtime

    connections = await Connections.open(cluster, workspace)
    runtime = Runtime(workspace)
    runtime.subscribe(listener)
    try:
        yield Worker(connections, runtime, WorkerOptions(**options))
    finally:
        await runtime.close()
        await connections.journal.close()


async def dev_cluster(workspace: Workspace, programs: Path | None) -> "DevCluster":
    """A trial cluster, not yet started. `programs` is the folder that holds temporal and initdb."""
    await load_extra("podium.drivers.temporal.worker", "asyncpg", "temporalio")
    from podium.drivers.temporal.dev_cluster import DevCluster

    return DevCluster(workspace.paths.folder("cluster"), programs)

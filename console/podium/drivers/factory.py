"""Choosing the driver."""

from collections.abc import Callable, Sequence
from typing import Any

from podium.core.errors import UsageError
from podium.drivers.base import Driver
from podium.drivers.local import LocalDriver
from podium.journal.factory import Cluster, load_extra, open_journal
from podium.runtime.runtime import Runtime
from podium.workspace.workspace import Workspace


async def open_driver(
    workspace: Workspace, *, interactive: bool = False, tools: Sequence[Callable[..., Any]] = ()
) -> Driver:
    if cluster := Cluster.find(workspace.root, workspace.env):
        if tools:
            raise UsageError(
                "Python functions cannot be tools on a cluster, because its workers are other processes. "
                "Serve them from an MCP server, or run without the cluster."
            )
        await load_extra("podium.drivers.temporal.driver", "asyncpg", "temporalio")
        from podium.drivers.temporal.driver import TemporalDriver

        return await TemporalDriver.open(cluster, workspace, interactive=interactive)
    journal = await open_journal(workspace.paths, workspace.env)
    try:
        return LocalDriver(journal, Runtime(workspace, interactive=interactive, tools=tools))
    except BaseException:
        await journal.close()
        raise

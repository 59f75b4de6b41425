"""The table of executors: which one does a task, and their lifetime."""

import asyncio

from podium.core.state import Task
from podium.executors.base import Executor
from podium.executors.direct import DirectExecutor
from podium.executors.merge import MergeExecutor
from podium.executors.tool_step import ToolStepExecutor
from podium.executors.worktree_commands import SetupExecutor
from podium.journal.run_log import RunLog
from podium.journal.waiting import until
from podium.runtime.runtime import Runtime
from podium.workspace.library_imports import load_sdk

EXECUTORS: dict[str, type[Executor] | str] = {
    "tool": ToolStepExecutor,
    "setup": SetupExecutor,
    "merge": MergeExecutor,
    "direct": DirectExecutor,
    "local": "podium.executors.a2a.local_executor:LocalExecutor",
    "remote": "podium.executors.a2a.remote_executor:RemoteExecutor",
    "acp": "podium.executors.acp.executor:AcpExecutor",
}
"""One that is slow to import is given by name, and imported on first use, off the event loop."""
_IDLE_SECONDS = 0.1


def executor_name(task: Task) -> str:
    """The row of `EXECUTORS` for a task that has started."""
    if task.kind == "tool":
        return task.role if task.role in ("setup", "merge") else "tool"
    if task.outside:
        return "acp"
    return "remote" if task.remote else "direct" if task.parent is None else "local"


class Executors:
    """Builds each executor on first use. A driver or a worker owns one of these, and closes it."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._built: dict[str, Executor] = {}
        self._importing = asyncio.Lock()
        self._preloading: asyncio.Task[None] | None = None

    async def get(self, name: str) -> Executor:
        if name not in self._built:
            row = EXECUTORS[name]
            if isinstance(row, str):
                async with self._importing:
                    row = await asyncio.to_thread(load_sdk, row)
            assert not isinstance(row, str)
            if name not in self._built:
                self._built[name] = row(self.runtime)
        return self._built[name]

    def preload_tools(self, log: RunLog) -> None:
        """Import the MCP SDK while every task waits for its model, so that first tool calls need not wait."""

        async def preload() -> None:
            state = log.state
            await until(log, lambda: all(state.tasks[name].exchange for name in state.working))
            # Long enough for the requests to be sent, and for a run that is nearly over to end.
            await asyncio.sleep(_IDLE_SECONDS)
            if state.working:
                await self.runtime.mcp.warm()

        self._preloading = self._preloading or asyncio.create_task(preload())

    async def release(self, run: str) -> None:
        await asyncio.gather(*(executor.release(run) for executor in self._built.values()))

    async def close(self) -> None:
        if self._preloading:
            self._preloading.cancel()
        await asyncio.gather(*(executor.close() for executor in self._built.values()))

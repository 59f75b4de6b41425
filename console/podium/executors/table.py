"""The table of executors: which one does a task, and their lifetime."""

import asyncio
import pkgutil

from podium.core.state import Task
from podium.executors.base import Executor
from podium.executors.direct import DirectExecutor
from podium.executors.merge import MergeExecutor
from podium.executors.tool_step import ToolStepExecutor
from podium.executors.worktree_commands import SetupExecutor
from podium.runtime.runtime import Runtime

EXECUTORS: dict[str, type[Executor] | str] = {
    "tool": ToolStepExecutor,
    "setup": SetupExecutor,
    "merge": MergeExecutor,
    "direct": DirectExecutor,
    "local": "podium.executors.a2a.local_executor:LocalExecutor",
    "remote": "podium.executors.a2a.remote_executor:RemoteExecutor",
}
"""One that is slow to import is given by name, and imported on first use, off the event loop."""


def executor_name(task: Task) -> str:
    """The row of `EXECUTORS` for a task that has started."""
    if task.kind == "tool":
        return task.role if task.role in ("setup", "merge") else "tool"
    return "remote" if task.remote else "direct" if task.parent is None else "local"


class Executors:
    """Builds each executor on first use. A driver or a worker owns one of these, and closes it."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._built: dict[str, Executor] = {}
        self._importing = asyncio.Lock()

    async def get(self, name: str) -> Executor:
        if name not in self._built:
            row = EXECUTORS[name]
            if isinstance(row, str):
                async with self._importing:
                    row = await asyncio.to_thread(pkgutil.resolve_name, row)
            assert not isinstance(row, str)
            if name not in self._built:
                self._built[name] = row(self.runtime)
        return self._built[name]

    async def close(self) -> None:
        await asyncio.gather(*(executor.close() for executor in self._built.values()))

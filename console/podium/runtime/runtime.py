"""Builds, reloads and closes the services of one workspace."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from podium.core.placement import worktree_name
from podium.core.state import State, Task
from podium.hooks.runner import HookRunner
from podium.journal.base import Journal
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment
from podium.memory.postgres import open_memory
from podium.models.client import Models
from podium.models.types import ModelConfig
from podium.runtime.notices import Notices
from podium.runtime.reloader import ConfigReloader
from podium.team.inventory import Inventory
from podium.team.registry import Registry
from podium.telemetry import log_file
from podium.telemetry.recorder import Recorder
from podium.tools.environment import ToolEnvironment
from podium.tools.gate import Gate
from podium.tools.shell_runs import ShellRuns
from podium.workspace.workspace import Workspace
from podium.worktrees.repository import run_folder


def model_config(workspace: Workspace) -> ModelConfig:
    settings = workspace.settings
    options = {name: each.model_dump(exclude_none=True) for name, each in settings.model_options.items()}
    return ModelConfig(workspace.env, settings.models, options, workspace.paths.cache)


class Runtime:
    """Create it on the event loop. Services load and start on first use."""

    def __init__(
        self, workspace: Workspace, *, interactive: bool = False, tools: Sequence[Callable[..., Any]] = ()
    ) -> None:
        """`tools` are plain typed functions, offered as the MCP server `python`."""
        in_process = {}
        if tools:
            from podium.tools import python_tools

            in_process[python_tools.SERVER] = python_tools.build_server(tools)
        self.workspace = workspace
        self.has_python_tools = bool(tools)
        notices = Notices()
        self.subscribe, self.tell = notices.subscribe, notices.tell
        self.secrets = set(workspace.secrets)
        """Values to redact. It only grows, since a key that was removed from a file is still secret."""
        log_file.hide(self.secrets)
        self.models = Models(model_config(workspace))
        self._mcp_options = {
            "on_change": self.tell,
            "interactive": interactive,
            "secrets": self.secrets,
            "in_process": in_process,
        }
        self._environments: dict[Path, ToolEnvironment] = {}
        self.environment = self.environment_for(workspace.root)
        """The tools of the workspace's own folder."""
        self.mcp = self.environment.mcp
        loop = asyncio.get_running_loop()

        def report(line: str) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self.tell, line)

        self.memory = open_memory(workspace, report, self.secrets)
        self.search = self.memory.capability_search()
        self.registry = Registry(workspace, self.tell)
        self._recorder = Recorder(workspace)
        self._reloader = ConfigReloader(self.tell)
        self._inventory: Inventory | None = None
        self._retired: list[Models] = []

    @property
    def inventory(self) -> Inventory:
        versions = (self.mcp.version, self.registry.version)
        if self._inventory is None or self._inventory.versions != versions:
            self._inventory = Inventory(versions, self.workspace, self.mcp, self.registry)
        return self._inventory

    def environment_for(self, workdir: Path) -> ToolEnvironment:
        """The tools that act in a folder, under this workspace's settings and trust."""
        workdir = workdir.resolve()
        if workdir not in self._environments:
            self._environments[workdir] = ToolEnvironment(self.workspace, workdir, **self._mcp_options)
        return self._environments[workdir]

    def workdir_of(self, state: State, task: Task) -> Path:
        """The folder that a task's tools act in: the workspace, or its place in the task's worktree."""
        name = worktree_name(state, task)
        if not name or not state.branch:
            return self.workspace.root
        return run_folder(self.workspace, state.id) / name / state.branch.start.prefix

    def environment_of(self, segment: Segment) -> ToolEnvironment:
        """The tools that a segment's task uses."""
        if not segment.state.branch:
            return self.environment
        return self.environment_for(self.workdir_of(segment.state, segment.task))

    async def close_environments(self, folder: Path) -> None:
        """Stop the servers and jobs of the worktrees in a folder."""
        inside = [workdir for workdir in self._environments if workdir.is_relative_to(folder)]
        await asyncio.gather(*(self._environments.pop(workdir).close() for workdir in inside))

    @property
    def shells(self) -> list[ShellRuns]:
        """The background jobs of each working folder."""
        return [environment.shells for environment in self._environments.values()]

    def gate(self, segment: Segment, *, assume_yes: bool) -> Gate:
        return Gate(segment, self.environment_of(segment), assume_yes=assume_yes)

    def hooks(self, segment: Segment) -> HookRunner:
        environment = self.environment_of(segment) if self.workspace.hooks else self.environment
        return HookRunner(segment.log, segment.task, self.workspace, environment.config, segment)

    def run_log(self, journal: Journal, run: str, epoch: int | None = None) -> RunLog:
        """A log to write a run through: secrets are redacted, and its events are traced."""
        log = RunLog(journal, run, epoch=epoch, secrets=self.secrets)
        self._recorder.watch(log)
        return log

    async def refresh(self, force: bool = False) -> bool:
        """Apply changed configuration files, and return whether there were any. Broken ones are reported."""
        self.registry.follow_leases()
        self.registry.monitor.watch()
        if (new := await self._reloader.poll(self.workspace, force)) is None:
            return False
        if model_config(new) != model_config(self.workspace):
            self._retired.append(self.models)
            self.models = Models(model_config(new))
        self.workspace = new
        self.secrets |= new.secrets
        self.registry.update(new)
        self.registry.monitor.watch()
        for environment in list(self._environments.values()):
            await environment.reconfigure(new)
        self.tell()
        return True

    async def warm(self, model: str | None) -> None:
        """Load what a first message needs. It contacts no model."""
        if model:
            await self.models.warm(model)
            await self.models.info(model)

    async def close(self) -> None:
        servers = [environment.close() for environment in self._environments.values()]
        closing = (self.registry.close(), *servers, self.memory.close(), self._recorder.close())
        await asyncio.gather(*closing, *(each.close() for each in (self.models, *self._retired)))

"""Everything that a step may use, for one workspace."""

import asyncio
import importlib
import os
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from podium.core.errors import UsageError
from podium.executors.a2a.push_receiver import Receiver
from podium.memory.postgres import open_memory
from podium.models.client import Models
from podium.models.types import ModelConfig
from podium.search.capability_search import Catalogue
from podium.team.inventory import Inventory
from podium.team.registry import Registry
from podium.telemetry import log_file
from podium.tools.environment import ToolEnvironment
from podium.tools.mcp.manager import McpManager
from podium.workspace.workspace import Workspace

if TYPE_CHECKING:
    from podium.executors.a2a.local_executor import LocalAgents

_REFRESH_SECONDS = 1.0


def model_config(workspace: Workspace) -> ModelConfig:
    settings = workspace.settings
    options = {name: each.model_dump(exclude_none=True) for name, each in settings.model_options.items()}
    return ModelConfig(workspace.env, settings.models, options, workspace.paths.cache)


def _planted(loaded: Workspace) -> bool:
    """Whether it may hold a file that a sandboxed command made: one still there, or just swept."""
    from podium_servers.shell.process import configuration_disturbed

    return configuration_disturbed() or loaded.changed()


class Runtime:
    """Made on the event loop. Nothing heavy is loaded, and nothing is started, until it is needed."""

    def __init__(
        self, workspace: Workspace, *, interactive: bool = False, tools: Sequence[Callable[..., Any]] = ()
    ) -> None:
        """`tools` are plain typed functions, offered as the MCP server `python`."""
        in_process = {}
        if tools:
            from podium.tools import python_tools

            in_process[python_tools.SERVER] = python_tools.build_server(tools)
        self.workspace = workspace
        self.toolbox = ToolEnvironment(workspace)
        self.secrets = set(workspace.secrets)
        """Only ever grows: a key that was removed from a file is still a key."""
        log_file.hide(self.secrets)
        self.models = Models(model_config(workspace))
        self.hub = McpManager(
            workspace.paths,
            self.toolbox.config,
            workspace.servers,
            workspace.child_env,
            on_change=self.tell,
            interactive=interactive,
            secrets=self.secrets,
            in_process=in_process,
        )
        loop = asyncio.get_running_loop()

        def report(line: str) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self.tell, line)

        self.memory = open_memory(workspace, report, self.secrets)
        self.catalogue = Catalogue(self.memory)
        self.registry = Registry(workspace, self.tell)
        self.pushes = Receiver()
        self.windows: dict[str, int] = {}
        """Context windows that turned out smaller than was thought."""
        self._inventory: Inventory | None = None
        self._local: LocalAgents | None = None
        self._loaded: dict[str, ModuleType] = {}
        self._loading = asyncio.Lock()
        self._listeners: list[Callable[[str | None], None]] = []
        self._unheard: list[str] = []
        self._retired: list[Models] = []
        self._checked = time.monotonic()
        self._complaint = ""

    def subscribe(self, listener: Callable[[str | None], None]) -> Callable[[], None]:
        """A line is a notice for the user; None says that servers or agents changed."""
        self._listeners.append(listener)
        while self._unheard:
            listener(self._unheard.pop(0))
        return lambda: self._listeners.remove(listener)

    def tell(self, line: str | None = None) -> None:
        if line and not self._listeners:
            self._unheard.append(line)
        for listener in list(self._listeners):
            listener(line)

    @property
    def inventory(self) -> Inventory:
        versions = (self.hub.version, self.registry.version)
        if self._inventory is None or self._inventory.versions != versions:
            self._inventory = Inventory(versions, self.workspace, self.hub, self.registry)
        return self._inventory

    async def refresh(self, force: bool = False) -> bool:
        """Take up changed files. A broken podium.toml is reported, and the last good one stays in force."""
        self.registry.monitor.watch()
        if not force and time.monotonic() - self._checked < _REFRESH_SECONDS:
            return False
        self._checked, old = time.monotonic(), self.workspace
        if not await asyncio.to_thread(old.changed):
            return False
        try:
            new = await asyncio.to_thread(old.reload)
        except UsageError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                self.tell(f"{error} The earlier settings stay in force.")
            return False
        if await asyncio.to_thread(_planted, new):
            return False
        if model_config(new) != model_config(self.workspace):
            self._retired.append(self.models)
            self.models = Models(model_config(new))
        self.workspace, self.toolbox, self._complaint = new, ToolEnvironment(new), ""
        self.secrets |= new.secrets
        self.registry.update(new)
        self.registry.monitor.watch()
        await self.hub.reconfigure(self.toolbox.config, new.servers, new.child_env)
        self.tell()
        return True

    async def warm(self, model: str | None) -> None:
        """Load what a first message needs. It contacts no model."""
        if model:
            await self.models.warm(model)
            await self.models.info(model)

    async def load_a2a(self, module: str) -> ModuleType:
        """Import a module of `podium.executors.a2a` off the event loop."""
        if module not in self._loaded:
            os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
            async with self._loading:
                name = f"podium.executors.a2a.{module}"
                self._loaded[module] = await asyncio.to_thread(importlib.import_module, name)
        return self._loaded[module]

    async def local_agents(self) -> "LocalAgents":
        module = await self.load_a2a("local_executor")
        self._local = self._local or module.LocalAgents()
        return self._local

    async def close(self) -> None:
        self.pushes.close()
        closing = [
            self.registry.close(),
            self.hub.close(),
            self.memory.close(),
            *(each.close() for each in (self.models, *self._retired)),
        ]
        await asyncio.gather(*closing, *([self._local.close()] if self._local else []))

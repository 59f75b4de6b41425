"""Every MCP server behind one object: the bundled ones in memory, and the user's."""

import asyncio
import contextlib
import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from podium.core.errors import PodiumError, UsageError
from podium.core.text import suggest
from podium.storage.paths import Paths
from podium.tools.mcp import schemas
from podium.tools.mcp.connection import Connection, load_client
from podium.tools.mcp.prompts import typed_arguments
from podium.tools.mcp.transport_state import ServerContext
from podium.tools.mcp.types import (
    Elicit,
    FormReply,
    NeedsInput,
    NotSent,
    Progress,
    PromptInfo,
    ResourceInfo,
    ServerStatus,
    ToolInfo,
    ToolOutput,
)
from podium.workspace.specs import ServerSpec
from podium_servers import catalogue
from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

CALL_SECONDS = 300.0
"""For a server that sets no `timeout`."""
PROMPT_DISCOVERY_SECONDS = 20.0


class McpManager:
    """The lists are ready at once, from the bundled catalogue and the cache; servers start on first need.

    `on_change` is called on the event loop when a list or a server's state changes.
    `in_process` holds further servers, by name, which are connected in memory and outlast `reconfigure`.
    """

    def __init__(
        self,
        paths: Paths,
        bundled: ServerConfig,
        specs: Mapping[str, ServerSpec],
        child_env: Mapping[str, str],
        *,
        on_change: Callable[[], None] | None = None,
        interactive: bool = False,
        secrets: Collection[str] = (),
        in_process: Mapping[str, "MCPServer"] | None = None,
    ) -> None:
        for name in in_process or ():
            if name in specs and not specs[name].disabled:
                raise UsageError(
                    f"The MCP server '{name}' in {specs[name].source} has the same name as the server "
                    "for this program's tools. Rename it there."
                )
        self.tools: Mapping[str, ToolInfo] = {}
        self.prompts: Mapping[str, PromptInfo] = {}
        self.resources: Mapping[str, ResourceInfo] = {}
        """By URI, or by URI template."""
        self.version = 0
        self._on_change = on_change
        self._interactive = interactive
        self._context = ServerContext(paths, bundled, dict(child_env), secrets, in_process or {})
        self._connections: dict[str, Connection] = {}
        self._disabled: dict[str, ServerSpec] = {}
        self._retiring: dict[Connection, asyncio.Task[None]] = {}
        self._started = False
        self._build_connections(specs)

    def start(self) -> None:
        """Connects, in the background, to the servers whose lists are not known yet."""
        self._started = True
        for connection in self._connections.values():
            if connection.known.listing is None:
                connection.begin()

    async def discover(self, timeout: float) -> None:
        """Waits for those servers to list or fail. One that lets the time run out is not waited for again."""
        self.start()
        awaited = [c for c in self._connections.values() if c.known.listing is None and not c.known.silent]
        if any(not connection.settled.is_set() for connection in awaited):
            # Podium's own import time must not count against a server.
            await load_client()
        try:
            async with asyncio.timeout(timeout):
                for connection in awaited:
                    await connection.settled.wait()
        except TimeoutError:
            for connection in awaited:
                if not connection.settled.is_set():
                    connection.give_up_waiting()

    async def warm(self) -> None:
        """Does the imports that a first call needs, off the event loop."""
        await load_client()
        await asyncio.to_thread(importlib.import_module, "jsonschema")

    def validate(self, tool: str, arguments: Any) -> str | None:
        if tool not in self.tools:
            return f"There is no tool '{tool}'.{suggest(tool, self.tools)}"
        return schemas.problems(self.tools[tool].schema, arguments)

    async def connect(self, tool: str) -> None:
        """Makes the tool's server ready, or raises NotSent."""
        async with self._connections[self._tool(tool).server].use():
            # The cached list may have been out of date.
            self._tool(tool)

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        meta: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        elicit: Elicit | None = None,
        resume: tuple[dict[str, Any], FormReply] | None = None,
    ) -> ToolOutput | NeedsInput:
        """Raises NotSent or OutcomeUnknown. An error that the server answers with is a ToolOutput."""
        info = self._tool(tool)
        connection = self._connections[info.server]
        # The bundled shell enforces its own deadline, and then knows what became of the command.
        # A host program's function has no `timeout` setting, so only the run's limits bound it.
        untimed = (info.bundled and info.server == "shell") or info.server in self._context.in_process
        seconds = None if untimed else _seconds(connection)
        async with connection.use() as session:
            return await session.call(
                info.original,
                arguments,
                seconds=seconds,
                meta=meta,
                progress=progress,
                elicit=elicit,
                resume=resume,
            )

    async def read_resource(self, uri: str, server: str | None = None) -> ToolOutput:
        """A resource that cannot be had is an error output, since reading it changed nothing."""
        try:
            if not (server := server or next(iter(self.holders(uri)), None)):
                raise UsageError(f"No server lists it.{suggest(uri, self.resources)}")
            connection = self._connection(server)
            async with connection.use() as session, asyncio.timeout(_seconds(connection)):
                return await session.read_resource(uri)
        except PodiumError as error:
            return ToolOutput(f"Cannot read {uri}. {error}", is_error=True)
        except TimeoutError:
            return ToolOutput(f"Cannot read {uri}. Its server did not answer in time.", is_error=True)

    async def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> str:
        if (prompt := self.prompts.get(name)) is None:
            raise UsageError(f"There is no MCP prompt '{name}'.{suggest(name, self.prompts)}")
        given = {key: str(value) for key, value in (arguments or {}).items()}
        if missing := [a.name for a in prompt.arguments if a.required and a.name not in given]:
            raise UsageError(f"The prompt '{name}' needs a value for: {', '.join(missing)}.")
        connection = self._connections[prompt.server]
        try:
            async with connection.use() as session, asyncio.timeout(_seconds(connection)):
                return await session.get_prompt(prompt.original, given)
        except TimeoutError:
            raise PodiumError(f"The server '{prompt.server}' did not send the prompt in time.") from None

    async def prompt_from(self, name: str, typed: str) -> str:
        """The prompt, with its arguments as a person types them after a slash command."""
        if name not in self.prompts:
            await self.discover(PROMPT_DISCOVERY_SECONDS)
        prompt = self.prompts.get(name)
        return await self.get_prompt(name, typed_arguments(prompt, typed) if prompt else None)

    def instructions(self, server: str) -> str:
        """What a server says about using its tools, if anything."""
        connection = self._connections.get(server)
        return listing.instructions if connection and (listing := connection.known.listing) else ""

    def statuses(self) -> list[ServerStatus]:
        return [c.status() for c in self._connections.values()] + [_off(s) for s in self._disabled.values()]

    async def restart(self, name: str) -> None:
        """Returns once the server is ready or has failed. A call in flight gets OutcomeUnknown."""
        connection = self._connection(name)
        await connection.restart()
        await connection.settled.wait()

    async def check(self, name: str, timeout: float) -> ServerStatus:
        """Connects now, whatever the back-off, and reports what happened."""
        if name in self._disabled and name not in self._connections:
            return _off(self._disabled[name])
        connection = self._connection(name)
        await load_client()
        connection.begin(now=True)
        try:
            await asyncio.wait_for(connection.settled.wait(), timeout)
        except TimeoutError:
            detail = f"It did not answer in {timeout:g} s. Check that it is an MCP server, and see its log."
            return replace(connection.status(), state="failed", detail=detail)
        return connection.status()

    async def sign_in(self, name: str, show_url: Callable[[str], None]) -> ServerStatus:
        """Shows the address to visit, opens it too if interactive, and reconnects once the person is done."""
        spec = await self._configured(name)
        from podium.tools.mcp import handshake

        connection = self._connections[name]
        # The server's refusal says where to sign in, and for what.
        connection.begin(now=True)
        await connection.settled.wait()
        browser_env = self._context.child_env if self._interactive else None
        await handshake.sign_in(spec, self._context, show_url, browser_env)
        await self._replace(name)
        return self._connections[name].status()

    async def sign_out(self, name: str) -> None:
        spec = await self._configured(name)
        from podium.tools.mcp import handshake

        await handshake.sign_out(spec, self._context)

    async def reconfigure(
        self, bundled: ServerConfig, specs: Mapping[str, ServerSpec], child_env: Mapping[str, str]
    ) -> None:
        """Replaces the servers that changed. Each old one stops when its last call has ended."""
        self._context = replace(self._context, bundled=bundled, child_env=dict(child_env))
        for connection in self._build_connections(specs):
            self._retire(connection)
        if self._started:
            self.start()
        self._changed(False)

    async def close(self) -> None:
        self._started = False
        await asyncio.gather(*(c.close() for c in [*self._connections.values(), *self._retiring]))
        for waiting in list(self._retiring.values()):
            waiting.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await waiting

    def _build_connections(self, specs: Mapping[str, ServerSpec]) -> list[Connection]:
        """Builds the connections that `specs` call for, and returns those left over."""
        context = self._context
        self._disabled = {name: spec for name, spec in specs.items() if spec.disabled}
        wanted: dict[str, ServerSpec | None] = {
            name: None for name in catalogue.NAMES if name != "database" or context.bundled.has_database
        }
        wanted |= {name: spec for name, spec in specs.items() if not spec.disabled}
        wanted |= dict.fromkeys(context.in_process)
        old, self._connections = dict(self._connections), {}
        for name, spec in wanted.items():
            keep = name in old and _unchanged(old[name], spec, context)
            self._connections[name] = (
                old.pop(name) if keep else Connection(name, spec, context, self._changed)
            )
        self._index()
        return list(old.values())

    async def _replace(self, name: str) -> None:
        """Connects afresh, leaving calls in flight to finish on the old connection."""
        old = self._connections[name]
        new = self._connections[name] = Connection(name, old.spec, self._context, self._changed)
        self._retire(old)
        new.begin()
        self._index()
        await new.settled.wait()

    def _retire(self, connection: Connection) -> None:
        self._retiring[connection] = task = asyncio.create_task(connection.retire())
        task.add_done_callback(lambda _: self._retiring.pop(connection))

    def _index(self) -> None:
        listed = [(c.name, c.known.listing) for c in self._connections.values() if c.known.listing]
        lists = (
            {tool.name: tool for connection in self._connections.values() for tool in connection.tools},
            {prompt.name: prompt for name, listing in listed for prompt in listing.prompt_infos(name)},
            {item.uri: item for name, listing in listed for item in listing.resource_infos(name)},
        )
        if lists != (self.tools, self.prompts, self.resources):
            self.tools, self.prompts, self.resources = lists
            self.version += 1

    def _changed(self, lists: bool) -> None:
        if lists:
            self._index()
        if self._on_change:
            asyncio.get_running_loop().call_soon(self._on_change)

    def _tool(self, name: str) -> ToolInfo:
        if name not in self.tools:
            raise NotSent(f"There is no tool '{name}'.{suggest(name, self.tools)}")
        return self.tools[name]

    def _connection(self, name: str) -> Connection:
        if name in self._connections:
            return self._connections[name]
        if name in self._disabled:
            raise UsageError(f"The server '{name}' is disabled. {self._disabled[name].disabled}")
        raise UsageError(f"There is no MCP server '{name}'.{suggest(name, self._connections)}")

    async def _configured(self, name: str) -> ServerSpec:
        if (spec := self._connection(name).spec) is None or not spec.url:
            raise UsageError(f"The server '{name}' has no sign-in: only servers with a 'url' do.")
        await load_client()
        return spec

    def holders(self, uri: str) -> list[str]:
        """The server that lists the URI; else those with a matching template, then with its scheme."""
        if uri in self.resources:
            return [self.resources[uri].server]
        scheme = uri.partition(":")[0] + ":"
        stems = {item.uri.partition("{")[0]: item.server for item in self.resources.values() if item.template}
        fitting = [stems[stem] for stem in sorted(stems, key=len, reverse=True) if uri.startswith(stem)]
        alike = [item.server for item in self.resources.values() if item.uri.startswith(scheme)]
        return list(dict.fromkeys(fitting + alike))


def _unchanged(connection: Connection, spec: ServerSpec | None, context: ServerContext) -> bool:
    if connection.spec != spec:
        return False
    if spec is None:
        return not connection.bundled or connection.context.bundled == context.bundled
    return bool(spec.url) or connection.context.child_env == context.child_env


def _seconds(connection: Connection) -> float:
    return (connection.spec and connection.spec.timeout) or CALL_SECONDS


def _off(spec: ServerSpec) -> ServerStatus:
    return ServerStatus(spec.name, spec.source, spec.transport, "disabled", spec.disabled or "")

"""The connection to one server: opened when needed, watched, and reopened with back-off."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from podium.core.errors import PodiumError
from podium.core.text import one_line
from podium.tools.mcp.listing import Cache, CachedServer, Listing
from podium.tools.mcp.log import ServerLog
from podium.tools.mcp.redaction import Redactor
from podium.tools.mcp.transport_state import ServerContext
from podium.tools.mcp.types import NeedsSignIn, NotSent, ServerStatus, State, ToolInfo
from podium.workspace.library_imports import load_sdk
from podium.workspace.specs import BUNDLED, ServerSpec
from podium_servers import catalogue

if TYPE_CHECKING:
    from podium.tools.mcp.session import McpSession

START_SECONDS = 60.0
"""Long enough for npx or uvx to download the server."""
FIRST_BACKOFF = 1.0
MAX_BACKOFF = 60.0
_UNPROMPTED_RETRIES = 6
_STOP_SECONDS = 1.5
_RELIST_GAP = 0.25


async def load_client() -> None:
    """Imports the SDK off the event loop."""
    await asyncio.to_thread(load_sdk, "podium.tools.mcp.handshake")


class Connection:
    """`spec` is None for a server in memory. `on_change` gets True if a list changed."""

    def __init__(
        self, name: str, spec: ServerSpec | None, context: ServerContext, on_change: Callable[[bool], None]
    ) -> None:
        self.name = name
        self.spec = spec
        self.context = context
        self._on_change = on_change
        redactor = Redactor(context.secrets, spec)
        self.log = ServerLog(context.paths, name, redactor)
        self._cache = Cache(context.paths, spec, redactor) if spec else None
        self.bundled = spec is None and name not in context.in_process
        self.known = self._cache.load() if self._cache else CachedServer()
        if self.bundled:
            self.known.listing = _bundled_listing(name, context)
        self.tools = self._tool_infos()
        self.state: State = "idle"
        self._detail = ""
        self._session: McpSession | None = None
        self._owner: asyncio.Task[None] | None = None
        self.settled = asyncio.Event()
        """Set while no start is under way."""
        self.settled.set()
        self._failures = 0
        self._retry_at = 0.0
        self._retry: asyncio.TimerHandle | None = None
        self._users = 0
        self._unused = asyncio.Event()
        self._retired = False

    def status(self) -> ServerStatus:
        source = self.spec.source if self.spec else BUNDLED if self.bundled else "this program"
        transport = self.spec.transport if self.spec else "memory"
        names = tuple(tool.name for tool in self.tools)
        return ServerStatus(
            self.name, source, transport, self.state, self._detail, names, tuple(self.log.lines)
        )

    def begin(self, *, now: bool = False) -> None:
        """Starts connecting, unless that is under way, done, or (without `now`) too soon after a failure."""
        running = self._owner is not None and not self._owner.done()
        if running or self._retired or (not now and time.monotonic() < self._retry_at):
            return
        self._session = None
        self.settled.clear()
        self._owner = asyncio.create_task(self._own(), name=f"mcp {self.name}")
        self._owner.add_done_callback(self._after)
        self._set("starting")

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator["McpSession"]:
        """Yield a live session. A configuration reload does not close it until the block ends."""
        self._users += 1
        self._unused.clear()
        try:
            session = await self._live()
            yield session
            if self.state == "needs sign-in" and not session.transport_state.lost:
                self._set("ready")
        except NeedsSignIn as error:
            self._set("needs sign-in", str(error))
            raise
        finally:
            self._users -= 1
            if not self._users:
                self._unused.set()

    async def _live(self) -> "McpSession":
        if self._session and self.spec and self.spec.url:
            await self._session.confirm()
        if (
            self._owner
            and self.settled.is_set()
            and (self._session is None or self._session.transport_state.lost)
        ):
            await _finish(self._owner)
        self.begin()
        await self.settled.wait()
        if self._session and not self._session.transport_state.lost:
            return self._session
        if self.state == "needs sign-in":
            raise NeedsSignIn(self._detail)
        raise NotSent(f"The server '{self.name}' is not available. {self._detail or 'It was stopped.'}")

    def give_up_waiting(self) -> None:
        if self.known.listing is None and self._cache:
            self.known.silent = True
            self._cache.save(self.known)

    async def restart(self) -> None:
        await self._stop()
        self._failures, self.known.legacy = 0, False
        self.begin(now=True)

    async def retire(self) -> None:
        while self._users:
            await self._unused.wait()
        await self.close()

    async def close(self) -> None:
        self._retired = True
        await self._stop()

    async def _stop(self) -> None:
        if self._retry:
            self._retry.cancel()
        if (owner := self._owner) is None or owner.done():
            return
        self._set("idle")
        if self._session:
            self._session.transport_state.lose("Podium stopped it")
        elif not self.settled.is_set():
            owner.cancel()
        await _finish(owner)

    async def _own(self) -> None:
        """The SDK's connections must be opened and closed by one task."""
        try:
            await load_client()
            async with contextlib.AsyncExitStack() as stack:
                await self._serve(stack)
        except Exception as error:
            self._fail(error)

    async def _serve(self, stack: contextlib.AsyncExitStack) -> None:
        from podium.tools.mcp import handshake

        if self.spec is None:
            session = await handshake.open_in_memory(stack, self.name, self.context, self.log)
            if not self.bundled:
                await self._relist(session)
        else:
            async with asyncio.timeout(START_SECONDS):
                legacy = self.known.legacy
                session = await handshake.open_configured(
                    stack, self.spec, self.context, self.log, legacy=legacy
                )
                await self._relist(session)
            stack.callback(asyncio.create_task(session.follow_changes()).cancel)
        transport_state = session.transport_state
        stack.callback(transport_state.lose, "the connection ended")
        self._session, self._failures, self._retry_at = session, 0, 0.0
        self._set("ready", f"MCP {session.client.protocol_version}")
        self.settled.set()
        relisting = asyncio.create_task(self._keep_listed(session))
        stack.callback(relisting.cancel)
        await transport_state.ended.wait()
        if self.state != "idle":
            self._set(
                "failed", self._explain(f"{transport_state.lost}") + " It starts again when next needed."
            )

    async def _keep_listed(self, session: "McpSession") -> None:
        while self.spec:
            await session.transport_state.stale.wait()
            session.transport_state.stale.clear()
            try:
                await asyncio.wait_for(self._relist(session), START_SECONDS)
            except (PodiumError, TimeoutError) as error:
                self.log.write(f"Listing again failed: {str(error) or 'no answer in time'}")
            await asyncio.sleep(_RELIST_GAP)

    async def _relist(self, session: "McpSession") -> None:
        known = CachedServer(await session.listing(), session.legacy)
        if self._cache and known != self.known:
            await asyncio.to_thread(self._cache.save, known)
        changed, self.known = known.listing != self.known.listing, known
        if changed:
            self.tools = self._tool_infos()
            self._on_change(True)

    def _fail(self, error: BaseException) -> None:
        from podium.tools.mcp import errors

        error = errors.innermost(error)
        if self.state == "idle":
            return
        if isinstance(error, NeedsSignIn):
            # No back-off: the person may sign in from another terminal at any moment.
            keyed = (
                " If it takes a key instead, check its 'headers'." if self.spec and self.spec.headers else ""
            )
            self._set("needs sign-in", f"{error}{keyed}")
            return
        reason = errors.describe(error)
        if isinstance(error, TimeoutError):
            reason = f"it did not answer in {START_SECONDS:g} s. Check that it is an MCP server"
            self.give_up_waiting()
        if self._session is None:
            self._retry_at = time.monotonic() + min(FIRST_BACKOFF * 2 ** min(self._failures, 16), MAX_BACKOFF)
            self._failures += 1
        self._set("failed", self._explain(reason))

    def _after(self, owner: "asyncio.Task[None]") -> None:
        if owner is not self._owner:
            return
        self._session = None
        self.settled.set()
        # No call can ever need a server whose tools are unknown, so a remote one is tried again unasked.
        unknown = self.known.listing is None and self.spec is not None and self.spec.url
        if unknown and self.state == "failed" and self._failures <= _UNPROMPTED_RETRIES:
            delay = self._retry_at - time.monotonic()
            self._retry = asyncio.get_running_loop().call_later(delay, lambda: self.begin(now=True))

    def _explain(self, reason: str) -> str:
        text = f"{reason[:1].upper()}{reason[1:].rstrip('.')}."
        if self.log.lines and self.spec and not self.spec.url:
            text += f" Its last output: {one_line(self.log.lines[-1], 200)}"
        return self.log.redact(text)

    def _set(self, state: State, detail: str = "") -> None:
        self.state, self._detail = state, detail
        self._on_change(False)

    def _tool_infos(self) -> list[ToolInfo]:
        tools, spec = (self.known.listing or Listing()).tool_infos(self.name, bundled=self.bundled), self.spec
        return (
            [replace(tool, alias=spec.alias) for tool in tools if spec.offers(tool.original)]
            if spec
            else tools
        )


async def _finish(owner: "asyncio.Task[None]") -> None:
    """Wait for a connection to close, and cancel it if the server does not answer."""
    for _ in range(2):
        if not owner.done():
            await asyncio.wait([owner], timeout=_STOP_SECONDS)
        owner.cancel()


def _bundled_listing(name: str, context: ServerContext) -> Listing:
    tools = catalogue.tools(name, context.bundled)
    return Listing([{**tool, "inputSchema": tool["input_schema"]} for tool in tools])

"""One session with an outside agent. All that the agent sends goes into one inbox, in order."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, cast

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from podium import __version__
from podium.core.errors import PodiumError
from podium.core.templates import as_text
from podium.core.text import one_line
from podium.executors.acp.launch import Launch, Unusable, login_advice
from podium.executors.acp.process import AgentProcess
from podium.models.outages import Outage

START_SECONDS = 60.0
_LOGIN_WANTED = RequestError.auth_required().code
_PASSING = (RequestError.quota_exceeded().code, RequestError.overloaded().code)
# The SDK logs each malformed message, which Python would otherwise print.
logging.getLogger("acp").addHandler(logging.NullHandler())


class Broken(PodiumError):
    """The agent died, hung, or did not keep to the protocol."""


@dataclass(eq=False)
class Request:
    """Something that the agent has asked for. It waits until `reply` is set."""

    reply: asyncio.Future[Any] = field(init=False, default_factory=asyncio.Future)

    def answer(self, value: Any) -> None:
        """Send a response or a `RequestError`, unless the agent has withdrawn the request."""
        if not self.reply.done():
            self.reply.set_result(value)


@dataclass(eq=False)
class Permission(Request):
    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]

    def choose(self, *kinds: str) -> None:
        """Pick the first option of these kinds, or else cancel the request."""
        chosen = next((each for kind in kinds for each in self.options if each.kind == kind), None)
        outcome: Any = schema.DeniedOutcome(outcome="cancelled")
        if chosen:
            outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        self.answer(schema.RequestPermissionResponse(outcome=outcome))


@dataclass(eq=False)
class Read(Request):
    path: str
    line: int | None
    limit: int | None


@dataclass(eq=False)
class Write(Request):
    path: str
    content: str


class Connection:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.name, self.process = launch, launch.agent.name, AgentProcess(launch)
        self.inbox: asyncio.Queue[Any] = asyncio.Queue()
        """Session updates, `Request`s, and the future of a prompt once it has ended."""
        self.session = ""
        self.prompting: asyncio.Future[schema.PromptResponse] | None = None
        self.cancelled = False
        self._agent: ClientSideConnection | None = None

    async def open(self, run: str, earlier: str = "", seconds: float = START_SECONDS) -> None:
        """Start the agent, and load the `earlier` session if it can, or else begin one."""
        await self.process.start(run)
        self._agent = agent = ClientSideConnection(cast(Client, self), self.process.pipes)
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        async with self.explained(seconds):
            self.greeting = await agent.initialize(
                protocol_version=PROTOCOL_VERSION,
                client_capabilities=schema.ClientCapabilities(fs=files),
                client_info=schema.Implementation(name="podium", title="Podium", version=__version__),
            )
            if (version := self.greeting.protocol_version) != PROTOCOL_VERSION:
                raise Unusable(
                    f"{self.name} speaks version {version} of the Agent Client Protocol, and Podium speaks "
                    f"{PROTOCOL_VERSION}. Upgrade the older of the two."
                )
            self.can = self.greeting.agent_capabilities or schema.AgentCapabilities()
            if earlier and self.can.load_session:
                with suppress(RequestError):
                    await agent.load_session(cwd=str(self.launch.root), session_id=earlier, mcp_servers=[])
                    self.session = earlier
            if not self.session:
                self.session = (await agent.new_session(cwd=str(self.launch.root), mcp_servers=[])).session_id

    def prompt(self, blocks: list[Any]) -> None:
        assert self._agent is not None
        # What came between prompts is no news. A loaded session is replayed, with statuses that may be false.
        while not self.inbox.empty():
            if isinstance(item := self.inbox.get_nowait(), Request):
                item.answer(RequestError.request_cancelled())
        self.cancelled = False
        self.prompting = asyncio.ensure_future(self._agent.prompt(session_id=self.session, prompt=blocks))
        self.prompting.add_done_callback(self.inbox.put_nowait)

    async def cancel(self) -> None:
        if self._agent and self.prompting and not self.cancelled:
            self.cancelled = True
            with suppress(ConnectionError):
                await self._agent.cancel(session_id=self.session)

    async def close(self, grace: float = 0.0) -> None:
        try:
            await self.process.stop(grace)
        finally:
            if self._agent:
                await self._agent.close()
            if self.prompting:
                await asyncio.gather(self.prompting, return_exceptions=True)

    @asynccontextmanager
    async def explained(self, seconds: float | None = None) -> AsyncIterator[None]:
        """Turn the SDK's errors into `Unusable`, `Outage` or `Broken`."""
        name, pipes = self.name, self.process.pipes
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError as error:
            raise Broken(
                f"{name} did not answer within {seconds:g} s of starting. Check that `acp` in "
                f"{self.launch.agent.source} starts it in its ACP mode.{pipes.last_words}"
            ) from error
        except ConnectionError as error:
            raise Broken(
                f"{name} {pipes.lost or 'went away'} before it finished.{pipes.last_words}"
            ) from error
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise Broken(
                f"{name} sent a reply that breaks the protocol ({where}: {fault['msg']})."
            ) from error
        except RequestError as error:
            data = error.data
            detail = data.get("message") or data.get("details") or data if isinstance(data, dict) else data
            said = one_line(f"{error}: {as_text(detail)}" if detail else str(error), 600).rstrip(".")
            if error.code == _LOGIN_WANTED:
                raise Unusable(f"{name} wants a login ({said}). {login_advice(self.launch.agent)}") from error
            if error.code in _PASSING:
                raise Outage(f"{name} cannot work now: {said}.") from error
            raise Broken(f"{name} failed: {said}.") from error

    # The SDK calls these.

    async def session_update(self, session_id: str, update: Any, **meta: Any) -> None:
        if session_id == self.session:
            self.inbox.put_nowait(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[Any], **meta: Any
    ) -> Any:
        return await self._ask(Permission(tool_call, options))

    async def read_text_file(
        self, session_id: str, path: str, line: int | None = None, limit: int | None = None, **meta: Any
    ) -> Any:
        return await self._ask(Read(path, line, limit))

    async def write_text_file(self, session_id: str, path: str, content: str, **meta: Any) -> Any:
        return await self._ask(Write(path, content))

    async def create_terminal(self, **given: Any) -> Any:
        """The SDK would answer with null, which an agent takes for a broken reply."""
        raise RequestError.method_not_found("terminal/create")

    async def _ask(self, request: Request) -> Any:
        if not self.prompting:
            raise RequestError.invalid_request({"details": "No prompt is under way."})
        self.inbox.put_nowait(request)
        if isinstance(reply := await request.reply, RequestError):
            raise reply
        return reply

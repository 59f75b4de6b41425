"""The methods of an ACP agent. A session's id is the id of its run."""

import asyncio
import functools
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from acp import PROTOCOL_VERSION, RequestError
from acp import schema as acp
from acp.connection import StreamDirection, StreamEvent
from acp.core import AgentSideConnection

from podium import __version__
from podium.client.options import RunOptions
from podium.client.session import Session
from podium.core.errors import PodiumError, UsageError
from podium.core.text import clean
from podium.journal.base import Damaged
from podium.serve.acp import prompts, selectors
from podium.serve.acp.chat import AUTH_REQUIRED, NO_MODEL, Chat
from podium.serve.acp.editor_servers import Server, server_spec
from podium.workspace.specs import ServerSpec
from podium.workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)
_PAGE = 50
_NOT_FOUND = RequestError.resource_not_found().code
_CAPABILITIES = acp.AgentCapabilities(
    load_session=True,
    prompt_capabilities=acp.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=acp.McpCapabilities(http=True, sse=True),
    session_capabilities=acp.SessionCapabilities(
        list=acp.SessionListCapabilities(),
        resume=acp.SessionResumeCapabilities(),
        close=acp.SessionCloseCapabilities(),
    ),
)


def _answering(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Put Podium's message where editors show it: in the error's `message`."""

    @functools.wraps(method)
    async def answer(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except (PodiumError, OSError) as error:
            kind = (
                RequestError.invalid_params if isinstance(error, UsageError) else RequestError.internal_error
            )
            raise RequestError(kind().code, clean(str(error))) from error

    return answer


async def serve(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    env: Mapping[str, str],
    options: RunOptions,
    loaded: Callable[[Workspace], None] = lambda _: None,
) -> None:
    """Serve one editor until its stream ends. `loaded` is given the first workspace."""
    agent = Agent(env, options, loaded)
    # The SDK's type lists every method of the protocol. It answers for those that an agent leaves out.
    connection = AgentSideConnection(
        cast(Any, agent), writer, reader, listening=False, observers=[agent.observe]
    )
    try:
        await connection.listen()
    finally:
        # The runs come first: closing the connection cancels its prompts, which would cancel their turns.
        await agent.close()
        with suppress(ConnectionError):
            await connection.close()


class Agent:
    def __init__(
        self, env: Mapping[str, str], options: RunOptions, loaded: Callable[[Workspace], None]
    ) -> None:
        self._env, self._options = env, options
        self._loaded: Callable[[Workspace], None] | None = loaded
        self._chats: dict[str, Chat] = {}
        self._opening = asyncio.Lock()
        self._secrets: set[str] = set()
        self._forms = self._closed = False

    def on_connect(self, editor: AgentSideConnection) -> None:
        self._editor = editor

    def observe(self, event: StreamEvent) -> None:
        """Start a new session's updates once its id has gone out, as a client drops any that come sooner."""
        result = event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        if isinstance(result, dict) and (chat := self._chats.get(result.get("sessionId", ""))):
            chat.start()

    async def close(self) -> None:
        async with self._opening:
            self._closed, chats, self._chats = True, self._chats, {}
        closing = (chat.close("the editor closed.") for chat in chats.values())
        for error in filter(None, await asyncio.gather(*closing, return_exceptions=True)):
            _log.error("A session did not close cleanly", exc_info=error)

    async def initialize(
        self, protocol_version: int, client_capabilities: acp.ClientCapabilities | None = None, **_: Any
    ) -> acp.InitializeResponse:
        offered = client_capabilities or acp.ClientCapabilities()
        self._forms = bool(offered.elicitation and offered.elicitation.form is not None)
        login: acp.TerminalAuthMethod | acp.AuthMethodAgent = acp.AuthMethodAgent(
            id="login", name="I have connected a model", description="Run `podium login` in a terminal first."
        )
        if offered.auth and offered.auth.terminal:
            login = acp.TerminalAuthMethod(id="login", name="Connect a model", args=["--login"])
        return acp.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            auth_methods=[login],
            agent_info=acp.Implementation(name="podium", title="Podium", version=__version__),
        )

    @_answering
    async def authenticate(self, method_id: str, **_: Any) -> acp.AuthenticateResponse:
        """Podium takes no key from an editor. This only looks whether `podium login` has been run."""
        roots = {chat.session.workspace.root for chat in self._chats.values()} or {Path.cwd()}
        if not self._options.model and not any([(await self._workspace(root)).model for root in roots]):
            raise RequestError(AUTH_REQUIRED, NO_MODEL)
        return acp.AuthenticateResponse()

    @_answering
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> acp.NewSessionResponse:
        async with self._opening:
            chat = await self._open(secrets.token_hex(5), cwd, mcp_servers)
            self._chats[chat.id] = chat
        return acp.NewSessionResponse(session_id=chat.id, **_selectors(chat))

    @_answering
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> acp.LoadSessionResponse:
        return acp.LoadSessionResponse(
            **_selectors(await self._load(session_id, cwd, mcp_servers, replay=True))
        )

    @_answering
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> acp.ResumeSessionResponse:
        return acp.ResumeSessionResponse(
            **_selectors(await self._load(session_id, cwd, mcp_servers, replay=False))
        )

    @_answering
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> acp.ListSessionsResponse:
        if cursor is not None and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
            raise UsageError("That cursor is not one of Podium's. List the sessions again from the start.")
        start, workspace = int(cursor or 0), await self._workspace(_folder(cwd) if cwd else Path.cwd())
        async with await self._connect(workspace) as session:
            runs = await session.journal.runs(str(workspace.root) if cwd else None, limit=start + _PAGE + 1)
        listed = [
            acp.SessionInfo(
                session_id=run.id,
                cwd=cwd or run.workspace,
                title=run.title,
                updated_at=datetime.fromtimestamp(run.updated, UTC).isoformat(),
            )
            for run in runs[start : start + _PAGE]
            if not run.imported
        ]
        more = len(runs) > start + _PAGE
        return acp.ListSessionsResponse(sessions=listed, next_cursor=str(start + _PAGE) if more else None)

    @_answering
    async def close_session(self, session_id: str, **_: Any) -> acp.CloseSessionResponse:
        chat = self._chat(session_id)
        chat.cancel()
        await chat.idle()
        async with self._opening:
            if self._chats.get(session_id) is chat:
                await self._chats.pop(session_id).close("the editor closed the chat.")
        return acp.CloseSessionResponse()

    @_answering
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> acp.SetSessionModeResponse:
        await selectors.choose(self._chat(session_id).conversation, "mode", mode_id)
        return acp.SetSessionModeResponse()

    @_answering
    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> acp.SetSessionConfigOptionResponse:
        conversation = self._chat(session_id).conversation
        await selectors.choose(conversation, config_id, str(value))
        return acp.SetSessionConfigOptionResponse(config_options=[*selectors.options(conversation)])

    @_answering
    async def prompt(self, session_id: str, prompt: Sequence[prompts.Block], **_: Any) -> acp.PromptResponse:
        chat = self._chat(session_id)
        turn = chat.prompt(prompt)
        try:
            return acp.PromptResponse(stop_reason=await asyncio.shield(turn))
        except asyncio.CancelledError:
            chat.cancel()
            turn.add_done_callback(lambda done: done.cancelled() or done.exception())
            raise

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self._chats.get(session_id):
            chat.cancel()

    def _chat(self, name: str) -> Chat:
        if name not in self._chats:
            raise RequestError(
                _NOT_FOUND, f"The session '{clean(name)}' is not open. Load it, or start a new one."
            )
        return self._chats[name]

    async def _workspace(self, root: Path, servers: Sequence[ServerSpec] = ()) -> Workspace:
        workspace = await asyncio.to_thread(Workspace.load, root, self._env, servers)
        if self._loaded:
            self._loaded(workspace)
            self._loaded = None
        return workspace

    async def _connect(self, workspace: Workspace) -> Session:
        session = await Session.connect(workspace, interactive=True)
        # The process has one log, which hides the keys of whichever session opened last.
        self._secrets |= workspace.secrets
        session.redact(self._secrets)
        return session

    async def _open(self, name: str, cwd: str, servers: Sequence[Server] | None) -> Chat:
        if self._closed:
            raise PodiumError("Podium is closing.")
        folder = _folder(cwd)
        session = await self._connect(
            await self._workspace(folder, [server_spec(each) for each in servers or ()])
        )
        return Chat(self._editor, name, folder, session, replace(self._options, run=name), forms=self._forms)

    async def _load(self, name: str, cwd: str, servers: Sequence[Server] | None, *, replay: bool) -> Chat:
        async with self._opening:
            earlier = self._chats.pop(name, None)
            if earlier:
                await earlier.close("the editor loaded it again.")
            chat = await self._open(name, cwd, servers)
            try:
                # A session has no run until its first prompt.
                if earlier is None or earlier.conversation.current:
                    await _find(chat)
                    await chat.load(replay=replay)
            except BaseException:
                await chat.close("the editor could not load it.")
                raise
            self._chats[name] = chat
            chat.start()
            return chat


async def _find(chat: Chat) -> None:
    try:
        await chat.session.find(chat.id)
    except Damaged:
        raise
    except UsageError as error:
        raise RequestError(_NOT_FOUND, clean(str(error))) from error


def _selectors(chat: Chat) -> dict[str, Any]:
    return {
        "modes": selectors.modes(chat.conversation),
        "config_options": selectors.options(chat.conversation),
    }


def _folder(cwd: str) -> Path:
    if "\0" in cwd or not Path(cwd).is_absolute() or not Path(cwd).is_dir():
        raise UsageError(f"The workspace must be the absolute path of a folder, and '{cwd}' is not.")
    return Path(cwd)

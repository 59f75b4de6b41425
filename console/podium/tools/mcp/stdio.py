"""The stdio transport. The SDK's own hides the process id, which the ledger needs, and is slow to stop."""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import anyio
import mcp_types
from mcp.shared.message import SessionMessage

from podium.core.templates import as_text
from podium.core.text import clean_data
from podium.tools.child_process import ChildProcess, signal_each
from podium.tools.mcp.transport_state import MAX_MESSAGE, ServerContext, TransportState
from podium.tools.mcp.types import NotSent
from podium.tools.mcp.watchdog import keeping
from podium.workspace.specs import ServerSpec
from podium_servers.shared.process_ledger import Ledger

_GRACE = 0.4
_MAX_LOG_LINE = 64 * 1024
_NUDGE = b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"none"}}\n'
_NUDGE_EVERY = 1.0


class _Lines:
    """Splits a stream into whole lines, in linear time."""

    def __init__(self, deliver: Callable[[str], None]) -> None:
        self._deliver = deliver
        self.pending = bytearray()

    def feed(self, data: bytes) -> None:
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self.pending += whole
            self.flush()
        self.pending += rest

    def flush(self) -> None:
        text = self.pending.decode(errors="replace")
        self.pending.clear()
        self._deliver(text)


class _Server(ChildProcess):
    """The process's pipes. It is also the SDK's write stream."""

    def __init__(self, transport_state: TransportState) -> None:
        super().__init__()
        self._transport_state = transport_state
        self._sink, self.messages = anyio.create_memory_object_stream[SessionMessage | Exception](
            float("inf")
        )
        self._stdout = _Lines(self._read)
        self._stderr = _Lines(transport_state.log.write)
        self.answered = False
        self.let_go: Callable[[], None] = lambda: None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._stdout if fd == 1 else self._stderr).feed(data)
        if len(self._stderr.pending) > _MAX_LOG_LINE:
            self._stderr.flush()
        if len(self._stdout.pending) > MAX_MESSAGE:
            self._stdout.pending.clear()
            self._end(f"it sent a message of over {MAX_MESSAGE >> 20} MB")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd:
            (self._stdout if fd == 1 else self._stderr).flush()
        if fd != 2:
            # The exit that usually follows is the better explanation.
            asyncio.get_running_loop().call_later(_GRACE, self._end, "it closed its input or output")

    def process_exited(self) -> None:
        super().process_exited()
        # Its last reply and error output may still be in the pipes.
        asyncio.get_running_loop().call_later(0.05, self._end, f"it {self.how_it_ended}")

    @property
    def listening(self) -> bool:
        return not (self.exited.is_set() or self.stdin.is_closing())

    def _end(self, reason: str) -> None:
        self._transport_state.lose(reason)
        self._sink.close()

    def _read(self, text: str) -> None:
        stray = []
        for line in text.split("\n"):
            # A banner with no newline of its own arrives glued to the front of a message.
            start = max(line.find('{"'), 0) if not line.lstrip().startswith("{") else 0
            message = _parse(line[start:]) if "jsonrpc" in line else None
            stray.append(line if message is None else line[:start])
            if message is not None:
                self.answered = True
                with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    self._sink.send_nowait(SessionMessage(message))
        self._transport_state.log.write("\n".join(f"stdout: {line}" for line in stray if line.strip()))

    async def send(self, item: SessionMessage, /) -> None:
        if not self.listening:
            if isinstance(item.message, mcp_types.JSONRPCRequest):
                await self._transport_state.ended.wait()
                if item.message.method == "tools/call":
                    # The SDK would report this as it does a connection lost after sending.
                    raise NotSent(self._transport_state.lost)
            raise anyio.ClosedResourceError
        self.stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def aclose(self) -> None:
        """Leaves stdin open: the server must not exit before its descendants have been noted."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _parse(line: str) -> mcp_types.JSONRPCMessage | None:
    adapter = mcp_types.jsonrpc_message_adapter
    with contextlib.suppress(ValueError):
        return adapter.validate_json(line, by_name=False)
    # JavaScript servers cut strings inside a surrogate pair, which only the lenient parser reads.
    with contextlib.suppress(ValueError, RecursionError):
        return adapter.validate_python(_mended(clean_data(json.loads(line, strict=False))), by_name=False)
    return None


def _mended(message: Any) -> Any:
    """Turn a malformed reply into an error, since dropping it would leave its call waiting."""
    if not isinstance(message, dict) or "method" in message or not message.keys() & {"result", "error"}:
        return message
    reply, error = {"jsonrpc": "2.0", "id": message.get("id")}, message.get("error")
    if error is not None:
        fields = error if isinstance(error, dict) else {}
        code = fields["code"] if isinstance(fields.get("code"), int) else mcp_types.INTERNAL_ERROR
        return reply | {"error": {"code": code, "message": as_text(fields.get("message", error))}}
    result = message.get("result")
    wrapped = {"content": "" if result is None else as_text(result)}
    return reply | {"result": result if isinstance(result, dict) else wrapped}


@contextlib.asynccontextmanager
async def stdio_transport(
    spec: ServerSpec, context: ServerContext, transport_state: TransportState, *, probing: bool
) -> AsyncIterator[tuple[Any, Any]]:
    ledger = Ledger(context.paths.folder("children"))
    process, server = await _spawn(spec, context, transport_state)
    pid = process.get_pid()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(server.messages.close)
        cleanup.callback(process.close)
        cleanup.callback(ledger.remove, pid)
        try:
            server.let_go = cleanup.enter_context(keeping(process))
            ledger.add(pid, f"MCP server {spec.name}")
            if probing:
                cleanup.callback(asyncio.create_task(_nudge(server)).cancel)
            yield server.messages, server
        finally:
            await _stop(server)


async def _spawn(
    spec: ServerSpec, context: ServerContext, transport_state: TransportState
) -> tuple[asyncio.SubprocessTransport, _Server]:
    folder = context.bundled.root / (spec.cwd or "")
    where = spec.source or "its configuration"
    if not folder.is_dir():
        raise NotSent(f"its folder {folder} does not exist. Correct 'cwd' in {where}")
    try:
        if data := spec.env.get("CLAUDE_PLUGIN_DATA"):
            os.makedirs(data, mode=0o700, exist_ok=True)
        return await asyncio.get_running_loop().subprocess_exec(
            lambda: _Server(transport_state),
            spec.command or "",
            *spec.args,
            cwd=folder,
            env={**context.child_env, **spec.env},
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise NotSent(
            f"the command '{spec.command}' was not found. Install it, or correct {where}"
        ) from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NotSent(f"the command '{spec.command}' cannot be run ({reason}). Correct {where}") from error


async def _nudge(server: _Server) -> None:
    """Early Python servers crash on the probe for the new revision, but exit only at their next input.

    Cancelling a request that does not exist is input that every revision ignores.
    """
    while True:
        await asyncio.sleep(_NUDGE_EVERY)
        if server.answered or not server.listening:
            return
        server.stdin.write(_NUDGE)


async def _stop(server: _Server) -> None:
    """End of input, SIGTERM, then SIGKILL, which is sent even if this is cancelled."""
    descendants = []
    try:
        descendants = await server.descendants()
        server.let_go()
        server.stdin.close()
        await server.wait(_GRACE)
        server.signal_group(signal.SIGTERM)
        await server.wait(_GRACE)
    finally:
        server.signal_group(signal.SIGKILL)
        signal_each(descendants, signal.SIGKILL)
    await server.wait(_GRACE)

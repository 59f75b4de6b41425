"""An agent's standard streams, as a transport for the ACP SDK. The SDK's own drops what is not a message."""

import asyncio
import json
from collections import deque
from typing import Any

from podium.core.text import clean_data, one_line
from podium.tools.child_process import ChildProcess

MAX_MESSAGE_BYTES = 64 << 20
MAX_JUNK_BYTES = 1 << 20
_LAST_LINES = 4
_DRAIN_SECONDS = 0.1


class Pipes(ChildProcess):
    def __init__(self) -> None:
        super().__init__()
        self.lost = ""
        """Why no more messages will come."""
        self.usage: Any = None
        """The `usage` of the latest response. Agents send it, but the SDK's schema has no such field."""
        self._messages: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._pending = {1: bytearray(), 2: bytearray()}
        self._stray: deque[str] = deque(maxlen=_LAST_LINES)
        self._junk = 0

    @property
    def last_words(self) -> str:
        """The end of its error output, and of any other output that was no message."""
        unended = (one_line(each[:2000].decode(errors="replace"), 200) for each in self._pending.values())
        lines = [*self._stray, *filter(None, unended)]
        return " Its last output:\n" + "\n".join(lines) if lines else ""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        pending = self._pending[fd]
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            lines = (pending + whole).decode(errors="replace").split("\n")
            pending.clear()
            for line in lines if fd == 1 else lines[-_LAST_LINES:]:
                if line.strip() and not (fd == 1 and self._deliver(line)):
                    self._stray.append(one_line(line, 200))
                    self._junk += len(line) * (fd == 1)
        pending += rest
        if len(pending) > MAX_MESSAGE_BYTES:
            pending.clear()
            self._end(f"printed a line of over {MAX_MESSAGE_BYTES >> 20} MiB")
        elif self._junk > MAX_JUNK_BYTES:
            self._end("keeps printing text that is not the Agent Client Protocol")

    def _deliver(self, line: str) -> bool:
        # A banner with no newline of its own arrives glued to the front of a message.
        try:
            message = clean_data(json.loads(line[line.index("{") :], strict=False))
        except (ValueError, RecursionError):
            return False
        if not isinstance(message, dict) or "jsonrpc" not in message or self.lost:
            return False
        if isinstance(result := message.get("result"), dict):
            self.usage = result.get("usage")
        self._messages.put_nowait(message)
        return True

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            # The exit that usually follows is the better explanation.
            asyncio.get_running_loop().call_later(5 * _DRAIN_SECONDS, self._end, "closed its output")

    def process_exited(self) -> None:
        super().process_exited()
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._end, self.how_it_ended)

    def _end(self, reason: str) -> None:
        if not self.lost:
            self.lost = reason
            self._messages.put_nowait(None)

    async def send(self, message: dict[str, Any]) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        return await self._messages.get()

    async def close(self) -> None:
        """Leaves stdin open: the agent must not exit before its descendants have been noted."""

"""Push notifications on loopback. One only says that it is time to fetch the task: its body is ignored."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

_log = logging.getLogger(__name__)
_TOKEN = b"x-a2a-notification-token"
_SECONDS = 10.0


class Receiver:
    def __init__(self) -> None:
        self._servers: dict[int, asyncio.Server] = {}
        self._bells: dict[str, asyncio.Event] = {}
        self._opening = asyncio.Lock()

    @asynccontextmanager
    async def expecting(self, url: str | None, bell: asyncio.Event) -> AsyncIterator[str | None]:
        """A token that rings `bell`. None with no `url`, or if its port is taken, as by another console."""
        token = secrets.token_urlsafe(24)
        self._bells[token] = bell
        try:
            yield token if url and await self._listen(url) else None
        finally:
            del self._bells[token]

    async def _listen(self, url: str) -> bool:
        address = urlsplit(url)
        port = address.port or (443 if address.scheme == "https" else 80)
        host = "::1" if address.hostname == "::1" else "127.0.0.1"
        async with self._opening:
            try:
                if port not in self._servers:
                    self._servers[port] = await asyncio.start_server(self._serve, host, port)
            except OSError as error:
                _log.warning("No push notifications on port %s: %s", port, error)
        return port in self._servers

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_SECONDS):
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")
                headers = {name.lower(): value for name, _, value in (line.partition(b":") for line in lines)}
                bell = self._bells.get(headers.get(_TOKEN, b"").strip().decode("latin-1"))
                status = b"401 Unauthorized"
                if bell and first.startswith(b"POST "):
                    status = b"200 OK"
                    bell.set()
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)
                # Closing on an unread body would reset the connection, which the sender takes for a failure.
                while await reader.read(1 << 16):
                    pass
        writer.close()

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

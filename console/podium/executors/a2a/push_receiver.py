"""Receives A2A push notifications on loopback. Each is only a cue to fetch the task: its body is ignored."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_log = logging.getLogger(__name__)


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Logging belongs to the host process."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the host process."""
        yield


class PushReceiver:
    def __init__(self) -> None:
        self._servers: dict[int, tuple[_Server, asyncio.Task[None]]] = {}
        self._expected: dict[str, asyncio.Event] = {}

    @asynccontextmanager
    async def expecting(self, url: str | None, updated: asyncio.Event) -> AsyncIterator[str | None]:
        """Yield a token whose notifications set `updated`; None if there is no `url` or its port is taken."""
        token = secrets.token_urlsafe(24)
        self._expected[token] = updated
        try:
            yield token if url and self._listen(url) else None
        finally:
            del self._expected[token]

    def _listen(self, url: str) -> bool:
        address = urlsplit(url)
        port = address.port or (443 if address.scheme == "https" else 80)
        host, family = (
            ("::1", socket.AF_INET6) if address.hostname == "::1" else ("127.0.0.1", socket.AF_INET)
        )
        if port not in self._servers:
            try:
                listener = socket.create_server((host, port), family=family)
            except OSError as error:
                _log.warning("No push notifications on port %s: %s", port, error)
                return False
            app = Starlette(routes=[Route("/{path:path}", self._receive, methods=["POST"])])
            server = _Server(_Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=1))
            self._servers[port] = server, asyncio.create_task(server.serve([listener]))
        return True

    async def _receive(self, request: Request) -> Response:
        updated = self._expected.get(request.headers.get("x-a2a-notification-token", ""))
        if updated:
            updated.set()
        return Response(status_code=200 if updated else 401)

    async def close(self) -> None:
        for server, _ in self._servers.values():
            server.should_exit = True
        await asyncio.gather(*(serving for _, serving in self._servers.values()))

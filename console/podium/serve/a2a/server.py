"""Starts and stops the HTTP server."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn

from podium.client import team
from podium.client.joining import Roster
from podium.client.session import Session
from podium.core.errors import UsageError
from podium.serve.a2a.config import ServeConfig
from podium.serve.a2a.handler import Handler
from podium.serve.a2a.http_app import build_app
from podium.serve.a2a.push_sender import PushSender
from podium.serve.a2a.tasks import Tasks

_GRACE_SECONDS = 3


@dataclass(frozen=True)
class RunningServer:
    url: str
    tasks: Tasks
    recovered: int
    """How many unfinished runs were reopened at the start."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the command: uvicorn would raise them again before the runs are closed."""
        yield


def _listen(config: ServeConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise UsageError(
                f"Port {config.port} is already in use. Stop what listens there, or give another --port."
            ) from error
        cause = os.strerror(number) if number > 0 else "no such host"
        raise UsageError(
            f"Cannot listen on {config.host}:{config.port} ({cause}). Check --host and --port."
        ) from error
    # Connections inherit this. Without it, each reply waits about 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(session: Session, config: ServeConfig) -> AsyncIterator[RunningServer]:
    """Serve until the block ends. Unfinished runs are then interrupted, and resumed at the next start."""
    session.redact([*config.tokens.values(), *config.join_tokens.values()])
    roster = Roster(session, config.join_hosts) if config.join_tokens else None
    if config.agent:
        team.require_member(session, config.agent)
    tasks = Tasks(session, config)
    push_sender = PushSender(tasks)
    with _listen(config) as listener:
        try:
            await asyncio.to_thread(tasks.metadata.load)
            if roster:
                await roster.restore(config.join_tokens)
                tasks.open_runs.spawn(roster.watch())
            recovered = await tasks.recover()
            await push_sender.recover()
            options = uvicorn.Config(
                build_app(config, session, Handler(tasks, push_sender), roster),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
            server = _Server(options)
            host = f"[{config.host}]" if ":" in config.host else config.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            running = asyncio.create_task(server.serve([listener]))
            try:
                yield RunningServer(url, tasks, recovered)
            finally:
                # End the callers' streams first, so that none takes the interruption for a pause.
                tasks.open_runs.stop_watching()
                server.should_exit = True
                await running
        finally:
            await tasks.open_runs.close()

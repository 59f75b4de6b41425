import asyncio
import contextlib
import json
import socket
import sys
from pathlib import Path

import psutil
import uvicorn

from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually

HERE = Path(__file__).parent


def scripted(name="s", *, env=None, timeout=None, cwd=None, **options):
    args = ("-S", str(HERE / "scripted.py"), json.dumps(options))
    return ServerSpec(
        name, ".mcp.json", command=sys.executable, args=args, env=env or {}, timeout=timeout, cwd=cwd
    )


def received(paths, method):
    file = paths.root / "received.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [message for message in map(json.loads, lines) if message.get("method") == method]


def status(hub, name="s"):
    return next(entry for entry in hub.statuses() if entry.name == name)


async def ask(hub, tool, arguments=None, **options):
    return json.loads((await hub.call(tool, arguments or {}, **options)).text)


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def reserve():
    """A loopback port of our own that refuses connections until it is served."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", 0))
    return listener


def address(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


class _Server(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()

    def drop_connections(self):
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@contextlib.asynccontextmanager
async def serving(app, listener=None):
    listener = listener or reserve()
    server = _Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    server.url = address(listener)
    task = asyncio.create_task(server.serve([listener]))
    try:
        await eventually(lambda: server.started or task.done())
        yield server
    finally:
        for listening in server.servers:
            listening.close()
        server.drop_connections()
        server.should_exit = True
        await task

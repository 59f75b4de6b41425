"""A scripted model endpoint on loopback, speaking the OpenAI, Anthropic and Gemini wire formats.

    with Endpoint([call("files__read", path="a.txt"), say("Done.")]) as endpoint:
        run_podium(env=endpoint.env())
    assert endpoint.requests[1].results == ["…"]

A script is a list of replies, or a function of the request. The function runs on the request's own
thread, so it may block. A history that the real provider would refuse gets a 400 and uses up no reply.
Under pytest a native adapter's request is also checked against its SDK's types; benchmarks skip that cost.
"""

import contextlib
import itertools
import json
import os
import socket
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import endpoint_anthropic, endpoint_gemini, endpoint_openai, endpoint_responses
from tests.support.endpoint_script import Call, Invalid, Reply, Seen, call, calls, refuse, require, say

__all__ = ["KEY", "MODELS", "Call", "Endpoint", "Reply", "Seen", "call", "calls", "refuse", "say"]

KEY = "sk-scripted-0123456789abcdef"
FORMATS = {
    "openai": endpoint_openai,
    "anthropic": endpoint_anthropic,
    "gemini": endpoint_gemini,
    "responses": endpoint_responses,
}
MODELS = {
    "openai": "openai/mock",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3.5-flash",
    "responses": "openai/responses/gpt-6.2-sol",
}
Script = Iterable[Reply | str] | Callable[[Seen], Reply | str]


class Endpoint:
    def __init__(self, script: Script = (), *, window: int | None = None, port: int = 0) -> None:
        """`window` is in tokens, taken as four bytes of request each."""
        self.requests: list[Seen] = []
        self.window = window
        self.typed = "PYTEST_CURRENT_TEST" in os.environ
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        self._script = script if callable(script) else deque(script)
        self._ids = itertools.count(1)
        self._reasoned: dict[str, set[str]] = {name: set() for name in FORMATS}
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.endpoint = self
        self.port = self._server.server_address[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self) -> "Endpoint":
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def env(self, format: str = "openai") -> dict[str, str]:
        variable, url = {
            "openai": ("OPENAI_BASE_URL", self.url),
            "responses": ("OPENAI_BASE_URL", self.url),
            "anthropic": ("ANTHROPIC_API_BASE", self.origin),
            "gemini": ("GEMINI_API_BASE", f"{self.origin}/v1beta"),
        }[format]
        return {"PODIUM_MODEL": MODELS[format], variable: url, f"{variable.partition('_')[0]}_API_KEY": KEY}

    @property
    def refusals(self) -> list[str]:
        """Why each invalid request was refused."""
        return [seen.refused for seen in self.requests if seen.refused]

    def read(self, seen: Seen) -> None:
        """Fill in `seen`, check it as the provider would, and keep it."""
        wire = FORMATS[seen.format]
        try:
            # The types are stricter than the APIs, and other clients, such as litellm, lean on that.
            if self.typed and wire is not endpoint_openai and seen.headers.get("user-agent") == "podium":
                wire.check_types(seen)
            wire.read(seen, self._reasoned[seen.format])
            size = seen.size // 4
            require(
                not self.window or size <= self.window, wire.OVERFLOW.format(window=self.window, size=size)
            )
            json.dumps(seen.body, ensure_ascii=False).encode()
        except (Invalid, KeyError, TypeError, UnicodeError) as error:
            seen.refused = str(error) if isinstance(error, Invalid) else f"Malformed request: {error!r:.200}"
        self.requests.append(seen)

    def answer(self, seen: Seen) -> Reply:
        self.read(seen)
        if seen.refused:
            return refuse(400, seen.refused)
        reply = self._next(seen)
        made = [replace(c, id=f"call_{next(self._ids)}") if c.id is None else c for c in reply.calls]
        if reply.reasoning:
            self._reasoned[seen.format].update(c.id for c in made)
        return reply.using(calls=tuple(made))

    def _next(self, seen: Seen) -> Reply:
        try:
            reply = self._script(seen) if callable(self._script) else self._script.popleft()
        except Exception as error:
            # A 400 is not retried, so the test fails at once and says why.
            traceback.print_exc()
            return refuse(400, f"The script has no reply to request {len(self.requests)}: {error!r}")
        return say(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    endpoint: Endpoint


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16
    server: _Server

    def log_message(self, *_) -> None:
        """Keep the test's output clean."""

    def handle(self) -> None:
        self.server.endpoint.connections.add(self.connection)
        # Tests cancel and kill their clients in mid-request.
        with contextlib.suppress(OSError):
            super().handle()
        self.server.endpoint.connections.discard(self.connection)

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            super().finish()

    def do_GET(self) -> None:
        if self.path.endswith("/models"):
            self._send(200, {"object": "list", "data": [{"id": "mock", "object": "model"}]})
        else:
            self._send(404, endpoint_openai.error(404, "Not found."))

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionResetError
        marks = {
            "/chat/completions": "openai",
            "/v1/messages": "anthropic",
            "enerateContent": "gemini",
            "/responses": "responses",
        }
        format = next((name for mark, name in marks.items() if mark in self.path), None)
        if format is None:
            self._send(404, endpoint_openai.error(404, f"No route {self.path}."))
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(format, self.path, headers, json.loads(data), len(data))
        reply, wire = self.server.endpoint.answer(seen), FORMATS[format]
        self.server.endpoint.closing.wait(reply.delay)
        if reply.raw is not None:
            self._send(reply.status, reply.raw, reply.headers)
        elif reply.status != 200:
            self._send(reply.status, wire.error(reply.status, reply.error), reply.headers)
        elif seen.stream:
            self._stream(reply, wire, wire.events(reply, seen))
        else:
            self._send(200, wire.whole(reply, seen), reply.headers)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, status: int, body: dict | bytes, headers: dict[str, str] | None = None) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(
            status, {"Content-Type": "application/json", "Content-Length": str(len(data))} | (headers or {})
        )
        self.wfile.write(data)

    def _chunk(self, data: bytes, pause: float) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if pause:
            self.wfile.flush()
            self.server.endpoint.closing.wait(pause)

    def _stream(self, reply: Reply, wire, events: list) -> None:
        closing = self.server.endpoint.closing
        self._begin(
            200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"} | reply.headers
        )
        if reply.fault:
            events = events[: reply.after]
        if reply.fault == "error":
            failure = wire.error(503, reply.error or "The server is overloaded.")
            events.append(failure | {"type": "error"} if wire is endpoint_responses else failure)
        ping = {endpoint_anthropic: {"type": "ping"}, endpoint_responses: {"type": "keepalive"}}.get(wire)
        for event in [*events[:1], *[ping] * reply.pings, *events[1:]]:
            if event is None:
                self._chunk(b": processing\n\n", reply.pause)
                continue
            name = f"event: {event['type']}\n" if wire is endpoint_anthropic else ""
            data = event if isinstance(event, str) else json.dumps(event)
            self._chunk(f"{name}data: {data}\n\n".encode(), reply.pause)
        if reply.fault in ("hang", "drop"):
            self.wfile.flush()
            self.close_connection = True
            if reply.fault == "hang":
                closing.wait()
        else:
            self.wfile.write(b"0\r\n\r\n")

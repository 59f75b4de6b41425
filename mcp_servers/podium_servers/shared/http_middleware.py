"""ASGI middleware for a server that listens on a port: Host and Origin, bearer token, rate and body size."""

import asyncio
import hmac
import json
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, MutableMapping
from typing import Any
from urllib.parse import urlsplit

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_BODY_BYTES = 64 * 2**20
BODY_SECONDS = 60
_MAX_CLIENTS = 10_000


def _header(scope: Scope, name: bytes) -> bytes | None:
    return next((value for key, value in scope["headers"] if key == name), None)


async def _refuse(scope: Scope, send: Send, status: int, why: str, *headers: tuple[bytes, bytes]) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": 1008})
    body = json.dumps({"error": why}).encode()
    usual = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": [*usual, *headers]})
    return await send({"type": "http.response.body", "body": body})


def _hostname(url: bytes) -> str | None:
    try:
        return urlsplit(url.decode()).hostname
    except ValueError:
        return None


class HostCheck:
    """Keeps out web pages, which can reach a loopback port directly or by rebinding a name of their own."""

    def __init__(self, app: App, hosts: Collection[str] = LOOPBACK) -> None:
        self.app, self.hosts = app, {host.lower().strip("[]") for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            if _hostname(b"//" + (_header(scope, b"host") or b"")) not in self.hosts:
                return await _refuse(scope, send, 421, "This server does not answer to that Host name.")
            if (origin := _header(scope, b"origin")) is not None and _hostname(origin) not in self.hosts:
                return await _refuse(scope, send, 403, "Requests from that Origin are not allowed.")
        return await self.app(scope, receive, send)


class BearerAuth:
    """Requires `Authorization: Bearer TOKEN` on every path but the `public` ones."""

    def __init__(self, app: App, token: str, public: Collection[str] = ()) -> None:
        if not token:
            raise ValueError("The bearer token is empty.")
        self.app, self._token, self.public = app, token.encode(), frozenset(public)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in self.public:
            scheme, _, given = (_header(scope, b"authorization") or b"").partition(b" ")
            if not (hmac.compare_digest(given.strip(), self._token) and scheme.lower() == b"bearer"):
                why = "Send the server's token as `Authorization: Bearer TOKEN`."
                return await _refuse(scope, send, 401, why, (b"www-authenticate", b"Bearer"))
        return await self.app(scope, receive, send)


class RateLimit:
    """A token bucket for each client address: `per_minute` requests, which may all come at once."""

    def __init__(self, app: App, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        if per_minute < 1:
            raise ValueError("The rate must be at least 1 request a minute.")
        self.app, self.per_minute, self._clock = app, per_minute, clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def _take(self, client: str) -> float:
        """Seconds until this client may send a request; 0 counts this one."""
        now, rate = self._clock(), self.per_minute / 60
        level, then = self._buckets.pop(client, (self.per_minute, now))
        level = min(self.per_minute, level + (now - then) * rate)
        self._buckets[client] = (level - 1 if level >= 1 else level, now)
        if len(self._buckets) > _MAX_CLIENTS:
            del self._buckets[next(iter(self._buckets))]
        return max(0, (1 - level) / rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (wait := math.ceil(self._take((scope.get("client") or [""])[0]))):
            why = f"Over {self.per_minute} requests a minute. Try again in {wait} s."
            return await _refuse(scope, send, 429, why, (b"retry-after", b"%d" % wait))
        return await self.app(scope, receive, send)


class BodyLimit:
    """Reads the body ahead of the app, so that a chunked one gets a clean 413 as well."""

    def __init__(self, app: App, max_bytes: int = MAX_BODY_BYTES) -> None:
        self.app, self.max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        declared = _header(scope, b"content-length") or b""
        too_large = declared.isdigit() and float(declared) > self.max_bytes
        held, size, more = deque[Message](), 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more and not too_large:
                    held.append(await receive())
                    size += len(held[-1].get("body", b""))
                    more, too_large = held[-1].get("more_body", False), size > self.max_bytes
        except TimeoutError:
            return await _refuse(scope, send, 408, f"The request did not arrive within {BODY_SECONDS} s.")
        if too_large:
            return await _refuse(scope, send, 413, f"The request is over {self.max_bytes:,} bytes.")

        async def replay() -> Message:
            return held.popleft() if held else await receive()

        return await self.app(scope, replay, send)


def guarded(
    app: App,
    *,
    token: str,
    per_minute: int = 600,
    hosts: Collection[str] = LOOPBACK,
    public: Collection[str] = (),
    max_bytes: int = MAX_BODY_BYTES,
) -> App:
    """Wrap an app in all four. The token is checked first, so strangers cannot use up the rate."""
    return HostCheck(BearerAuth(RateLimit(BodyLimit(app, max_bytes), per_minute), token, public), hosts)

"""What the adapters that speak HTTP share: connections, proxies, TLS and server-sent events."""

import asyncio
import base64
import contextlib
import importlib
import json
import ssl
import urllib.request
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from functools import cache
from typing import Any

import httpx
from pydantic_core import to_json

from podium.models.adapters.base import ModelAdapter
from podium.models.adapters.wire import DONE, PING, Wire, encodable, merged
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_connecting, from_status
from podium.models.reply_builder import MAX_REPLY_CHARS
from podium.models.types import ModelRequest

_CONNECT_SECONDS = 15
_MAX_BODY_BYTES = 8 * MAX_REPLY_CHARS


class HttpAdapter(ModelAdapter):
    """A `ModelAdapter` that posts JSON. A subclass adds `url` and `stream`."""

    URL = ""
    """The address of an endpoint that names none."""
    WHOLE = ""
    """A key that every reply has when it is not streamed."""

    def __init__(self) -> None:
        # httpx's own pool rescans every connection at each request, which is quadratic in a wide plan.
        # So each transport here holds one connection, and there is no cap on their number.
        self._idle: dict[str, list[httpx.AsyncHTTPTransport]] = defaultdict(list)

    async def prepare(self, endpoint: Endpoint) -> None:
        await asyncio.to_thread(_preload, endpoint.base_url or self.URL, endpoint.certificates)

    async def close(self) -> None:
        for transports in list(self._idle.values()):
            while transports:
                await transports.pop().aclose()

    def url(self, base: httpx.URL, endpoint: Endpoint) -> httpx.URL:
        """Where a request goes, given the endpoint's base URL."""
        raise NotImplementedError

    async def post(
        self, request: ModelRequest, endpoint: Endpoint, headers: Mapping[str, str], body: Wire
    ) -> AsyncGenerator[Any]:
        """Send `body` with the request's own headers and extra body, and yield the reply's events."""
        address = endpoint.base_url or self.URL
        idle = self._idle[address]
        transport = idle.pop() if idle else open_transport(address, endpoint.certificates)
        try:
            base = httpx.URL(address)
            sent = httpx.Request(
                "POST",
                self.url(base, endpoint),
                headers=_headers(base, headers, request.headers),
                content=_json(merged(body, request.extra_body)),
                extensions={"timeout": {"connect": _CONNECT_SECONDS}},
            )
            async with contextlib.aclosing(await transport.handle_async_request(sent)) as response:
                if response.status_code != 200:
                    raise from_status(response.status_code, await _error_text(response), response.headers)
                async for event in _events(response, self.WHOLE):
                    yield event
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise from_connecting(str(error) or "no answer") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise Fault(Kind.CUT, str(error) or "the connection was lost") from None
        finally:
            idle.append(transport)


def with_path(base: httpx.URL, path: str) -> httpx.URL:
    """Append `path`, unless the user's address already ends with it."""
    return base.copy_with(path=base.path.rstrip("/").removesuffix(path) + path)


def bearer(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


def _json(body: Wire) -> bytes:
    try:
        return to_json(body)
    except ValueError:
        return to_json(encodable(body))


def _headers(base: httpx.URL, *layers: Mapping[str, str]) -> dict[str, str]:
    headers = {"content-type": "application/json", "user-agent": "podium"}
    if base.username:
        login = base64.b64encode(f"{base.username}:{base.password}".encode()).decode()
        headers["authorization"] = f"Basic {login}"
    return headers | {name.lower(): value for layer in layers for name, value in layer.items()}


def _preload(address: str, certificates: str) -> None:
    for module in ("httpcore", "anyio._backends._asyncio"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    _tls(address.lower().startswith("https:"), certificates)


@cache
def _tls(secure: bool, certificates: str) -> ssl.SSLContext:
    if certificates:
        return ssl.create_default_context(cafile=certificates)
    # httpx wants a context even for plain HTTP. An empty one saves reading the certificate store.
    return httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _proxy(scheme: str, host: str) -> str | None:
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def open_transport(address: str, certificates: str) -> httpx.AsyncHTTPTransport:
    try:
        url = httpx.URL(address)
        return httpx.AsyncHTTPTransport(
            verify=_tls(url.scheme == "https", certificates),
            proxy=_proxy(url.scheme, url.host),
            limits=httpx.Limits(keepalive_expiry=30),
        )
    except (httpx.InvalidURL, ValueError, ImportError) as error:
        raise Fault(Kind.UNREACHABLE, str(error)) from None


async def _error_text(response: httpx.Response) -> str:
    data = b""
    with contextlib.suppress(httpx.HTTPError):
        async for block in response.aiter_bytes():
            data += block
            if len(data) > 20_000:
                break
    return data.decode(errors="replace") or f"HTTP {response.status_code}"


async def _events(response: httpx.Response, whole: str) -> AsyncIterator[Any]:
    """Parse server-sent events, or one JSON document from a server that does not stream."""
    lines = _lines(response)
    other: list[str] = []
    data: list[str] = []
    streamed = False
    async for line in lines:
        if not line.startswith(("data:", "error:")):
            if data and not line:
                raise Fault(Kind.CUT, f"an event was not JSON: {data[0]}")
            if line.startswith(":"):
                yield PING
            elif not streamed and not line.startswith("event:"):
                other.append(line)
            continue
        streamed = True
        field, _, text = line.partition(":")
        if text.strip() == "[DONE]":
            yield DONE
            # Reading to the end lets the connection be used again; a server that holds it open loses it.
            with contextlib.suppress(TimeoutError, httpx.HTTPError):
                async with asyncio.timeout(0.25):
                    async for _ in lines:
                        pass
            return
        if data or text.strip():
            data.append(text)
        try:
            chunk = json.loads("\n".join(data), strict=False)
        except (ValueError, RecursionError):
            continue
        data = []
        yield {"error": chunk} if field == "error" else chunk
    if document := "" if streamed else "\n".join(other).strip():
        try:
            reply = json.loads(document, strict=False)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or not reply.keys() & {whole, "error"}:
            raise Fault(Kind.GARBLED, document[:2000])
        yield reply


async def _lines(response: httpx.Response) -> AsyncIterator[str]:
    """Split as bytes: as text, U+2028 inside a JSON string would end a line."""
    pending: list[bytes] = []
    total = 0
    async for block in response.aiter_bytes():
        *ended, rest = block.split(b"\n")
        for piece in ended:
            line = b"".join([*pending, piece]).decode(errors="replace").strip("\r\ufeff")
            pending = []
            total = 0 if line.startswith("data:") else total
            yield line
        pending.append(rest)
        total += len(block)
        if total > _MAX_BODY_BYTES:
            raise Fault(Kind.GARBLED, f"over {_MAX_BODY_BYTES:,} bytes without a complete event")
    if any(pending):
        yield b"".join(pending).decode(errors="replace")

"""The adapter for OpenAI-compatible chat completions over httpx, without litellm's import time."""

import asyncio
import base64
import contextlib
import importlib
import json
import re
import ssl
import urllib.request
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from functools import cache
from typing import Any

import httpx
from pydantic_core import to_json

from podium.models.adapters import openai_request, openai_stream
from podium.models.adapters.base import ModelAdapter
from podium.models.deltas import Delta
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_connecting, from_status
from podium.models.reply_builder import MAX_REPLY_CHARS
from podium.models.types import ModelRequest

_CONNECT_SECONDS = 15
_MAX_BODY_BYTES = 8 * MAX_REPLY_CHARS
_OPTIONAL = re.compile(r"\b(stream_options|temperature|max_completion_tokens)\b")
_DONE = {"choices": [{"finish_reason": "stop"}]}


def _preload(endpoint: Endpoint) -> None:
    for module in ("httpcore", "anyio._backends._asyncio"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    _tls(_secure(endpoint), endpoint.certificates)


def _secure(endpoint: Endpoint) -> bool:
    return endpoint.base_url.lower().startswith("https:")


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


class OpenAIChatAdapter(ModelAdapter):
    def __init__(self) -> None:
        # httpx's own pool rescans every connection at each request, which is quadratic in a wide plan.
        # So each transport here holds one connection, and there is no cap on their number.
        self._idle: dict[str, list[httpx.AsyncHTTPTransport]] = defaultdict(list)
        self._unwanted: dict[str, set[str]] = defaultdict(set)

    async def prepare(self, endpoint: Endpoint) -> None:
        await asyncio.to_thread(_preload, endpoint)

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        return openai_stream.decode(self._post(endpoint, openai_request.body(request, endpoint)), endpoint)

    async def _post(self, endpoint: Endpoint, body: dict[str, Any]) -> AsyncGenerator[Any]:
        idle, unwanted = self._idle[endpoint.base_url], self._unwanted[endpoint.info.name]
        transport = idle.pop() if idle else _transport(endpoint)
        try:
            while True:
                sent = _without(body, unwanted)
                response = await transport.handle_async_request(_request(endpoint, sent))
                async with contextlib.aclosing(response):
                    if response.status_code == 200:
                        async for chunk in _chunks(response):
                            yield chunk
                        return
                    text = await _error_text(response)
                fault = from_status(response.status_code, text, response.headers)
                # Servers differ in which of these they take, and name the one that they do not.
                named = set(_OPTIONAL.findall(text)) if fault.kind is Kind.REFUSED else set()
                if _without(sent, named) == sent:
                    raise fault
                unwanted |= named
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise from_connecting(str(error) or "no answer") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise Fault(Kind.CUT, str(error) or "the connection was lost") from None
        finally:
            idle.append(transport)

    async def close(self) -> None:
        for transports in list(self._idle.values()):
            while transports:
                await transports.pop().aclose()


def _transport(endpoint: Endpoint) -> httpx.AsyncHTTPTransport:
    try:
        url = httpx.URL(endpoint.base_url)
        return httpx.AsyncHTTPTransport(
            verify=_tls(_secure(endpoint), endpoint.certificates),
            proxy=_proxy(url.scheme, url.host),
            limits=httpx.Limits(keepalive_expiry=30),
        )
    except (httpx.InvalidURL, ValueError, ImportError) as error:
        raise Fault(Kind.UNREACHABLE, str(error)) from None


def _without(body: dict[str, Any], unwanted: set[str]) -> dict[str, Any]:
    renamed = {"max_tokens": "max_completion_tokens"} if "max_completion_tokens" in unwanted else {}
    dropped = unwanted - {"max_completion_tokens"}
    return {renamed.get(key, key): value for key, value in body.items() if key not in dropped}


def _request(endpoint: Endpoint, body: dict[str, Any]) -> httpx.Request:
    base = httpx.URL(endpoint.base_url)
    headers = {"Content-Type": "application/json", "User-Agent": "podium"}
    if endpoint.key:
        headers["Authorization"] = f"Bearer {endpoint.key}"
    elif base.username:
        headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{base.username}:{base.password}".encode()).decode()
        )
    return httpx.Request(
        "POST",
        base.copy_with(path=base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"),
        headers=headers,
        content=to_json(body),
        extensions={"timeout": {"connect": _CONNECT_SECONDS}},
    )


async def _error_text(response: httpx.Response) -> str:
    data = b""
    with contextlib.suppress(httpx.HTTPError):
        async for block in response.aiter_bytes():
            data += block
            if len(data) > 20_000:
                break
    return data.decode(errors="replace") or f"HTTP {response.status_code}"


async def _chunks(response: httpx.Response) -> AsyncIterator[Any]:
    """Parse server-sent events, or one JSON document from a server that does not stream."""
    lines = _lines(response)
    other: list[str] = []
    data: list[str] = []
    streamed = finished = False
    async for line in lines:
        if not line.startswith(("data:", "error:")):
            if data and not line:
                raise Fault(Kind.CUT, f"an event was not JSON: {data[0]}")
            if not streamed and not line.startswith((":", "event:")):
                other.append(line)
            continue
        streamed = True
        field, _, text = line.partition(":")
        if text.strip() == "[DONE]":
            if not finished:
                yield _DONE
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
        finished = finished or bool(re.search(r'"finish_reason":\s*"\w', text))
        yield {"error": chunk} if field == "error" else chunk
    if document := "" if streamed else "\n".join(other).strip():
        try:
            reply = json.loads(document, strict=False)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or not reply.keys() & {"choices", "error"}:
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

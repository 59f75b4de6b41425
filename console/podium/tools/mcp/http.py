"""The Streamable HTTP and SSE transports, watched for what the SDK does not report."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, Self
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from podium.tools.mcp.transport_state import MAX_MESSAGE, TransportState, current_exchange
from podium.workspace.specs import ServerSpec

_CONNECT_SECONDS = 15


class _Watched:
    """A read stream that marks the transport as lost when it ends."""

    def __init__(self, stream: Any, transport_state: TransportState) -> None:
        self._stream = stream
        self._transport_state = transport_state

    @property
    def last_context(self) -> Any:
        """The SDK handles a message in the context of the request whose response stream carried it."""
        return self._stream.last_context

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._stream)
        except StopAsyncIteration:
            self._transport_state.lose("it closed the connection")
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def remote_transport(
    spec: ServerSpec, auth: httpx2.Auth | None, transport_state: TransportState, *, sse: bool
) -> AsyncIterator[tuple[Any, Any]]:
    url = spec.url or ""

    async def note_request(request: httpx2.Request) -> None:
        # After a redirect or a new token, the earlier refusal says nothing about this attempt.
        if request.method == "POST":
            _record(None)

    async def note_status(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        transport_state.status = response.status_code
        _record(response.status_code)
        # After a refused POST the SDK's SSE transport sends nothing more, and says nothing.
        if sse and response.is_error and not (auth and response.status_code == 401):
            transport_state.lose(f"it answered HTTP {response.status_code}")

    def client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(spec.headers),
            auth=auth,
            # Calls have their own deadline, and an idle event stream is healthy.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"request": [note_request], "response": [note_status]},
            # A proxy from the environment cannot reach this machine's loopback.
            mounts={"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None},
        )

    async with contextlib.AsyncExitStack() as stack:
        if sse:
            transport = sse_client(url, httpx_client_factory=client, max_sse_event_size=MAX_MESSAGE)
        else:
            transport = streamable_http_client(
                url,
                http_client=await stack.enter_async_context(client()),
                max_sse_event_size=MAX_MESSAGE,
                keep_open_on_network_error=True,
            )
        read, write = await stack.enter_async_context(transport)
        yield _Watched(read, transport_state), write


def _record(status: int | None) -> None:
    """Keep a request's success status, since the answer to a form is posted in the same context."""
    exchange = current_exchange.get()
    if exchange and (exchange.status is None or exchange.status >= 300):
        exchange.status = status


def has_credentials(spec: ServerSpec) -> bool:
    """Whether the configuration supplies credentials, in which case OAuth is not used."""
    return "authorization" in map(str.lower, spec.headers) or "@" in urlsplit(spec.url or "").netloc

"""The adapter for every other provider: litellm, on a thread and an event loop of its own.

litellm takes seconds to import, blocks its loop for about a second on a first call, and leaves background
tasks and clients bound to that loop. Kept apart, none of that reaches the console.

It also loses parts of a stream that the native adapters keep: pings, the order of Claude's blocks, the text
of an OpenAI refusal, and the finish reasons by which DeepSeek and OpenRouter report an aborted reply.
"""

import asyncio
import contextlib
import json
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import cache
from typing import Any

from podium.models.adapters import openai_request, openai_stream
from podium.models.adapters.base import ModelAdapter
from podium.models.adapters.wire import encodable, merged
from podium.models.deltas import Delta
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, ModelError, from_connecting, from_event, from_status
from podium.models.types import ModelRequest
from podium.workspace.library_imports import import_litellm

_IMPORT_SECONDS = 300
_END = object()
# Their streams always end with a finish reason, so one that lacks it was cut short.
_ALWAYS_FINISH = {"anthropic", "gemini", "vertex_ai", "openai", "azure"}
_FINISH_RECORDS = ("received_finish_reason", "received_finish_reasons", "received_any_finish_reason")
_UNREACHABLE = {
    "ConnectError",
    "ConnectTimeout",
    "ClientConnectorError",
    "ConnectionRefusedError",
    "gaierror",
}
_CUT = {"RemoteProtocolError", "ReadError", "ClientPayloadError", "ServerDisconnectedError"}


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # Failures reach the caller through its request; litellm's stray tasks have nothing to add.
    loop.set_exception_handler(lambda _loop, _context: None)
    threading.Thread(target=loop.run_forever, name="litellm", daemon=True).start()
    return loop


@cache
def _litellm() -> Any:
    litellm = import_litellm()
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize
    return litellm


class LitellmAdapter(ModelAdapter):
    async def prepare(self, endpoint: Endpoint) -> None:
        async def load() -> None:
            _litellm()

        try:
            future = asyncio.run_coroutine_threadsafe(load(), _loop())
            await asyncio.wait_for(asyncio.wrap_future(future), _IMPORT_SECONDS)
        except (ImportError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ModelError(f"litellm could not be loaded ({cause}). Reinstall Podium.") from error

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        body = openai_request.body(request, endpoint)
        if request.headers:
            body["extra_headers"] = dict(request.headers)
        if request.extra_body:
            # litellm unpacks `extra_body` for most providers, but would send it as a field to Claude.
            extra = dict(request.extra_body)
            claude = "claude" in endpoint.model and endpoint.provider not in ("openai", "openrouter")
            body = merged(body, extra if claude else {"extra_body": extra})
        return openai_stream.decode(_chunks(endpoint, encodable(body)), endpoint)

    async def close(self) -> None:
        """litellm's loop and clients are shared by the whole process, and stay open."""


async def _chunks(endpoint: Endpoint, body: dict[str, Any]) -> AsyncGenerator[Any]:
    here = asyncio.get_running_loop()
    queue: asyncio.Queue[Any] = asyncio.Queue()

    def post(item: object) -> None:
        with contextlib.suppress(RuntimeError):  # The caller's loop has closed.
            here.call_soon_threadsafe(queue.put_nowait, item)

    future = asyncio.run_coroutine_threadsafe(
        _call(_arguments(endpoint, body), endpoint.certificates, post), _loop()
    )
    try:
        while (item := await queue.get()) is not _END:
            if isinstance(item, Fault):
                raise item
            yield item
    finally:
        future.cancel()


def _arguments(endpoint: Endpoint, body: dict[str, Any]) -> dict[str, Any]:
    # litellm's own Ollama providers use another API, and ask the server about the model first.
    provider = "openai" if endpoint.self_hosted else endpoint.provider
    arguments = (
        body
        | endpoint.settings
        | {"model": f"{provider}/{endpoint.model}", "num_retries": 0, "max_retries": 0, "drop_params": True}
    )
    # Podium's deadlines decide; this only outlasts them.
    arguments["timeout"] = max(endpoint.first_chunk_seconds, endpoint.idle_seconds) + 60
    if endpoint.base_variable or endpoint.self_hosted:
        # With no key given, litellm would send this address whichever one is in the environment.
        arguments |= {"api_base": endpoint.base_url, "api_key": endpoint.key or "none"}
        if provider == "openai" and not (endpoint.at_openai or endpoint.model.startswith("responses/")):
            arguments["_skip_responses_api_bridge"] = True
    elif endpoint.key:
        arguments["api_key"] = endpoint.key
    return arguments


def _trust(certificates: str) -> None:
    """litellm reads SSL_CERT_FILE only from `os.environ`, and most providers ignore a request's own."""
    litellm = _litellm()
    if litellm.ssl_verify != (certificates or True):
        litellm.ssl_verify = certificates or True
        litellm.in_memory_llm_clients_cache.flush_cache()
        vars(litellm).pop("module_level_aclient", None)


async def _call(arguments: dict[str, Any], certificates: str, post: Callable[[object], None]) -> None:
    try:
        _trust(certificates)
        response = await _litellm().acompletion(**arguments)
        if arguments["stream"]:
            async with contextlib.aclosing(response):
                async for chunk in response:
                    post(_plain(chunk, response, arguments["model"].partition("/")[0]))
        else:
            post(response.model_dump(exclude_none=True, warnings=False))
        post(_END)
    except Exception as error:
        post(_fault(error))


def _plain(chunk: Any, stream: Any, provider: str) -> dict[str, Any]:
    plain: dict[str, Any] = chunk.model_dump(exclude_none=True, warnings=False)
    # litellm makes up a finish reason when a stream just stops, which would pass half a reply as whole.
    if provider in _ALWAYS_FINISH and not any(getattr(stream, name, True) for name in _FINISH_RECORDS):
        for choice in plain.get("choices", ()):
            choice.pop("finish_reason", None)
    if provider == "openrouter" and "usage" in plain:
        # litellm's total leaves out what was billed to the user's own key, but it keeps the chunks.
        for earlier in getattr(stream, "chunks", ()):
            if getattr(usage := getattr(earlier, "usage", None), "is_byok", False):
                plain["usage"] |= {"is_byok": True, "cost_details": getattr(usage, "cost_details", None)}
    return plain


def _fault(error: Exception) -> Fault:
    causes = list(_causes(error))
    names = {base.__name__ for cause in causes for base in type(cause).__mro__}
    text = str(getattr(error, "message", None) or error).partition("Traceback (most recent")[0]
    # The provider's own words and error code, which litellm's message leaves out or wraps.
    bodies = [getattr(cause, "body", None) for cause in reversed(causes)]
    if body := next((body for body in bodies if isinstance(body, dict)), None):
        text = json.dumps(body, default=str)
    else:
        text = next((body for body in bodies if body and isinstance(body, str)), text)
    if names & _UNREACHABLE:
        return from_connecting(str(causes[-1]))
    if names & _CUT or "finish_reason" in text or "before any terminal event" in text:
        return Fault(Kind.CUT, str(causes[-1]))
    if names & {"ImportError"}:
        return Fault(Kind.REFUSED, str(causes[-1]))
    if "ContextWindowExceededError" in names:
        return from_status(413, text, {})
    headers: dict[str, str] = {}
    for cause in causes:
        response = getattr(cause, "response", None)
        headers |= (
            getattr(cause, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
        )
    status = getattr(error, "status_code", None)
    if body and status == 500 and "MidStreamFallbackError" in names:
        # litellm's 500 stands for any error inside a stream, whatever code the server gave it.
        return from_event(json.loads(text))
    return from_status(status if isinstance(status, int) and status >= 300 else 500, text, headers)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(12):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__

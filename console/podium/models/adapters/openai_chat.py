"""The adapter for OpenAI-compatible chat completions, without litellm's import time."""

import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import Any

import httpx

from podium.models.adapters import openai_request, openai_stream
from podium.models.adapters.http import HttpAdapter, bearer, with_path
from podium.models.adapters.wire import Wire
from podium.models.deltas import Delta
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind
from podium.models.types import ModelRequest

_OPTIONAL = re.compile(r"\b(stream_options|temperature|max_completion_tokens|reasoning_effort)\b")


class OpenAIChatAdapter(HttpAdapter):
    WHOLE = "choices"

    def __init__(self) -> None:
        super().__init__()
        self._unwanted: dict[str, set[str]] = defaultdict(set)

    def url(self, base: httpx.URL, endpoint: Endpoint) -> httpx.URL:
        return with_path(base, "/chat/completions")

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        return openai_stream.decode(self._chunks(request, endpoint), endpoint)

    async def _chunks(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Any]:
        body, unwanted = openai_request.body(request, endpoint), self._unwanted[endpoint.info.name]
        while True:
            sent = _without(body, unwanted)
            try:
                async with contextlib.aclosing(
                    self.post(request, endpoint, bearer(endpoint), sent)
                ) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            except Fault as fault:
                # Servers differ in which of these they take, and name the one that they do not.
                named = set(_OPTIONAL.findall(fault.body)) if fault.kind is Kind.REFUSED else set()
                if _without(sent, named) == sent:
                    raise
                unwanted |= named


def _without(body: Wire, unwanted: set[str]) -> Wire:
    renamed = {"max_tokens": "max_completion_tokens"} if "max_completion_tokens" in unwanted else {}
    dropped = unwanted - {"max_completion_tokens"}
    return {renamed.get(key, key): value for key, value in body.items() if key not in dropped}

"""The adapter for OpenAI's Responses API. Each request holds the whole thread, and none is stored there."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import httpx

from podium.core.messages import Message
from podium.models.adapters import wire
from podium.models.adapters.http import HttpAdapter, bearer, with_path
from podium.models.adapters.wire import Wire
from podium.models.arguments import parse_arguments
from podium.models.deltas import Delta, KeepAlive, ReasoningDelta, Stop, TextDelta, TokenUsage, ToolCallDelta
from podium.models.endpoints import Endpoint
from podium.models.errors import from_event
from podium.models.types import ModelRequest

_API = "openai_responses"
_MIN_OUTPUT_TOKENS = 16


class OpenAIResponsesAdapter(HttpAdapter):
    WHOLE = "output"

    def url(self, base: httpx.URL, endpoint: Endpoint) -> httpx.URL:
        return with_path(base, "/responses")

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        events = self.post(request, endpoint, bearer(endpoint), body(request, endpoint))
        return wire.decoded(events, _Decoder().read)


def body(request: ModelRequest, endpoint: Endpoint) -> Wire:
    entry, level = endpoint.entry, wire.effort(request, endpoint)
    sent: Wire = {
        "model": endpoint.model.removeprefix("responses/"),
        "stream": endpoint.stream,
        "store": False,
    }
    if request.tools:
        # Left unset, `strict` would make every optional argument required.
        sent["tools"] = [{"type": "function", **tool.model_dump(), "strict": False} for tool in request.tools]
    if request.system.strip():
        sent["instructions"] = request.system
    # Sends a thread's requests to the machine that has its prefix cached.
    opening = f"{request.system}{request.messages[0].content}".encode(errors="replace")
    sent["prompt_cache_key"] = hashlib.sha256(opening).hexdigest()[:32]
    if not entry or entry.reasons:
        sent["include"] = ["reasoning.encrypted_content"]
    if level:
        sent["reasoning"] = {"effort": level}
    if request.temperature is not None and (level == "none" or not (level or (entry and entry.reasons))):
        sent["temperature"] = request.temperature
    if limit := wire.output_limit(request, endpoint):
        sent["max_output_tokens"] = max(limit, _MIN_OUTPUT_TOKENS)
    if (schema := request.response_schema or request.schema) and schema.get("type") == "object":
        sent["text"] = {"format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}}
    return sent | {"input": list(_input(request, endpoint))}


def _input(request: ModelRequest, endpoint: Endpoint) -> Iterator[Wire]:
    ids, unanswered = wire.CallIds(endpoint), deque[str]()
    for message in request.messages:
        if message.role == "assistant":
            items = _assistant(message, ids)
            unanswered.extend(item["call_id"] for item in items if _is_call(item))
            yield from items
        elif message.role == "user":
            yield {"role": "user", "content": _content(message)}
        else:
            yield {
                "type": "function_call_output",
                "call_id": unanswered.popleft(),
                "output": _content(message),
            }


def _content(message: Message) -> str | list[Wire]:
    if not message.images:
        return message.content if message.content.strip() else wire.NO_OUTPUT
    text = [{"type": "input_text", "text": message.content}] if message.content.strip() else []
    return text + [
        {"type": "input_image", "image_url": wire.data_url(image), "detail": "auto"}
        for image in message.images
    ]


def _is_call(item: Wire) -> bool:
    return item.get("type") == "function_call"


def _compact(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def _assistant(message: Message, ids: wire.CallIds) -> list[Wire]:
    restored = wire.restored_items(_API, message, _is_call)
    items = restored or [
        # As litellm stores them.
        *(
            {"type": "reasoning", "summary": []} | item
            for item in message.provider.get("reasoning_items", ())
        ),
        *([{"role": "assistant", "content": message.content}] if message.content.strip() else ()),
        *({"type": "function_call"} for _ in message.calls),
    ]
    for item, call in zip(filter(_is_call, items), message.calls, strict=True):
        if parse_arguments(item.get("arguments") or "[]") != call.arguments:
            item["arguments"] = _compact(call.arguments)
        item |= {"call_id": ids.choose(call, own=bool(restored)), "name": wire.tool_name(call)}
    # OpenAI refuses reasoning that leads to nothing, or that it would have to look up by its id.
    while items[-1].get("type") == "reasoning":
        items.pop()
    return [
        i for i in items if i.get("type") != "reasoning" or i.get("encrypted_content") or i.get("content")
    ]


def _stored(item: Wire) -> Wire:
    item = {key: value for key, value in item.items() if value is not None}
    if item["type"] == "message":
        item["content"] = [
            part | {"text": wire.text_mark(part["text"])}
            if "text" in part
            else {"type": "output_text", "text": wire.text_mark(part["refusal"]), "annotations": []}
            for part in item["content"]
        ]
    elif _is_call(item) and _compact(parse_arguments(item.get("arguments") or "")) == item.get("arguments"):
        del item["arguments"]
    return item


class _Decoder:
    def __init__(self) -> None:
        self._done: dict[int, Wire] = {}
        self._begun: set[int] = set()
        self._streamed: dict[int, int] = defaultdict(int)

    def read(self, event: Wire) -> Iterator[Delta]:
        kind, index = event.get("type", ""), event.get("output_index", 0)
        if kind == "error" or event.get("error"):
            raise from_event(event.get("error") or event)
        match kind.removeprefix("response."):
            case "output_item.added":
                yield from self._begin(index, event["item"])
            case "output_text.delta" | "refusal.delta":
                self._streamed[index] += len(event["delta"])
                yield TextDelta(event["delta"])
            case "function_call_arguments.delta":
                self._streamed[index] += len(event["delta"])
                yield ToolCallDelta(index, arguments=event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                yield ReasoningDelta(event["delta"])
            case "output_item.done":
                yield from self._finish(index, event["item"])
            case "completed" | "incomplete" | "failed":
                yield from self._end(event["response"])
            case "" if "output" in event:
                yield from self._end(event)
            case _:
                yield KeepAlive()

    def _begin(self, index: int, item: Wire) -> Iterator[Delta]:
        if _is_call(item) and index not in self._begun:
            yield ToolCallDelta(index, item.get("call_id") or "", item["name"])
        self._begun.add(index)
        yield KeepAlive()

    def _finish(self, index: int, item: Wire) -> Iterator[Delta]:
        """Keep a finished item, and yield whatever part of it was not streamed."""
        yield from self._begin(index, item)
        if _is_call(item):
            yield ToolCallDelta(index, arguments=(item.get("arguments") or "")[self._streamed[index] :])
        elif item["type"] == "message":
            text = "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
            yield TextDelta(text[self._streamed[index] :])
        self._done[index] = _stored(item)
        yield wire.kept_items(_API, [self._done[each] for each in sorted(self._done)])

    def _end(self, response: Wire) -> Iterator[Delta]:
        if response.get("error") or response.get("status") == "failed":
            raise from_event(response.get("error") or "the provider ended the reply with an error")
        for index, item in enumerate(response.get("output") or ()):
            if index not in self._done:
                yield from self._finish(index, item)
        usage = response.get("usage") or {}
        cache = usage.get("input_tokens_details") or {}
        yield TokenUsage(
            usage.get("input_tokens") or 0,
            usage.get("output_tokens") or 0,
            cache.get("cached_tokens") or 0,
            cache.get("cache_write_tokens") or 0,
        )
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            yield Stop("filtered")
        else:
            yield Stop("length" if response.get("status") == "incomplete" else "end")

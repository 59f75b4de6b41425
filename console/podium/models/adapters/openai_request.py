"""Writes a request in OpenAI's chat format.

Each choice depends only on what came earlier in the history, so a longer conversation starts with the same
bytes as the shorter one did, and provider caches hit.
"""

import json
from collections import deque
from collections.abc import Iterator, Sequence

from podium.core.messages import Image, Message, ToolCall
from podium.core.record import once_each
from podium.models.adapters.wire import (
    NO_OUTPUT,
    TOOL_IMAGES,
    CallIds,
    Wire,
    data_url,
    effort,
    output_limit,
    tool_name,
)
from podium.models.endpoints import Endpoint
from podium.models.types import ModelRequest

_BREAKPOINT_HOSTS = {"anthropic", "bedrock", "vertex_ai", "azure_ai", "openrouter"}
_SIGNED = ("thinking_blocks", "reasoning_details", "reasoning_items", "provider_specific_fields")
_PLAIN = ("reasoning_content", "reasoning")
# litellm calls every provider's reasoning `reasoning_content`. These want it back; others refuse the field.
_WANT_REASONING = {"deepseek", "moonshot", "zai", "minimax", "dashscope", "fireworks_ai", "together_ai"}


def body(request: ModelRequest, endpoint: Endpoint) -> Wire:
    """The request in OpenAI's chat format, which is also what litellm takes."""
    messages = list(_Writer(endpoint).write(request.messages))
    if endpoint.self_hosted:
        messages = _alternate(messages)
    if request.system.strip():
        messages.insert(0, {"role": "system", "content": request.system})
    if "claude" in endpoint.model and endpoint.provider in _BREAKPOINT_HOSTS:
        _mark_for_caching(messages)
    wire: Wire = {"model": endpoint.model, "messages": messages, "stream": endpoint.stream}
    if endpoint.stream:
        wire["stream_options"] = {"include_usage": True}
    if request.tools:
        wire["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
    if request.temperature is not None:
        wire["temperature"] = request.temperature
    if limit := output_limit(request, endpoint):
        wire["max_tokens"] = limit
    if level := effort(request, endpoint):
        routed = endpoint.provider == "openrouter"
        wire |= {"reasoning": {"effort": level}} if routed else {"reasoning_effort": level}
    schema = request.response_schema
    # Other servers apply a schema to the whole reply, which then cannot call a tool.
    if schema is None and endpoint.at_openai and (request.schema or {}).get("type") == "object":
        schema = request.schema if endpoint.entry and endpoint.entry.structured else None
    if schema is not None:
        wire["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return wire


class _Writer:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._ids = CallIds(endpoint)

    def write(self, messages: Sequence[Message]) -> Iterator[Wire]:
        unanswered: deque[str] = deque()
        pictures: list[Image] = []
        for message in messages:
            if message.role == "assistant":
                wire = self._assistant(message)
                unanswered.extend(call["id"] for call in wire.get("tool_calls", ()))
                yield wire
                continue
            text, images = message.content, message.images
            if message.role == "user":
                yield _user(text, images)
                continue
            content = text if text.strip() else NO_OUTPUT
            yield {"role": "tool", "tool_call_id": unanswered.popleft(), "content": content}
            # OpenAI takes no image in a tool message, and nothing may come between a turn's results.
            pictures += images
            if pictures and not unanswered:
                yield _user(TOOL_IMAGES, pictures)
                pictures = []

    def _assistant(self, message: Message) -> Wire:
        endpoint = self._endpoint
        compatible = endpoint.self_hosted or endpoint.provider in ("openai", "openrouter")
        kept = _SIGNED + _PLAIN if compatible or endpoint.provider in _WANT_REASONING else _SIGNED
        wire = {key: message.provider[key] for key in kept if key in message.provider}
        wire |= {"role": "assistant", "content": message.content if message.content.strip() else None}
        if message.calls:
            wire["tool_calls"] = [self._call(call, message) for call in message.calls]
            if endpoint.provider == "deepseek":
                wire.setdefault("reasoning_content", "")
        return wire

    def _call(self, call: ToolCall, message: Message) -> Wire:
        id_ = self._ids.choose(call, own=message.model == self._endpoint.info.name)
        return call.provider | {"id": id_, "type": "function", "function": dict(_function(call))}


@once_each
def _function(call: ToolCall) -> Wire:
    return {"name": tool_name(call), "arguments": json.dumps(call.arguments, ensure_ascii=False)}


def _user(text: str, images: Sequence[Image]) -> Wire:
    if not images:
        return {"role": "user", "content": text}
    parts: list[Wire] = [{"type": "text", "text": text}] if text.strip() else []
    parts += [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": parts}


def _alternate(messages: list[Wire]) -> list[Wire]:
    """Many open models' chat templates refuse two turns in a row from one side."""
    merged: list[Wire] = []
    for message in messages:
        last = merged[-1] if merged else {}
        plain = isinstance(last.get("content"), str) and isinstance(message["content"], str | None)
        if plain and last["role"] == message["role"] != "tool":
            merged[-1] = message | {"content": f"{last['content']}\n\n{message['content'] or ''}".rstrip()}
        else:
            merged.append(message)
    return merged


def _mark_for_caching(messages: list[Wire]) -> None:
    """Breakpoints after the tools and system prompt, where the last request ended, and at the end."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    marks = {len(messages) - 1, *(index - 1 for index in replies[-1:])}
    if messages[0]["role"] == "system":
        marks.add(0)
    for index in marks:
        message = messages[index]
        if message["role"] == "tool":
            message["cache_control"] = {"type": "ephemeral"}
        elif message["role"] != "assistant":
            if isinstance(message["content"], str):
                message["content"] = [{"type": "text", "text": message["content"]}]
            message["content"][-1]["cache_control"] = {"type": "ephemeral"}

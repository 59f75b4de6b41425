"""The adapter for Anthropic's Messages API."""

import json
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import httpx

from podium.core.messages import Message
from podium.models.adapters import wire
from podium.models.adapters.http import HttpAdapter
from podium.models.adapters.wire import Wire
from podium.models.deltas import Delta, KeepAlive, ReasoningDelta, Stop, TextDelta, TokenUsage, ToolCallDelta
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_event
from podium.models.types import ModelRequest

_API = "anthropic"
_VERSION = "2026-10-21"
_VERSION_WITH_TEMPERATURE = "2023-06-01"
_DEFAULT_MAX_TOKENS = 8192
_THINKING = ("thinking", "redacted_thinking")
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
# The limits of structured output: how many properties may be optional, and how many may be unions.
_MAX_OPTIONAL, _MAX_UNIONS = 24, 16


class AnthropicAdapter(HttpAdapter):
    URL = "https://api.anthropic.com"
    WHOLE = "content"

    def url(self, base: httpx.URL, endpoint: Endpoint) -> httpx.URL:
        root = base.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        return base.copy_with(path=f"{root}/v1/messages")

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        sent = body(request, endpoint)
        samples = {"temperature", "top_p", "top_k"} & {*sent, *request.extra_body}
        headers = {"anthropic-version": _VERSION_WITH_TEMPERATURE if samples else _VERSION}
        if endpoint.key:
            headers["x-api-key"] = endpoint.key
        return wire.decoded(self.post(request, endpoint, headers, sent), _Decoder().read)


def body(request: ModelRequest, endpoint: Endpoint) -> Wire:
    entry, messages = endpoint.entry, _messages(request, endpoint)
    limit = wire.output_limit(request, endpoint) or endpoint.info.max_output or _DEFAULT_MAX_TOKENS
    sent: Wire = {"model": endpoint.model, "max_tokens": limit, "stream": endpoint.stream}
    if request.tools:
        sent["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.system.strip():
        sent["system"] = [{"type": "text", "text": request.system}]
    sent |= _thinking(wire.effort(request, endpoint), endpoint, limit, messages)
    thinks = sent.get("thinking", {}).get("type") in ("adaptive", "enabled")
    if request.temperature is not None and not thinks and (not entry or entry.sampling):
        sent["temperature"] = min(request.temperature, 1)
    schema = request.response_schema or request.schema
    if schema and entry and entry.structured and (closed := _output_schema(schema)):
        sent.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": closed}
    # Cache the tools and system prompt, the previous request and this one. The API looks back only 20 blocks.
    asked = [message["content"] for message in messages if message["role"] == "user"]
    for blocks in filter(None, (sent.get("system") or sent.get("tools"), *asked[-2:])):
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return sent | {"messages": messages}


def _thinking(level: str | None, endpoint: Endpoint, limit: int, messages: list[Wire]) -> Wire:
    if level is None:
        return {}
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    if not endpoint.entry or endpoint.entry.adaptive:
        effort = "low" if level == "minimal" else level
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    budget = min(wire.THINKING_BUDGETS.get(level, limit), limit * 3 // 4)
    # With a fixed budget, a turn that began without thinking must end without it.
    begun = None
    for message in messages:
        if message["role"] == "assistant":
            begun = begun or message["content"][0]["type"]
        elif message["content"][0]["type"] != "tool_result":
            begun = None
    if budget < wire.THINKING_BUDGETS["minimal"] or begun not in (None, *_THINKING):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _messages(request: ModelRequest, endpoint: Endpoint) -> list[Wire]:
    ids, unanswered = wire.CallIds(endpoint), deque[str]()
    turns: list[Wire] = []
    for message in request.messages:
        if message.role == "assistant":
            blocks = _assistant(message, ids)
            unanswered.extend(block["id"] for block in blocks if _is_call(block))
        else:
            blocks = _content(message)
        if message.role == "tool":
            content = blocks or [{"type": "text", "text": wire.NO_OUTPUT}]
            blocks = [{"type": "tool_result", "tool_use_id": unanswered.popleft(), "content": content}]
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _content(message: Message) -> list[Wire]:
    blocks: list[Wire] = [{"type": "text", "text": message.content}] if message.content.strip() else []
    return blocks + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in message.images
    ]


def _is_call(block: Wire) -> bool:
    return block.get("type") == "tool_use"


def _assistant(message: Message, ids: wire.CallIds) -> list[Wire]:
    blocks = wire.restored_items(_API, message, _is_call) or [
        # As litellm stores them.
        *message.provider.get("thinking_blocks", ()),
        {"type": "text", "text": message.content},
        *({"type": "tool_use"} for _ in message.calls),
    ]
    for block, call in zip(filter(_is_call, blocks), message.calls, strict=True):
        block |= {"id": ids.choose(call, own=True), "name": wire.tool_name(call), "input": call.arguments}
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _output_schema(schema: Wire) -> Wire | None:
    """The schema in Claude's subset, with other keywords in its descriptions. None if it cannot fit."""
    optional = unions = 0

    def convert(node: Any, depth: int) -> Wire:
        nonlocal optional, unions
        if depth > 12 or not isinstance(node, dict):
            raise ValueError
        rest = {key: value for key, value in node.items() if key not in ("$defs", "definitions", "$schema")}
        if reference := rest.pop("$ref", None):
            _, section, name = reference.split("/")
            return convert(schema[section][name] | rest, depth + 1)
        kept = {key: rest.pop(key) for key in ("type", "enum", "const", "description") if key in rest}
        if choices := rest.pop("anyOf", None) or rest.pop("oneOf", None):
            kept["anyOf"] = [convert(choice, depth + 1) for choice in choices]
        unions += bool(choices) or isinstance(kept.get("type"), list)
        if "object" in kept.get("type", ""):
            kept["properties"] = {k: convert(v, depth + 1) for k, v in rest.pop("properties").items()}
            kept |= {"required": rest.pop("required", []), "additionalProperties": False}
            optional += len(kept["properties"]) - len(kept["required"])
            if rest.pop("additionalProperties", False) or not set(kept["required"]) <= set(
                kept["properties"]
            ):
                raise ValueError
        if "array" in kept.get("type", ""):
            kept["items"] = convert(rest.pop("items"), depth + 1)
        listed = [*kept.get("enum", ()), kept.get("const")]
        if kept.keys() <= {"description"} or any(isinstance(value, dict | list) for value in listed):
            raise ValueError
        if rest:
            kept["description"] = f"{kept.get('description', '')} {json.dumps(rest)}".strip()
        return kept

    try:
        converted = convert(schema, 0)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    fits = converted.get("type") == "object" and "anyOf" not in converted
    return converted if fits and optional <= _MAX_OPTIONAL and unions <= _MAX_UNIONS else None


class _Decoder:
    def __init__(self) -> None:
        self._blocks: dict[int, Wire] = {}
        self._pieces: dict[int, list[str]] = {}
        self._usage: dict[str, int] = {}

    def read(self, event: Wire) -> Iterator[Delta]:
        if event.get("error"):
            raise from_event(event["error"])
        match event.get("type"):
            case "message_start":
                yield self._count(event["message"])
            case "content_block_start":
                yield from self._start(event["index"], event["content_block"])
            case "content_block_delta":
                yield from self._extend(event["index"], event["delta"])
            case "content_block_stop":
                yield self._items()
            case "message_delta":
                yield self._count(event)
                yield from self._stop(event["delta"])
            case "message":
                for index, block in enumerate(event["content"]):
                    yield from self._start(index, block)
                yield self._count(event)
                yield from self._stop({"stop_reason": "end_turn"} | event)
            case _:
                yield KeepAlive()

    def _start(self, index: int, block: Wire) -> Iterator[Delta]:
        self._blocks[index] = {key: value for key, value in block.items() if value is not None}
        self._pieces[index] = [block.get("text") or block.get("thinking") or ""]
        if _is_call(block):
            arguments = json.dumps(block["input"]) if block.get("input") else ""
            yield ToolCallDelta(index, block.get("id") or "", block["name"], arguments)
            yield self._items()
        else:
            yield TextDelta(block["text"]) if block.get("text") else KeepAlive()

    def _extend(self, index: int, delta: Wire) -> Iterator[Delta]:
        match delta["type"]:
            case "text_delta":
                self._pieces[index].append(delta["text"])
                yield TextDelta(delta["text"])
            case "thinking_delta":
                self._pieces[index].append(delta["thinking"])
                yield ReasoningDelta(delta["thinking"])
            case "signature_delta":
                block = self._blocks[index]
                block["signature"] = block.get("signature", "") + delta["signature"]
            case "input_json_delta":
                yield ToolCallDelta(index, arguments=delta["partial_json"])

    def _items(self) -> Delta:
        items = []
        for index, block in self._blocks.items():
            text = "".join(self._pieces[index])
            if block["type"] == "text":
                items.append(block | {"text": wire.text_mark(text)})
            elif _is_call(block):
                items.append({key: value for key, value in block.items() if key != "input"})
            elif block["type"] != "thinking":
                items.append(block)
            elif block.get("signature"):  # One that was cut off before its signature would be refused.
                items.append(block | {"thinking": text})
        return wire.kept_items(_API, items)

    def _count(self, message: Wire) -> TokenUsage:
        self._usage |= {key: n for key, n in (message.get("usage") or {}).items() if n and isinstance(n, int)}
        fresh, read, written, output = (
            self._usage.get(f"{name}_tokens", 0)
            for name in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        return TokenUsage(fresh + read + written, output, read, written)

    def _stop(self, end: Wire) -> Iterator[Delta]:
        reason, details = end.get("stop_reason"), end.get("stop_details") or {}
        if reason == "schema_enforcement_failed":
            raise Fault(Kind.MALFORMED, reason)
        yield self._items()
        if reason == "refusal":
            yield Stop("filtered", details.get("explanation") or details.get("category") or "refusal")
        elif reason:
            yield Stop("length" if reason in _CUT_SHORT else "end")

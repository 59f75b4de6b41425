"""The adapter for Google's Gemini API (generateContent)."""

import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterator

import httpx

from podium.core.messages import Message, ToolCall
from podium.models.adapters import wire
from podium.models.adapters.http import HttpAdapter
from podium.models.adapters.wire import Wire
from podium.models.deltas import Delta, KeepAlive, ReasoningDelta, Stop, TextDelta, TokenUsage, ToolCallDelta
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_event
from podium.models.pricing import generation
from podium.models.types import ModelRequest

_API = "gemini"
_SIGNATURE = "thoughtSignature"
_UNSIGNED = "skip_thought_signature_validator"
"""What Google documents as the signature of a call that Gemini did not make."""
_STOPS = {"STOP": Stop("end"), "MAX_TOKENS": Stop("length"), "CONTINUATION": Stop("length")}
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE", "TOO_MANY_TOOL_CALLS")


class GeminiAdapter(HttpAdapter):
    URL = "https://generativelanguage.googleapis.com/v1beta"
    WHOLE = "usageMetadata"

    def url(self, base: httpx.URL, endpoint: Endpoint) -> httpx.URL:
        model = f"{base.path.rstrip('/') or '/v1beta'}/models/{endpoint.model.removeprefix('models/')}"
        if not endpoint.stream:
            return base.copy_with(path=f"{model}:generateContent")
        return base.copy_with(path=f"{model}:streamGenerateContent").copy_set_param("alt", "sse")

    def stream(self, request: ModelRequest, endpoint: Endpoint) -> AsyncGenerator[Delta]:
        headers = {"x-goog-api-key": endpoint.key} if endpoint.key else {}
        return wire.decoded(self.post(request, endpoint, headers, body(request, endpoint)), _Decoder().read)


def body(request: ModelRequest, endpoint: Endpoint) -> Wire:
    # An alias such as gemini-flash-latest has no version, and stands for a recent model.
    recent = (generation(endpoint.model) or (3, 0)) >= (3, 0)
    sent: Wire = {}
    if request.tools:
        declared = [
            {
                "name": _name(tool.name),
                "description": tool.description,
                "parametersJsonSchema": tool.parameters,
            }
            for tool in request.tools
        ]
        sent["tools"] = [{"functionDeclarations": declared}]
    if request.system.strip():
        sent["systemInstruction"] = {"parts": [{"text": request.system}]}
    if config := _config(request, endpoint, recent):
        sent["generationConfig"] = config
    return sent | {"contents": _contents(request, recent)}


def _config(request: ModelRequest, endpoint: Endpoint, recent: bool) -> Wire:
    entry, level = endpoint.entry, wire.effort(request, endpoint)
    config: Wire = {}
    if level or (entry and entry.reasons):
        # Gemini sends no pings, so its thoughts are the only sign of life while it thinks.
        config["thinkingConfig"] = {"includeThoughts": True}
    if level and recent:
        config["thinkingConfig"]["thinkingLevel"] = {"none": "minimal", "max": "high"}.get(
            level, level
        ).upper()
    elif level == "none":
        config["thinkingConfig"] = {"thinkingBudget": 0}
    elif level:
        config["thinkingConfig"]["thinkingBudget"] = wire.THINKING_BUDGETS.get(level, -1)
    if request.temperature is not None and (not entry or entry.sampling):
        config["temperature"] = request.temperature
    if limit := wire.output_limit(request, endpoint):
        config["maxOutputTokens"] = limit
    if (schema := request.response_schema or request.schema) and (recent or not request.tools):
        config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    return config


def _name(name: str) -> str:
    """Gemini's names may not start with a digit or a dash. `_Decoder` takes the added `_.` off again."""
    return name if re.match("[a-zA-Z_]", name) else f"_.{name}"


def _contents(request: ModelRequest, recent: bool) -> list[Wire]:
    turns: list[Wire] = []
    unanswered: deque[Wire] = deque()
    pictures: list[Wire] = []
    previous = ""

    def add(role: str, parts: list[Wire]) -> None:
        # A turn of results holds nothing else, and a turn of calls may not follow another of the model's.
        nonlocal previous
        if role == previous:
            turns[-1]["parts"] += parts
        else:
            turns.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        previous = role

    for message in request.messages:
        images = [{"inlineData": {"mimeType": i.media_type, "data": i.base64}} for i in message.images]
        if message.role == "assistant":
            parts = _assistant(message, recent)
            unanswered.extend(part["functionCall"] for part in parts if _is_call(part))
            add("assistant", parts)
        elif message.role == "user":
            add("user", [*([{"text": message.content}] if message.content.strip() else ()), *images])
        else:
            result = {key: value for key, value in unanswered.popleft().items() if key in ("id", "name")}
            result["response"] = {"output": message.content if message.content.strip() else wire.NO_OUTPUT}
            if images and recent:
                result["parts"] = images
            else:
                pictures += images
            add("tool", [{"functionResponse": result}])
            if pictures and not unanswered:
                add("user", [{"text": wire.TOOL_IMAGES}, *pictures])
                pictures = []
    return turns


def _is_call(part: Wire) -> bool:
    return "functionCall" in part


def _assistant(message: Message, recent: bool) -> list[Wire]:
    parts = wire.restored_items(_API, message, _is_call) or [
        *([{"text": message.content}] if message.content.strip() else ()),
        *({"functionCall": {}} | _litellm_signature(call) for call in message.calls),
    ]
    calling = list(filter(_is_call, parts))
    for part, call in zip(calling, message.calls, strict=True):
        part["functionCall"] = part["functionCall"] | {
            "name": _name(wire.tool_name(call)),
            "args": call.arguments,
        }
    if calling and recent:
        calling[0].setdefault(_SIGNATURE, _UNSIGNED)
    return parts


def _litellm_signature(call: ToolCall) -> Wire:
    signature = (call.provider.get("provider_specific_fields") or {}).get("thought_signature")
    return {_SIGNATURE: signature} if signature else {}


class _Decoder:
    def __init__(self) -> None:
        self._parts: list[tuple[Wire, list[str]]] = []
        """Each part, with the pieces of its text."""

    def read(self, chunk: Wire) -> Iterator[Delta]:
        if chunk.get("error"):
            raise from_event(chunk["error"])
        yield KeepAlive()
        if usage := chunk.get("usageMetadata"):
            yield TokenUsage(
                usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0),
                usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
                usage.get("cachedContentTokenCount", 0),
            )
        if blocked := (chunk.get("promptFeedback") or {}).get("blockReason"):
            yield Stop("filtered", blocked)
        for candidate in (chunk.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield from self._add(part)
            if reason := candidate.get("finishReason"):
                yield from self._stop(reason, candidate.get("finishMessage") or "")

    def _add(self, part: Wire) -> Iterator[Delta]:
        text = part.get("text", "")
        rest = {key: value for key, value in part.items() if key != "text"}
        if call := part.get("functionCall"):
            name, arguments = call["name"].removeprefix("_."), json.dumps(call.get("args") or {})
            yield ToolCallDelta(len(self._parts), call.get("id", ""), name, arguments)
            rest["functionCall"] = {key: value for key, value in call.items() if key != "args"}
        elif text:
            yield ReasoningDelta(text) if part.get("thought") else TextDelta(text)
        # Streamed text is joined, but a part with a signature stays as it came, even if its text is empty.
        if rest.keys() - {"thought"}:
            self._parts.append((rest, [text] if "text" in part else []))
        elif text and self._parts and self._parts[-1][0] == rest:
            self._parts[-1][1].append(text)
        elif text:
            self._parts.append((rest, [text]))

    def _stop(self, reason: str, message: str) -> Iterator[Delta]:
        if reason in _MALFORMED:
            raise Fault(Kind.MALFORMED, reason)
        if reason == "MISSING_THOUGHT_SIGNATURE":
            raise Fault(Kind.REFUSED, "a thought signature is missing")
        if reason in ("OTHER", "FINISH_REASON_UNSPECIFIED"):
            raise Fault(Kind.SERVER, f"the server ended the reply early: {message or reason}")
        items = []
        for part, pieces in self._parts:
            text = "".join(pieces)
            items.append(
                part | {"text": text if part.get("thought") else wire.text_mark(text)} if pieces else part
            )
        yield wire.kept_items(_API, items)
        yield _STOPS.get(reason) or Stop("filtered", f"{reason} {message}".strip())

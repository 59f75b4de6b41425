"""Assembles an adapter's deltas into one reply, with its parsed tool calls and its cost."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from podium.core.messages import Message, ToolCall, Usage
from podium.core.text import clean, clean_data
from podium.models.arguments import parse_arguments
from podium.models.compaction import count, estimate
from podium.models.deltas import (
    Delta,
    ProviderItems,
    ReasoningDelta,
    Stop,
    TextDelta,
    TokenUsage,
    ToolCallDelta,
)
from podium.models.errors import Fault, Kind
from podium.models.inline_markup import ThoughtFilter, split_calls, split_thought
from podium.models.types import ModelInfo, ModelReply, ModelRequest

MAX_REPLY_CHARS = 4_000_000
CUT_OFF = (
    "This call was cut off before its arguments ended, so it was not run. "
    "Try again with shorter arguments, splitting the work over several calls."
)


class ReplyBuilder:
    def __init__(
        self, preview: Callable[[str], None] | None = None, reasoning: Callable[[str], None] | None = None
    ) -> None:
        self.size = 0
        """Characters so far, of text, reasoning and calls."""
        self.stop: str | None = None
        self.text: list[str] = []
        self._preview, self._reasoning = preview, reasoning
        self._thought = ThoughtFilter()
        self._detail = ""
        self._calls: dict[int, list[ToolCallDelta]] = defaultdict(list)
        self._provider: dict[str, Any] = {}
        self._usage = TokenUsage()

    def add(self, delta: Delta) -> None:
        match delta:
            case TextDelta(text=text) if text:
                self.text.append(text)
                self.size += len(text)
                if self._preview and (shown := self._thought.visible(text)):
                    self._preview(clean(shown))
            case ReasoningDelta():
                self.size += len(delta.text)
                if self._reasoning:
                    self._reasoning(clean(delta.text))
            case ToolCallDelta():
                self._calls[delta.index].append(delta)
                self.size += len(delta.name) + len(delta.arguments)
            case ProviderItems():
                self._provider = delta.fields
            case TokenUsage():
                self._usage = delta
            case Stop():
                self.stop, self._detail = delta.reason, delta.detail

    @property
    def inside_call(self) -> bool:
        """Whether some call's arguments have begun and not ended."""
        texts = ("".join(part.arguments for part in parts) for parts in self._calls.values())
        return any(text and parse_arguments(text) is None for text in texts)

    def build(self, request: ModelRequest, info: ModelInfo) -> ModelReply:
        cut, order = self.stop != "end", sorted(self._calls)
        if self.stop == "filtered":
            why = f": {self._detail}" if self._detail else ""
            raise Fault(Kind.REFUSED, f"the provider's content filter withheld the reply{why}")
        text = written = clean("".join(self.text))
        calls = [_call(self._calls[index], cut=cut, last=index == order[-1]) for index in order]
        provider = clean_data(self._provider)
        # An API that returns typed items has done its own parsing, so markup in its text is only text.
        if "items" not in provider:
            thought, text = split_thought(text)
            provider |= {"inline_reasoning": thought} if thought else {}
            if request.tools and not calls:
                text, calls = split_calls(text, request.tools)
        message = Message(
            role="assistant", content=text, calls=tuple(calls), model=info.name, provider=provider
        )
        return ModelReply(message, self._priced(request, info, written), truncated=cut)

    def _priced(self, request: ModelRequest, info: ModelInfo, text: str) -> Usage:
        """The provider's figures, with estimates for those that it left out."""
        usage, cost = self._usage, self._usage.cost
        read = usage.input or estimate(request)
        written = usage.output or count(text) + (self.size - len(text) + 2) // 3
        cached = min(read, usage.cache_read)
        stored = min(read - cached, usage.cache_write)
        if cost is None and (rate := info.rate(read)):
            cost = (
                (read - cached - stored) * rate.read
                + cached * (rate.read if rate.cache_read is None else rate.cache_read)
                + stored * (rate.cache_write or rate.read)
                + written * rate.write
            )
        return Usage(tokens_in=read, tokens_out=written, tokens_cached=cached, cost=cost)


def _call(parts: list[ToolCallDelta], *, cut: bool, last: bool) -> ToolCall:
    name = "".join(part.name for part in parts)
    text = "".join(part.arguments for part in parts).strip()
    arguments, error = parse_arguments(text or "{}"), None
    # When the reply was cut, its last call's missing arguments may simply not have arrived yet.
    if cut and (arguments is None or (last and not arguments)):
        error = CUT_OFF
    elif arguments is None:
        error = (
            "The arguments were not one valid JSON object, so the call was not run. "
            "Send it again as valid JSON, with shorter arguments if they were long."
        )
    elif not name:
        error = "The call named no tool, so it was not run. Send it again with the tool's name."
    return ToolCall(
        wire_id=clean(next((part.id for part in parts if part.id), "")),
        name=clean(name).strip() or "unnamed",
        arguments={} if error or arguments is None else arguments,
        error=error,
        provider=clean_data({key: value for part in parts for key, value in part.provider.items()}),
    )

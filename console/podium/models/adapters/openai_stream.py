"""One reply, put together from OpenAI-shaped chunks. Both adapters feed it."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from podium.core.messages import Message, Usage
from podium.core.text import clean, clean_data
from podium.models.adapters.openai_tool_calls import Fragments
from podium.models.compaction import count, estimate
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_event
from podium.models.types import ModelReply, ModelRequest

MAX_REPLY_CHARS = 4_000_000
# vLLM's and DeepSeek's words for a reply that the server gave up on. Both then close the stream tidily.
_ABANDONED = ("abort", "insufficient_system_resource")


class Draft:
    def __init__(self, preview: Callable[[str], None] | None = None) -> None:
        self.size = 0
        """Characters so far, of text, reasoning and calls."""
        self.finish = ""
        """Why the model stopped. Empty until it says."""
        self.previewed = False
        self.fragments = Fragments()
        self._preview = preview
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._blocks: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._signatures: list[str] = []
        self._usage: dict[str, Any] = {}

    def add(self, chunk: Any) -> None:
        """Take a streamed chunk, or a whole reply."""
        try:
            text = self._read(chunk)
        except (AttributeError, KeyError, TypeError):
            raise Fault(Kind.GARBLED, json.dumps(chunk, default=str)) from None
        if text:
            self._text.append(text)
            self.size += len(text)
            if self._preview:
                self.previewed = True
                self._preview(clean(text))

    def _read(self, chunk: dict[str, Any]) -> str:
        if chunk.get("error") or chunk.get("object") == "error":
            raise from_event(chunk.get("error") or chunk)
        # A count of zero means "not counted", but a cost of zero is a price.
        usage = (chunk.get("usage") or {}).items()
        self._usage |= {key: value for key, value in usage if value or (key, value) == ("cost", 0)}
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise from_event(choice.get("error") or "the provider ended the reply with an error")
        if (reason := choice.get("finish_reason")) in _ABANDONED:
            raise Fault(Kind.SERVER, f"the server ended the reply early: {reason}")
        whole = not choice.get("delta") and bool(choice.get("message"))
        delta = choice["message"] if whole else choice.get("delta") or {}
        self.finish = choice.get("finish_reason") or self.finish or ("stop" if whole else "")
        for key in ("reasoning_content", "reasoning"):
            if (piece := delta.get(key)) and isinstance(piece, str):
                self._reasoning[key].append(piece)
                self.size += len(piece)
        for key in ("thinking_blocks", "reasoning_details", "reasoning_items"):
            for block in delta.get(key) or ():
                self._blocks[key].append(dict(block.items()))
        self._signatures += (delta.get("provider_specific_fields") or {}).get("thought_signatures") or ()
        for fragment in delta.get("tool_calls") or ():
            self.size += self.fragments.add(fragment, whole=whole)
        content = delta.get("content") or delta.get("refusal") or ""
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    def reply(self, request: ModelRequest, route: Endpoint) -> ModelReply:
        cut = self.finish in ("", "length", "content_filter")
        message = Message(
            role="assistant",
            content=clean("".join(self._text)),
            calls=self.fragments.calls(cut=cut),
            model=route.info.name,
            provider=clean_data(self._provider()),
        )
        if self.finish == "content_filter" and not message.calls:
            raise Fault(Kind.REFUSED, "the provider's content filter withheld the reply")
        return ModelReply(message, self._spent(request, route, message), truncated=cut)

    def _provider(self) -> dict[str, Any]:
        kept: dict[str, Any] = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        if signed := _thinking(self._blocks["thinking_blocks"]):
            kept = {"thinking_blocks": signed}
        if details := _details(self._blocks["reasoning_details"]):
            kept = {"reasoning_details": details}
        if items := self._blocks["reasoning_items"]:
            kept["reasoning_items"] = items
        if self._signatures:
            kept["provider_specific_fields"] = {"thought_signatures": self._signatures}
        return kept

    def _spent(self, request: ModelRequest, route: Endpoint, message: Message) -> Usage:
        usage, info = self._usage, route.info
        details = usage.get("prompt_tokens_details")
        usage = usage | details if isinstance(details, dict) else usage
        read = _tokens(usage, "prompt_tokens") or estimate(request)
        written = _tokens(usage, "completion_tokens") or (
            count(message.content) + (self.size - len(message.content) + 2) // 3
        )
        cached = min(read, _tokens(usage, "cached_tokens", "prompt_cache_hit_tokens"))
        stored = min(read - cached, _tokens(usage, "cache_creation_input_tokens", "cache_write_tokens"))
        cost = None
        if route.provider == "openrouter" and isinstance(usage.get("cost"), int | float):
            cost = float(usage["cost"]) + _upstream_cost(usage)
        elif rate := info.rate(read):
            cost = (
                (read - cached - stored) * rate.read
                + cached * (rate.read if rate.cache_read is None else rate.cache_read)
                + stored * (rate.cache_write or rate.read)
                + written * rate.write
            )
        return Usage(tokens_in=read, tokens_out=written, tokens_cached=cached, cost=cost)


def _tokens(usage: dict[str, Any], *keys: str) -> int:
    return next((value for key in keys if isinstance(value := usage.get(key), int) and value > 0), 0)


def _upstream_cost(usage: dict[str, Any]) -> float:
    """What the model's maker bills to a key of the user's own. OpenRouter's `cost` is then only its fee."""
    details = usage.get("cost_details") if usage.get("is_byok") else None
    cost = details.get("upstream_inference_cost") if isinstance(details, dict) else None
    return cost if isinstance(cost, int | float) else 0


def _thinking(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Anthropic's blocks. A signature closes each, and one without is refused, so it is left out."""
    blocks, pieces = [], []
    for fragment in fragments:
        if fragment.get("type") == "redacted_thinking":
            blocks.append(fragment)
        elif not fragment.get("signature"):
            pieces.append(fragment.get("thinking") or "")
        else:
            so_far, last = "".join(pieces), fragment.get("thinking") or ""
            # litellm may repeat the whole text beside the signature.
            text = last if last == so_far else so_far + last
            blocks.append({"type": "thinking", "thinking": text, "signature": fragment["signature"]})
            pieces = []
    return blocks


def _details(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter's blocks, whose text arrives in pieces that share a type and an index."""
    blocks: list[dict[str, Any]] = []
    for fragment in fragments:
        last = blocks[-1] if blocks else {}
        key = "summary" if "summary" in last else "text"
        if key in last and all(last.get(same) == fragment.get(same) for same in ("type", "index")):
            text = f"{last[key] or ''}{fragment.get(key) or ''}"
            last |= {name: value for name, value in fragment.items() if value} | {key: text}
        else:
            blocks.append(fragment)
    return blocks

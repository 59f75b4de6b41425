"""Decodes OpenAI-shaped chunks, from the chat API or from litellm, into deltas."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from podium.models.adapters.openai_tool_calls import ToolCallFragments
from podium.models.adapters.wire import DONE, decoded
from podium.models.deltas import Delta, ProviderItems, ReasoningDelta, Stop, TextDelta, TokenUsage
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_event

# vLLM's and DeepSeek's words for a reply that the server gave up on. Both then close the stream normally.
_ABANDONED = ("abort", "insufficient_system_resource")
_CUT_SHORT = {"length": Stop("length"), "content_filter": Stop("filtered")}


def decode(chunks: AsyncGenerator[Any], endpoint: Endpoint) -> AsyncGenerator[Delta]:
    """A chunk may also be a whole reply."""
    return decoded(chunks, _Decoder(billed=endpoint.provider == "openrouter").read)


class _Decoder:
    def __init__(self, *, billed: bool) -> None:
        self._billed = billed
        self._fragments = ToolCallFragments()
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._blocks: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._signatures: list[str] = []
        self._usage: dict[str, Any] = {}
        self._stopped = self._unsent = False

    def read(self, chunk: dict[str, Any]) -> Iterator[Delta]:
        if chunk is DONE and not self._stopped:
            chunk = {"choices": [{"finish_reason": "stop"}]}
        if chunk.get("error") or chunk.get("object") == "error":
            raise from_event(chunk.get("error") or chunk)
        if usage := chunk.get("usage"):
            # A count of zero means "not counted", but a cost of zero is a price.
            self._usage |= {key: n for key, n in usage.items() if n or (key, n) == ("cost", 0)}
            yield _usage(self._usage, billed=self._billed)
        if not chunk.get("choices"):
            return
        choice = chunk["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise from_event(choice.get("error") or "the provider ended the reply with an error")
        if (reason := choice.get("finish_reason")) in _ABANDONED:
            raise Fault(Kind.SERVER, f"the server ended the reply early: {reason}")
        # OpenRouter and litellm report Gemini's own reason beside a plain "stop".
        native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
        if "malformed_function_call" in f"{reason} {native}".lower():
            raise Fault(Kind.MALFORMED, "MALFORMED_FUNCTION_CALL")
        whole = not choice.get("delta") and bool(choice.get("message"))
        delta = choice["message"] if whole else choice.get("delta") or {}
        stop = reason or (whole and not self._stopped)
        self._stopped |= bool(stop)
        thoughts = self._read_reasoning(delta)
        content = delta.get("content") or delta.get("refusal") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        fragments = delta.get("tool_calls") or ()
        # Not for each piece of reasoning, as joining all the pieces every time is quadratic.
        if self._unsent and (text or fragments or self._stopped):
            self._unsent = False
            yield ProviderItems(self._provider())
        yield from map(ReasoningDelta, thoughts)
        yield from filter(None, (self._fragments.add(fragment, whole=whole) for fragment in fragments))
        if text:
            yield TextDelta(text)
        if stop:
            yield _CUT_SHORT.get(reason) or Stop("end")

    def _read_reasoning(self, delta: dict[str, Any]) -> list[str]:
        pieces = []
        for key in ("reasoning_content", "reasoning"):
            if (piece := delta.get(key)) and isinstance(piece, str):
                self._reasoning[key].append(piece)
                pieces.append(piece)
        for key in ("thinking_blocks", "reasoning_details", "reasoning_items"):
            for block in delta.get(key) or ():
                self._blocks[key].append(dict(block.items()))
                self._unsent = True
        signatures = (delta.get("provider_specific_fields") or {}).get("thought_signatures") or ()
        self._signatures += signatures
        self._unsent |= bool(pieces or signatures)
        return pieces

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


def _usage(usage: dict[str, Any], *, billed: bool) -> TokenUsage:
    details = usage.get("prompt_tokens_details")
    usage = usage | details if isinstance(details, dict) else usage
    cost = usage.get("cost") if billed else None
    return TokenUsage(
        _tokens(usage, "prompt_tokens"),
        _tokens(usage, "completion_tokens"),
        _tokens(usage, "cached_tokens", "prompt_cache_hit_tokens"),
        _tokens(usage, "cache_creation_input_tokens", "cache_write_tokens"),
        float(cost) + _upstream_cost(usage) if isinstance(cost, int | float) else None,
    )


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
            blocks.append(dict(fragment))
    return blocks

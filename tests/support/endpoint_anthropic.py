"""Anthropic's messages: which requests are valid, and how a reply is written.

A source that starts with a slash is a page under platform.claude.com/docs/en.
"""

import hashlib
import json
import re

from tests.support.endpoint_rules import conform, object_at_top, picture_size, subschemas
from tests.support.endpoint_script import Reply, Seen, require

# No source was found for this pattern.
NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
SIGNATURE = "c2lnbmVkLWJ5LWFudGhyb3BpYw=="
"""How every signature starts. Alone, it is one from before blocks were bound to their prefix."""
OVERFLOW = "prompt is too long: {size} tokens > {window} maximum"
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
THINKING = ("thinking", "redacted_thinking")
SAMPLING = {"temperature", "top_p", "top_k"}
# /build-with-claude/preserved-thinking/prefix-checks lists the models.
BINDS = re.compile(r"claude-[a-z]+-(5-[1-9]|[6-9])")
# /models/sonnet-5/migration-guide
ADAPTIVE_ONLY = re.compile(r"claude-[a-z]+-(4-[78]|[5-9])")
# /build-with-claude/structured-outputs, "JSON Schema limitations"
UNSUPPORTED = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf"}


def check_types(seen: Seen) -> None:
    from anthropic.types.message_create_params import MessageCreateParams

    # /api/versioning: 2026-10-21, which the SDK's types describe, removed the sampling parameters.
    older = SAMPLING if seen.headers.get("anthropic-version") == "2023-06-01" else ()
    conform({key: value for key, value in seen.body.items() if key not in older}, MessageCreateParams)


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model, seen.stream = body.get("model", ""), bool(body.get("stream"))
    _check_options(seen)
    # No source was found for the first. The second is quoted in github.com/lobehub/lobehub/issues/1601.
    require(body.get("messages"), "messages: at least one message is required")
    require(body["messages"][0]["role"] == "user", "messages: the first message must use the user role")
    # litellm's model data: supports_assistant_prefill is false from Claude 4.6 on.
    require(body["messages"][-1]["role"] == "user", "The conversation must end with a user message.")
    seen.system = _text(seen, _blocks(body.get("system") or []))
    waiting, used, opening = set(), set(), None
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        # The error is quoted in github.com/writingmate/chatlabs/pull/35.
        require(blocks, "messages: all messages must have non-empty content")
        results = [block for block in blocks if block["type"] == "tool_result"]
        # /agents-and-tools/tool-use/handle-tool-calls, "Important formatting requirements", for these two.
        require(blocks[: len(results)] == results, "tool_result blocks must come first")
        answered = sorted(block["tool_use_id"] for block in results)
        require(answered == sorted(waiting), f"tool_use ids {waiting} have tool_result blocks {answered}")
        for block in results:
            seen.add("tool", _text(seen, _blocks(block.get("content") or [])), answers=block["tool_use_id"])
        made = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        for id_, name, given in made:
            require(NAME.fullmatch(id_) and NAME.fullmatch(name), f"tool_use: invalid {id_!r} or {name!r}")
            # The SDK's ToolUseBlockParam.
            require(isinstance(given, dict), "tool_use.input: Input should be a valid dictionary")
            # The error is quoted in github.com/trycua/cua/issues/524.
            require(id_ not in used, "tool_use ids must be unique")
            used.add(id_)
        waiting = {id_ for id_, _, _ in made}
        opening = (opening or blocks[0]["type"]) if made or results else None
        if len(blocks) > len(results):
            seen.add(message["role"], _text(seen, blocks), made)
    # /build-with-claude/thinking/faq: thinking must come back during a tool loop.
    if body.get("thinking", {}).get("type") == "enabled":
        require(opening in (None, *THINKING), "Expected `thinking` or `redacted_thinking` first")
    _check_images(body)
    _check_thinking(seen)


def _check_options(seen: Seen) -> None:
    body, thinking = seen.body, seen.body.get("thinking", {})
    # /api/versioning
    require(seen.headers.get("anthropic-version"), "anthropic-version: header is required")
    require(body.get("max_tokens"), "max_tokens: Field required")
    # The error is quoted in github.com/tghamm/Anthropic.SDK/issues/50.
    require(json.dumps(body).count('"cache_control": {') <= 4, "At most 4 blocks may have cache_control.")
    seen.tools = [tool["name"] for tool in body.get("tools") or ()]
    # The error is quoted in github.com/anthropics/claude-code/issues/10687.
    require(len(set(seen.tools)) == len(seen.tools), "tools: Tool names must be unique.")
    for tool in body.get("tools") or ():
        require(NAME.fullmatch(tool["name"]), f"tools: invalid name {tool['name']!r}")
        object_at_top(tool["input_schema"], "input_schema")
    if ADAPTIVE_ONLY.search(seen.model):
        require(thinking.get("type") != "enabled", "thinking.type.enabled is not supported for this model.")
        require(not SAMPLING & body.keys(), "Sampling parameters are not supported for this model.")
    # /models/sonnet-5-5/overview: always on, except on Haiku.
    if BINDS.search(seen.model) and "haiku" not in seen.model:
        require(thinking.get("type") != "disabled", "thinking.type.disabled is not supported for this model.")
    # The SDK's ThinkingConfigEnabledParam.
    if thinking.get("type") == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
        require(body.get("temperature", 1) == 1, "temperature may only be 1 when thinking is enabled")
    for each in subschemas(body.get("output_config", {}).get("format", {}).get("schema")):
        require(not UNSUPPORTED & each.keys(), f"format.schema: {UNSUPPORTED & each.keys()} not supported")
        closed = each.get("type") != "object" or each.get("additionalProperties") is False
        require(closed, "format.schema: additionalProperties must be false")


def _check_images(body: dict) -> None:
    """/build-with-claude/vision, with the limits of a 200k-token model."""
    blocks = [block for message in body["messages"] for block in _blocks(message["content"])]
    blocks += [inner for block in blocks for inner in _blocks(block.get("content") or [])]
    sources = [block["source"] for block in blocks if block["type"] == "image"]
    require(len(sources) <= 100, "Too many images")
    limit = 2000 if len(sources) > 20 else 8000
    for source in sources:
        require(len(source["data"]) <= 10_000_000, "image exceeds 10 MB maximum")
        size = picture_size(source["media_type"], source["data"])
        require(max(size) <= limit, f"At least one of the image dimensions exceed max allowed size: {limit}")


def _check_thinking(seen: Seen) -> None:
    """/build-with-claude/preserved-thinking/prefix-checks, "What counts as a change"."""
    first = True
    for where, block, wanted in _Prefix(seen.body).walk(seen.body["messages"]):
        invalid = f"{where}: Invalid `signature` in `thinking` block"
        mark, own, prefix, previous = [*block.get("signature", "").split("."), "", "", ""][:4]
        require(mark == SIGNATURE, invalid)
        require(
            own in ("", wanted[0]), f"{where}: `thinking` blocks in an assistant message cannot be modified."
        )
        if BINDS.search(seen.model):
            bound = prefix == wanted[1] and (first or previous == wanted[2])
            require(bound, f"{invalid}. The block is bound to a different conversation.")
        first = False


class _Prefix:
    """What a signature records: the block's own message so far, all before it, and the previous block."""

    def __init__(self, body: dict) -> None:
        self._all = _digest([_blocks(body.get("system") or []), body.get("tools") or []])
        self._last = ""

    def walk(self, messages: list[dict]):
        """Yield each thinking block's place, the block, and the parts that its signature should have."""
        for number, message in enumerate(messages):
            own = ""
            for index, block in enumerate(_blocks(message["content"])):
                if block["type"] in THINKING:
                    own = _digest([own, block.get("thinking")])
                    yield f"messages.{number}.content.{index}", block, (own, self._all, self._last)
                    self._last = _digest(block.get("signature"))
                else:
                    own = _digest([own, block["type"]])
                    self._all = _digest([self._all, message["role"], block])


def _digest(value) -> str:
    def plain(item):
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items() if key != "cache_control"}
        return [plain(inner) for inner in item] if isinstance(item, list) else item

    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:12]


def _blocks(content) -> list[dict]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(seen: Seen, blocks: list[dict]) -> str:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    # The error is quoted in github.com/anthropics/claude-code/issues/23369.
    require(all(text.strip() for text in texts), "text content blocks must contain non-whitespace text")
    seen.images += sum(block["type"] == "image" for block in blocks)
    return "\n".join(texts)


def error(status: int, message: str) -> dict:
    kind = ERRORS.get(status, "rate_limit_error" if status == 429 else "overloaded_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _content(reply: Reply, seen: Seen) -> list[dict]:
    kinds = {
        "reasoning": {"type": "thinking", "thinking": reply.reasoning},
        "text": {"type": "text", "text": reply.text},
    }
    content = [dict(kinds[part]) if isinstance(part, str) else _use(part) for part in reply.order]
    if reply.reasoning:
        messages = [*seen.body["messages"], {"role": "assistant", "content": content}]
        for _, block, parts in _Prefix(seen.body).walk(messages):
            block.setdefault("signature", ".".join([SIGNATURE, *parts]))
    return content


def whole(reply: Reply, seen: Seen) -> dict:
    return _message(reply, seen) | {"content": _content(reply, seen)} | _finish(reply)


def events(reply: Reply, seen: Seen) -> list:
    sent = [{"type": "message_start", "message": _message(reply, seen)}]
    for index, (part, block) in enumerate(zip(reply.order, _content(reply, seen), strict=True)):
        if part == "reasoning":
            start = {"type": "thinking", "thinking": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in reply.pieces(reply.reasoning)]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif part == "text":
            start = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces(reply.text)]
        else:
            start = block | {"input": {}}
            pieces = ["", *reply.pieces(part.text or "")]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        sent.append({"type": "content_block_stop", "index": index})
    end = {"delta": _finish(reply), "usage": {"output_tokens": reply.tokens[1]}}
    return [*sent, {"type": "message_delta"} | end, {"type": "message_stop"}]


def _use(call) -> dict:
    try:
        given = json.loads(call.text or "{}")
    except ValueError:
        given = {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": given}


def _message(reply: Reply, seen: Seen) -> dict:
    read, written, cached = reply.tokens
    usage = {"input_tokens": read - cached, "output_tokens": written, "cache_read_input_tokens": cached}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.model}
    return head | {"content": [], "stop_reason": None, "usage": usage}


def _finish(reply: Reply) -> dict:
    if reply.finish == "refusal":
        return {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": reply.error}}
    natural = "tool_use" if reply.calls else "end_turn"
    return {"stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(reply.finish, natural)}

"""Anthropic's messages: which requests are valid, and how a reply is written."""

import json
import re

from tests.support.endpoint_script import Reply, Seen, require

NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
SIGNATURE = "c2lnbmVkLWJ5LWFudGhyb3BpYw=="
OVERFLOW = "prompt is too long: {size} tokens > {window} maximum"
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model, seen.stream = body.get("model", ""), bool(body.get("stream"))
    require(body.get("max_tokens"), "max_tokens: Field required")
    require(body.get("messages"), "messages: at least one message is required")
    require(body["messages"][0]["role"] == "user", "messages: the first message must use the user role")
    require(body["messages"][-1]["role"] == "user", "The conversation must end with a user message.")
    require(json.dumps(body).count('"cache_control": {') <= 4, "At most 4 blocks may have cache_control.")
    seen.system = _text(seen, _blocks(body.get("system") or []))
    seen.tools = [tool["name"] for tool in body.get("tools") or ()]
    for name in seen.tools:
        require(NAME.fullmatch(name), f"tools: invalid name {name!r}")
    waiting, used = set(), set()
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        require(blocks, "messages: all messages must have non-empty content")
        results = [block for block in blocks if block["type"] == "tool_result"]
        require(blocks[: len(results)] == results, "tool_result blocks must come first")
        answered = sorted(block["tool_use_id"] for block in results)
        require(answered == sorted(waiting), f"tool_use ids {waiting} have tool_result blocks {answered}")
        for block in results:
            seen.add("tool", _text(seen, _blocks(block.get("content") or [])), answers=block["tool_use_id"])
        for block in blocks:
            require(block["type"] != "thinking" or block.get("signature") == SIGNATURE, "Invalid signature")
        made = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        for id_, name, given in made:
            require(NAME.fullmatch(id_) and NAME.fullmatch(name), f"tool_use: invalid {id_!r} or {name!r}")
            require(isinstance(given, dict), "tool_use.input: Input should be a valid dictionary")
            require(id_ not in used, "tool_use ids must be unique")
            require(id_ not in reasoned or blocks[0]["type"] == "thinking", "Expected a thinking block first")
            used.add(id_)
        waiting = {id_ for id_, _, _ in made}
        if len(blocks) > len(results):
            seen.add(message["role"], _text(seen, blocks), made)


def _blocks(content) -> list[dict]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(seen: Seen, blocks: list[dict]) -> str:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    require(all(text.strip() for text in texts), "text content blocks must contain non-whitespace text")
    seen.images += sum(block["type"] == "image" for block in blocks)
    return "\n".join(texts)


def error(status: int, message: str) -> dict:
    kind = ERRORS.get(status, "rate_limit_error" if status == 429 else "overloaded_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def whole(reply: Reply, seen: Seen) -> dict:
    content = []
    if reply.reasoning:
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": SIGNATURE})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [_use(call, json.loads(call.text or "{}")) for call in reply.calls]
    return _message(reply, seen) | {"content": content, "stop_reason": _finish(reply)}


def events(reply: Reply, seen: Seen) -> list:
    blocks = []
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in reply.pieces(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        blocks.append(({"type": "thinking", "thinking": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call in reply.calls:
        pieces = ["", *reply.pieces(call.text or "")]
        blocks.append((_use(call, {}), [{"type": "input_json_delta", "partial_json": p} for p in pieces]))
    sent = [{"type": "message_start", "message": _message(reply, seen)}]
    for index, (start, deltas) in enumerate(blocks):
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        sent.append({"type": "content_block_stop", "index": index})
    end = {"delta": {"stop_reason": _finish(reply)}, "usage": {"output_tokens": reply.tokens[1]}}
    return [*sent, {"type": "message_delta"} | end, {"type": "message_stop"}]


def _use(call, given) -> dict:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": given}


def _message(reply: Reply, seen: Seen) -> dict:
    read, written, cached = reply.tokens
    usage = {"input_tokens": read - cached, "output_tokens": written, "cache_read_input_tokens": cached}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.model}
    return head | {"content": [], "stop_reason": None, "usage": usage}


def _finish(reply: Reply) -> str:
    natural = "tool_use" if reply.calls else "end_turn"
    return {"stop": "end_turn", "length": "max_tokens"}.get(reply.finish, natural)

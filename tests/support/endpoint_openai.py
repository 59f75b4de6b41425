"""OpenAI's chat completions: which requests are valid, and how a reply is written.

"The spec" is github.com/openai/openai-openapi. "The SDK" is the openai package.
"""

import json
import re
from itertools import zip_longest

from tests.support.endpoint_rules import object_at_top, subschemas
from tests.support.endpoint_script import Invalid, Reply, Seen, require

# The SDK's FunctionDefinition.name.
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "reasoning_details"}
OVERFLOW = (
    "This model's maximum context length is {window} tokens. However, your messages resulted in {size}."
)


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model, seen.stream = body.get("model", ""), bool(body.get("stream"))
    # The spec's CreateChatCompletionRequest.
    require(body.get("messages"), "'messages' must not be empty.")
    # Reported of OpenAI in github.com/vllm-project/vllm/pull/39780.
    require(body.get("tools") != [], "'tools' must not be an empty array.")
    seen.tools = [tool["function"]["name"] for tool in body.get("tools") or ()]
    for name in seen.tools:
        require(NAME.fullmatch(name), f"Invalid tool name {name!r}.")
    # No source was found for OpenAI. Claude refuses this, also behind a gateway.
    require(len(set(seen.tools)) == len(seen.tools), "Tool names must be unique.")
    for tool in body.get("tools") or ():
        check_parameters(tool["function"])
    waiting, used = set(), set()
    for message in body["messages"]:
        role, text = message["role"], _text(seen, message)
        # No source was found that OpenAI refuses other fields. The two for reasoning are not in its SDK.
        require(set(message) <= FIELDS, f"Unknown message fields: {set(message) - FIELDS}.")
        if role == "tool":
            # This error and the next are quoted in github.com/sdcb/chats/pull/132.
            require(message.get("tool_call_id") in waiting, "A 'tool' message must answer a preceding call.")
            waiting.remove(message["tool_call_id"])
            seen.add(role, text, answers=message["tool_call_id"])
            continue
        require(not waiting, f"These tool_call_ids did not have response messages: {waiting}.")
        # The error is quoted in github.com/openai/openai-node/pull/1341.
        require(message.get("tool_calls") != [], "'tool_calls' must not be an empty array.")
        made = [_call(item) for item in message.get("tool_calls") or ()]
        # The SDK's ChatCompletionAssistantMessageParam. No source was found for refusing an empty string.
        require(message.get("content") or made, f"A {role} message must not be empty.")
        for id_, _, _ in made:
            # No source was found for OpenAI. Claude refuses this, also behind a gateway.
            require(id_ not in used, f"Duplicate tool call id {id_!r}.")
            # DeepSeek's rule, as reported in github.com/block/buzz/pull/4773.
            require(id_ not in reasoned or message.get("reasoning_content"), "Missing reasoning_content.")
            used.add(id_)
            waiting.add(id_)
        if role in ("system", "developer"):
            seen.system += text
        else:
            seen.add(role, text, made)
    require(not waiting, f"These tool_call_ids did not have response messages: {waiting}.")


def check_parameters(function: dict) -> None:
    schema, where = function.get("parameters"), f"Invalid schema for function {function['name']!r}"
    if not schema:
        return
    object_at_top(schema, where)
    for each in subschemas(schema):
        # The error is quoted in github.com/sigoden/aichat/pull/1049.
        require(each.get("type") != "array" or "items" in each, f"{where}: array schema missing items.")
        # The SDK's lib/_pydantic.py makes every strict schema so.
        if function.get("strict") and "properties" in each:
            closed = each.get("additionalProperties") is False
            require(
                closed and set(each["properties"]) == set(each.get("required", ())), f"{where}: not strict."
            )


def _text(seen: Seen, message: dict) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    images = sum(part["type"] == "image_url" for part in content)
    # The error is quoted in github.com/openai/openai-node/issues/1030.
    require(not images or message["role"] == "user", "Images are only allowed in 'user' messages.")
    seen.images += images
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def _call(item: dict) -> tuple:
    id_, name = item.get("id") or "", item["function"]["name"]
    # The error is quoted in github.com/vercel/ai/issues/5171.
    require(0 < len(id_) <= 40, f"Tool call id {id_!r} must have 1 to 40 characters.")
    require(NAME.fullmatch(name), f"Invalid function name {name!r}.")
    # The SDK wants a string. No source was found that it must parse.
    try:
        return id_, name, json.loads(item["function"]["arguments"])
    except (TypeError, ValueError):
        raise Invalid("Tool call arguments must be a JSON string.") from None


def error(status: int, message: str) -> dict:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def whole(reply: Reply, seen: Seen) -> dict:
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_head(call, call.text) for call in reply.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return _envelope(seen, "chat.completion", [choice]) | _usage(reply)


def events(reply: Reply, seen: Seen) -> list:
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in reply.pieces(reply.reasoning)]
    deltas += [{"content": piece} for piece in reply.pieces(reply.text)]
    deltas += [{"tool_calls": [fragment]} for fragment in fragments(reply)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": _finish(reply)})
    chunks = [_envelope(seen, "chat.completion.chunk", [choice]) for choice in choices]
    if reply.usage and seen.body.get("stream_options", {}).get("include_usage"):
        chunks.append(_envelope(seen, "chat.completion.chunk", []) | _usage(reply))
    return [*chunks, "[DONE]"]


def fragments(reply: Reply) -> list[dict]:
    rows = []
    for number, call in enumerate(reply.calls):
        odd = {"zero": {"index": 0}, "none": {}, "from_one": {"index": number + 1}}
        index = odd.get(reply.numbering, {"index": number})
        rest = [
            _head(call, piece) if reply.numbering == "repeat_head" else {"function": {"arguments": piece}}
            for piece in reply.pieces(call.text or "")
        ]
        rows.append([index | part for part in (_head(call, None if call.text is None else ""), *rest)])
    if reply.numbering == "interleaved":
        rows = list(zip_longest(*rows))
    return [fragment for row in rows for fragment in row if fragment]


def _head(call, arguments) -> dict:
    head = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
    return head | ({"id": call.id} if call.id else {})


def _finish(reply: Reply) -> str:
    if reply.finish == "refusal":
        return "content_filter"
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _envelope(seen: Seen, kind: str, choices: list) -> dict:
    return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": seen.model, "choices": choices}


def _usage(reply: Reply) -> dict:
    read, written, cached = reply.tokens
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}} if reply.usage else {}

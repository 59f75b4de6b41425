"""OpenAI's Responses API: which requests are valid, and how a reply is written.

"The spec" is github.com/openai/openai-openapi.
"""

import itertools
import json
import re

from tests.support import endpoint_openai
from tests.support.endpoint_rules import conform, object_at_top, picture_size
from tests.support.endpoint_script import Reply, Seen, require

SIGNATURE = "c2lnbmVkLWJ5LW9wZW5haQ=="
OVERFLOW = "Your input of {size} tokens exceeds the context window of this model ({window})."
error = endpoint_openai.error
_numbers = itertools.count(1)


def check_types(seen: Seen) -> None:
    from openai.types.responses.response_create_params import ResponseCreateParams

    conform(seen.body, ResponseCreateParams)


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model, seen.stream = body.get("model", ""), bool(body.get("stream"))
    seen.system = body.get("instructions") or ""
    seen.tools = [tool["name"] for tool in body.get("tools") or ()]
    _check_options(body)
    _check_reasoning(body, reasoned)
    waiting, used = set(), set()
    for item in body["input"]:
        kind, id_ = item.get("type", "message"), item.get("call_id", "")
        if kind == "function_call":
            # The spec's FunctionCallOutputItemParam has the length.
            # A repeat's error is quoted in github.com/NousResearch/hermes-agent/pull/111443.
            require(0 < len(id_) <= 64 and id_ not in used, f"Invalid or repeated call_id {id_!r}.")
            require(endpoint_openai.NAME.fullmatch(item["name"]), f"Invalid name {item['name']!r}.")
            used.add(id_)
            waiting.add(id_)
            seen.add("assistant", "", [(id_, item["name"], json.loads(item["arguments"]))])
        elif kind == "function_call_output":
            # The error is quoted in github.com/agentscope-ai/AgentTeams/issues/299.
            require(id_ in waiting, f"No tool call found for the output with call_id {id_}.")
            waiting.remove(id_)
            seen.add("tool", _text(seen, item["output"]), answers=id_)
        elif kind == "reasoning":
            continue
        elif item["role"] in ("system", "developer"):
            seen.system += _text(seen, item["content"])
        else:
            seen.add(item["role"], _text(seen, item["content"]))
    # The error is quoted in github.com/lace-ai/gai/pull/49, at second hand.
    require(not waiting, f"No tool output found for {waiting}.")


def _check_options(body: dict) -> None:
    for tool in body.get("tools") or ():
        require(endpoint_openai.NAME.fullmatch(tool["name"]), f"Invalid tool name {tool['name']!r}.")
        endpoint_openai.check_parameters(tool)
    # The spec's max_output_tokens.
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: expected a value >= 16.")
    effort = (body.get("reasoning") or {}).get("effort")
    # litellm's model data: supports_none_reasoning_effort and supports_minimal_reasoning_effort.
    if re.match(r"gpt-6\.\d-sol", body["model"]):
        require(effort not in ("none", "minimal"), f"Unsupported value: {effort!r} with this model.")
        require("temperature" not in body, "Unsupported parameter: 'temperature'.")
    if schema := body.get("text", {}).get("format", {}).get("schema"):
        object_at_top(schema, "text.format.schema")


def _check_reasoning(body: dict, reasoned: set[str]) -> None:
    items = body["input"]
    ids = [item["id"] for item in items if "id" in item]
    # The error is quoted in github.com/vercel/ai/issues/7883.
    require(len(set(ids)) == len(ids), "Duplicate item found. Remove duplicate items from your input.")
    thought = False
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            content, thought = item.get("encrypted_content"), True
            # The error is quoted in github.com/vercel/ai/issues/7543.
            require(
                content or body.get("store") is not False, "Items are not persisted when `store` is false."
            )
            # The error is quoted in github.com/openai/codex/issues/8145.
            require(content in (None, SIGNATURE), "The encrypted content could not be verified.")
            # The error is quoted in github.com/coder/mux/pull/59.
            led = (
                following.get("type") in ("reasoning", "function_call")
                or following.get("role") == "assistant"
            )
            require(led, "Item of type 'reasoning' was provided without its required following item.")
        # No source was found for this.
        elif item.get("type") == "function_call" and "id" in item and item["call_id"] in reasoned:
            require(
                thought, "Item of type 'function_call' was provided without its required 'reasoning' item."
            )
        elif item.get("type") == "function_call_output" or item.get("role") == "user":
            thought = False


def _text(seen: Seen, content) -> str:
    if isinstance(content, str):
        return content
    for part in content:
        if part["type"] == "input_image":
            picture_size(*part["image_url"].removeprefix("data:").split(";base64,"))
            seen.images += 1
    return "\n".join(part["text"] for part in content if "text" in part)


def _item(reply: Reply, part) -> dict:
    number = next(_numbers)
    if part == "reasoning":
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        return {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": SIGNATURE}
    if part == "text":
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        head = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        return head | {"phase": "commentary" if reply.calls else "final_answer"}
    head = {"type": "function_call", "id": f"fc_{number}", "call_id": part.id, "name": part.name}
    return head | {"arguments": part.text or ""}


def whole(reply: Reply, seen: Seen) -> dict:
    output = [_item(reply, part) for part in reply.order]
    read, written, cached = reply.tokens
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish)
    cut = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": seen.model,
        "output": [item | {"status": "completed"} for item in output],
        "usage": usage | {"input_tokens_details": {"cached_tokens": cached}},
    } | (cut if reason else {"status": "completed"})


def events(reply: Reply, seen: Seen) -> list:
    final = whole(reply, seen)
    sent = [{"type": "response.created", "response": final | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(final["output"]):
        kind, text, blank = {
            "reasoning": ("reasoning_summary_text", reply.reasoning, {"summary": []}),
            "message": ("output_text", reply.text, {"content": []}),
            "function_call": ("function_call_arguments", item.get("arguments"), {"arguments": ""}),
        }[item["type"]]
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "summary_index": 0}
        sent.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
        if item["type"] == "message":
            part = {"type": "output_text", "text": "", "annotations": []}
            sent.append({"type": "response.content_part.added", "part": part} | place)
        sent += [{"type": f"response.{kind}.delta", "delta": piece} | place for piece in reply.pieces(text)]
        sent.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*sent, {"type": f"response.{final['status']}", "response": final}]

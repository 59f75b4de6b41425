"""OpenAI's Responses API, through which litellm reaches its newest models."""

import json

from tests.support import endpoint_openai
from tests.support.endpoint_script import Reply, Seen, require

SIGNATURE = "c2lnbmVkLWJ5LW9wZW5haQ=="
OVERFLOW = "Your input of {size} tokens exceeds the context window of this model ({window})."
error = endpoint_openai.error


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model, seen.stream = body.get("model", ""), bool(body.get("stream"))
    seen.system = body.get("instructions") or ""
    seen.tools = [tool["name"] for tool in body.get("tools") or ()]
    waiting, used = set(), set()
    for item in body["input"]:
        kind, id_ = item.get("type", "message"), item.get("call_id", "")
        if kind == "function_call":
            require(0 < len(id_) <= 64 and id_ not in used, f"Invalid or repeated call_id {id_!r}.")
            require(endpoint_openai.NAME.fullmatch(item["name"]), f"Invalid name {item['name']!r}.")
            used.add(id_)
            waiting.add(id_)
            seen.add("assistant", "", [(id_, item["name"], json.loads(item["arguments"]))])
        elif kind == "function_call_output":
            require(id_ in waiting, f"No tool call found for the output with call_id {id_}.")
            waiting.remove(id_)
            seen.add("tool", _text(seen, item["output"]), answers=id_)
        elif kind == "reasoning":
            require(item.get("encrypted_content") in (None, SIGNATURE), "Invalid encrypted content.")
        elif item["role"] in ("system", "developer"):
            seen.system += _text(seen, item["content"])
        else:
            seen.add(item["role"], _text(seen, item["content"]))
    require(not waiting, f"No tool output found for {waiting}.")


def _text(seen: Seen, content) -> str:
    if isinstance(content, str):
        return content
    seen.images += sum(part["type"] == "input_image" for part in content)
    return "\n".join(part["text"] for part in content if "text" in part)


def whole(reply: Reply, seen: Seen) -> dict:
    output = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for number, call in enumerate(reply.calls):
        head = {"type": "function_call", "id": f"fc_{number}", "call_id": call.id, "name": call.name}
        output.append(head | {"arguments": call.text or ""})
    read, written, cached = reply.tokens
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": seen.model,
        "output": [item | {"status": "completed"} for item in output],
        "usage": usage | {"input_tokens_details": {"cached_tokens": cached}},
    } | (cut if reply.finish == "length" else {"status": "completed"})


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
        sent += [{"type": f"response.{kind}.delta", "delta": piece} | place for piece in reply.pieces(text)]
        sent.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*sent, {"type": f"response.{final['status']}", "response": final}]

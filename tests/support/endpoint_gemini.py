"""Gemini's generateContent: which requests are valid, and how a reply is written."""

import base64
import json
import re

from tests.support.endpoint_script import Reply, Seen, require

NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
SIGNATURE = "c2lnbmVkLWJ5LWdlbWluaQ=="
WAIVER = "skip_thought_signature_validator"
"""What Gemini accepts on a call that another model made."""
ACCEPTED = {SIGNATURE, WAIVER, base64.b64encode(WAIVER.encode()).decode()}
OVERFLOW = "The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model = seen.path.partition("models/")[2].partition(":")[0]
    seen.stream = "streamGenerateContent" in seen.path
    require(body.get("contents"), "contents is not specified")
    seen.system = _text((_get(body, "system_instruction") or {}).get("parts", ()))
    declared = [item for tool in body.get("tools") or () for item in _get(tool, "function_declarations")]
    seen.tools = [item["name"] for item in declared]
    for name in seen.tools:
        require(NAME.fullmatch(name), f"Invalid function name {name!r}.")
    waiting, previous = [], ""
    for content in body["contents"]:
        parts, role = content.get("parts"), content.get("role", "user")
        require(parts, "contents.parts must not be empty.")
        require(all(part != {"text": ""} for part in parts), "A text part must not be empty.")
        results = [found for part in parts if (found := _get(part, "function_response"))]
        require(
            [r["name"] for r in results] == waiting, "Each function call needs one response, right after."
        )
        for result in results:
            response = result["response"]
            text = response["content"] if set(response) == {"content"} else json.dumps(response)
            seen.add("tool", text, answers=result.get("id", ""))
        seen.images += sum(bool(_get(part, "inline_data")) for part in parts)
        for part in parts:
            require(_get(part, "thought_signature") in {None, *ACCEPTED}, "Corrupted thought signature.")
        calling = [part for part in parts if _get(part, "function_call")]
        if calling:
            require(previous == "user", "A function call turn must follow a user turn or a response.")
            require(_get(calling[0], "thought_signature"), "Function call is missing a thought_signature.")
        made = [
            (c.get("id", ""), c["name"], c.get("args", {}))
            for c in (_get(p, "function_call") for p in calling)
        ]
        waiting, previous = [name for _, name, _ in made], role
        if len(parts) > len(results):
            seen.add("assistant" if role == "model" else "user", _text(parts), made)
    require(not waiting, "Each function call needs one response, right after.")


def _get(value: dict, snake: str):
    """Gemini takes either spelling of a field."""
    return value.get(snake) or value.get(re.sub(r"_(.)", lambda match: match[1].upper(), snake))


def _text(parts) -> str:
    return "\n".join(part["text"] for part in parts if "text" in part and not part.get("thought"))


def error(status: int, message: str) -> dict:
    return {"error": {"code": status, "message": message, "status": ERRORS.get(status, "UNAVAILABLE")}}


def whole(reply: Reply, seen: Seen) -> dict:
    return _last(reply, _parts(reply.using(chunk=0)))


def events(reply: Reply, seen: Seen) -> list:
    return [*({"candidates": [_candidate([part])]} for part in _parts(reply)), _last(reply, [{"text": ""}])]


def _parts(reply: Reply) -> list[dict]:
    parts = [{"text": piece, "thought": True} for piece in reply.pieces(reply.reasoning)]
    parts += [{"text": piece} for piece in reply.pieces(reply.text)]
    for number, call in enumerate(reply.calls):
        part = {"functionCall": {"name": call.name, "args": json.loads(call.text or "{}")}}
        parts.append(part if number else part | {"thoughtSignature": SIGNATURE})
    return parts


def _candidate(parts: list[dict]) -> dict:
    return {"content": {"role": "model", "parts": parts}, "index": 0}


def _last(reply: Reply, parts: list[dict]) -> dict:
    read, written, cached = reply.tokens
    usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
    candidate = _candidate(parts) | {"finishReason": "MAX_TOKENS" if reply.finish == "length" else "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage | {"cachedContentTokenCount": cached}}

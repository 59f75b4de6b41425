"""Gemini's generateContent: which requests are valid, and how a reply is written.

"Signatures" is ai.google.dev/gemini-api/docs/thought-signatures. "The SDK" is google.genai.types.
"""

import base64
import json
import re

from tests.support.endpoint_rules import object_at_top, picture_size
from tests.support.endpoint_script import Invalid, Reply, Seen, require

# The SDK's FunctionDeclaration.name.
NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
SIGNATURE = "c2lnbmVkLWJ5LWdlbWluaQ=="
WAIVER = "skip_thought_signature_validator"
"""What Gemini accepts on a call that another model made."""
ACCEPTED = {SIGNATURE, WAIVER, base64.b64encode(WAIVER.encode()).decode()}
OVERFLOW = "The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
FINISHES = {"length": "MAX_TOKENS", "refusal": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL"}
ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def check_types(seen: Seen) -> None:
    """The SDK's models refuse unknown fields, as the API does."""
    from google.genai import types
    from pydantic import ValidationError

    body = seen.body
    kinds = {
        "contents": types.Content,
        "system_instruction": types.Content,
        "tools": types.Tool,
        "tool_config": types.ToolConfig,
        "safety_settings": types.SafetySetting,
        "generation_config": types.GenerationConfig,
    }
    for key, value in body.items():
        kind = kinds.get(re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", key))
        require(kind, f'Invalid JSON payload received. Unknown name "{key}": Cannot find field.')
        for item in value if isinstance(value, list) else [value]:
            try:
                kind.model_validate_json(json.dumps(item))
            except ValidationError as error:
                problem = error.errors()[0]
                raise Invalid(f"Invalid JSON payload at {key}.{problem['loc']}: {problem['msg']}") from None


def _check_options(seen: Seen, declared: list[dict]) -> None:
    config = _get(seen.body, "generation_config") or {}
    thinking = _get(config, "thinking_config") or {}
    level = _get(thinking, "thinking_level")
    # ai.google.dev/gemini-api/docs/gemini-3, as others quote it.
    require(not (level and _get(thinking, "thinking_budget")), "Set a thinking level or a budget, not both.")
    # litellm's model data: supports_minimal_reasoning_effort.
    lacks_minimal = re.search(r"gemini-3\.([7-9]|1-pro)", seen.model)
    require(
        not (lacks_minimal and str(level).upper() == "MINIMAL"), "Thinking level MINIMAL is not supported."
    )
    # No source was found for these two.
    if "gemini-2" in seen.model:
        require(not level, "Thinking level is not supported for this model.")
        require(
            not (declared and _get(config, "response_mime_type")),
            "Function calling with JSON is unsupported.",
        )
    # The SDK's response_json_schema and parameters_json_schema.
    if _get(config, "response_json_schema"):
        require(_get(config, "response_mime_type"), "response_mime_type is required with a schema.")
    for item in declared:
        require(NAME.fullmatch(item["name"]), f"Invalid function name {item['name']!r}.")
        if schema := _get(item, "parameters_json_schema"):
            require("parameters" not in item, "parameters_json_schema and parameters exclude each other.")
            object_at_top(schema, "parameters_json_schema")


def read(seen: Seen, reasoned: set[str]) -> None:
    body = seen.body
    seen.model = seen.path.partition("models/")[2].partition(":")[0]
    seen.stream = "streamGenerateContent" in seen.path
    # No source was found for this.
    require(body.get("contents"), "contents is not specified")
    seen.system = _text((_get(body, "system_instruction") or {}).get("parts", ()))
    declared = [item for tool in body.get("tools") or () for item in _get(tool, "function_declarations")]
    seen.tools = [item["name"] for item in declared]
    _check_options(seen, declared)
    waiting, previous = [], ""
    for content in body["contents"]:
        parts, role = content.get("parts"), content.get("role", "user")
        # No source was found from Google, though many clients' code quotes this error.
        require(parts, "contents.parts must not be empty.")
        # The SDK's Content.role.
        require(role in ("user", "model"), "Please use a valid role: user, model.")
        # No source was found for this.
        require(all(part != {"text": ""} for part in parts), "A text part must not be empty.")
        results = [found for part in parts if (found := _get(part, "function_response"))]
        # Signatures, FAQ: all of a turn's calls, then all of their responses. The SDK's FunctionResponse.id.
        answered = [(result.get("id", ""), result["name"]) for result in results]
        require(
            answered == waiting, "Each function call needs one response, with its id and name, right after."
        )
        for result in results:
            response = result["response"]
            plain = set(response) in ({"content"}, {"output"})
            text = next(iter(response.values())) if plain else json.dumps(response)
            seen.add("tool", text, answers=result.get("id", ""))
        for part in [*parts, *(inner for result in results for inner in result.get("parts", ()))]:
            if image := _get(part, "inline_data"):
                picture_size(_get(image, "mime_type"), image["data"])
                seen.images += 1
        for part in parts:
            # The error is quoted in github.com/anomalyco/opencode/issues/4832.
            require(_get(part, "thought_signature") in {None, *ACCEPTED}, "Corrupted thought signature.")
        calling = [part for part in parts if _get(part, "function_call")]
        if calling:
            # The error is quoted in github.com/google-gemini/gemini-cli/issues/26486.
            require(previous == "user", "A function call turn must follow a user turn or a response.")
            # Signatures: the first call of each step. Gemini checks only the current turn; this, all.
            signed = "gemini-2" in seen.model or _get(calling[0], "thought_signature")
            require(signed, "Function call is missing a thought_signature.")
        made = [
            (c.get("id", ""), c["name"], c.get("args", {}))
            for c in (_get(p, "function_call") for p in calling)
        ]
        waiting, previous = [(id_, name) for id_, name, _ in made], role
        if len(parts) > len(results):
            seen.add("assistant" if role == "model" else "user", _text(parts), made)
    # The error is quoted in github.com/google-gemini/gemini-cli/issues/3814.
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
    # Signatures, FAQ: without a call, the signature may come last, on a part with no text.
    last = {"text": ""} | ({"thoughtSignature": SIGNATURE} if reply.reasoning and not reply.calls else {})
    return [*({"candidates": [_candidate([part])]} for part in _parts(reply)), _last(reply, [last])]


def _parts(reply: Reply) -> list[dict]:
    parts = [{"text": piece, "thought": True} for piece in reply.pieces(reply.reasoning)]
    parts += [{"text": piece} for piece in reply.pieces(reply.text)]
    for number, call in enumerate(reply.calls):
        part = {"functionCall": {"name": call.name, "args": json.loads(call.text or "{}")}}
        part["functionCall"] |= {"id": call.id} if call.id else {}
        parts.append(part if number else part | {"thoughtSignature": SIGNATURE})
    return parts


def _candidate(parts: list[dict]) -> dict:
    return {"content": {"role": "model", "parts": parts}, "index": 0}


def _last(reply: Reply, parts: list[dict]) -> dict:
    read, written, cached = reply.tokens
    usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
    candidate = _candidate(parts) | {"finishReason": FINISHES.get(reply.finish, "STOP")}
    return {"candidates": [candidate], "usageMetadata": usage | {"cachedContentTokenCount": cached}}

"""The scripted endpoints' own rules can fail: each refuses a valid request once it is spoiled."""

import copy

import pytest

from tests.models.test_native_adapters import WOVEN, picture
from tests.models.test_openai_request import PIXEL, after_restart
from tests.support.endpoint import Seen

SPOILED = {
    "anthropic": [
        ("system.0.text", "Changed.", "bound to a different conversation"),
        ("tools.0.description", "Changed.", "bound to a different conversation"),
        ("messages.0.content.0.text", "Changed.", "bound to a different conversation"),
        ("messages.1.content", lambda b: [b[0], b[2], b[3], b[1], b[4]], "cannot be modified"),
        ("messages.1.content.0.signature", "x", "Invalid `signature`"),
        ("messages.1.content.3.text", " ", "non-whitespace"),
        ("messages.1.content.1.index", 0, "content.1.index: Extra inputs"),
        ("messages.2.content", lambda blocks: blocks[1:], "have tool_result blocks"),
        ("messages.2.content.0.content.1.source.data", picture((1, 8001)).base64, "dimensions exceed"),
        ("messages.2.content.0.content.1.source.media_type", "image/gif", "is not image/gif"),
        ("tools.0.input_schema.anyOf", [], "at the top level"),
        ("temperature", 0, "temperature: Extra inputs"),
        ("thinking", {"type": "enabled", "budget_tokens": 2000}, "not supported"),
    ],
    "responses": [
        ("messages", [], "messages: Extra inputs"),
        ("input.4.phase", "aside", "phase: Input should be"),
        ("input.1.encrypted_content", None, "not persisted"),
        ("input.1.encrypted_content", "x", "could not be verified"),
        ("input", lambda items: items[:2], "required following item"),
        ("input", lambda items: [items[0], *items[2:]], "required 'reasoning' item"),
        ("input", lambda items: items[:-1], "No tool output"),
        ("tools.0.strict", True, "not strict"),
        ("tools.0.parameters.properties.n.type", "array", "missing items"),
    ],
    "gemini": [
        ("model", "x", "Unknown name"),
        ("contents.1.parts.2.index", 0, "Extra inputs"),
        ("contents.1.parts.2.thoughtSignature", None, "missing a thought_signature"),
        ("contents.1.parts.2.thoughtSignature", "AAAA", "Corrupted"),
        ("contents.2.parts", lambda parts: parts[::-1], "one response"),
        ("contents.0.parts.0.text", "", "must not be empty"),
        ("tools.0.functionDeclarations.0.name", "1x", "Invalid function name"),
    ],
}


@pytest.mark.parametrize("via", SPOILED)
async def test_a_spoiled_request_is_refused(rig, via):
    it = rig([WOVEN, "Done."], via)
    message, first, second = after_restart(await it.ask("Go"))
    await it.ask("Go", message, first.model_copy(update={"images": (PIXEL,)}), second)
    valid = it.endpoint.requests[1]
    for path, change, complaint in SPOILED[via]:
        seen = Seen(via, valid.path, valid.headers, copy.deepcopy(valid.body), valid.size)
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        node = seen.body
        for step in steps:
            node = node[step]
        node[last] = change(node[last]) if callable(change) else change
        it.endpoint.read(seen)
        assert complaint in seen.refused, path

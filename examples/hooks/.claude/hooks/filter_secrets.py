"""Takes keys and card numbers out of prompts and tools' output, before a model reads them."""

import json
import re
import sys

SECRET = re.compile(r"\bAKIA[0-9A-Z]{16}\b|\bsk_live_\w{10,}|\b(?:\d{4}[ -]){3}\d{4}\b")


def filtered(value: object) -> object:
    if isinstance(value, dict):
        return {key: filtered(item) for key, item in value.items()}
    if isinstance(value, list):
        return [filtered(item) for item in value]
    return SECRET.sub("[filtered]", value) if isinstance(value, str) else value


event = json.load(sys.stdin)
name = event["hook_event_name"]
given, answer = {
    "UserPromptSubmit": ("prompt", "updatedPrompt"),
    "PostToolUse": ("tool_response", "updatedToolOutput"),
    "PostToolUseFailure": ("error", "updatedToolOutput"),
}[name]
if (clean := filtered(event[given])) != event[given]:
    print(json.dumps({"hookSpecificOutput": {"hookEventName": name, answer: clean}}))

"""Removes secrets from an event's JSON before it is stored."""

import json
from collections.abc import Collection
from typing import Any

from podium.core.text import redact

_NAMES = frozenset(
    {"type", "run", "workspace", "id", "call", "blob", "system", "snapshot", "before", "after"}
    | {"main", "flow", "agent", "tool", "model"}
)
"""Identifiers, which are never redacted: a weak password may also be the name of a folder."""
_FREE_FORM = frozenset(
    {"arguments", "input", "items", "provider", "facts", "form", "continuation", "for_each"}
)
"""Fields that hold arbitrary data, in which every key and value is redacted."""


def redact_json(line: str, secrets: Collection[str]) -> str:
    """Redact the text in an event or command, and keep its structure and identifiers."""
    if redact(line, secrets) == line:
        return line

    def visit(value: Any, free: bool) -> Any:
        if isinstance(value, dict):
            if free:
                return {redact(key, secrets): visit(item, True) for key, item in value.items()}
            return {
                key: item if key in _NAMES and isinstance(item, str) else visit(item, key in _FREE_FORM)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [visit(item, free) for item in value]
        return redact(value, secrets) if isinstance(value, str) else value

    return json.dumps(visit(json.loads(line), False), ensure_ascii=False, separators=(",", ":"))

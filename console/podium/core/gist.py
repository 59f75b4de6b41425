"""Data on one line, for a person."""

import json
from collections.abc import Mapping
from typing import Any

from podium.core.text import counted, one_line, visible

_MAIN = ("pattern", "path", "command", "url", "query", "sql", "question", "agent", "name", "message", "job")


def call_summary(arguments: Mapping[str, Any]) -> str:
    """The argument that says most about a call."""
    main = next((arguments[name] for name in _MAIN if isinstance(arguments.get(name), str)), None)
    if main is None and isinstance(steps := arguments.get("steps"), list):
        main = counted(len(steps), "step")
    if main is None:
        main = data_gist(dict(arguments)) if arguments else ""
    return one_line(main, 200)


def data_gist(value: Any, depth: int = 0) -> str:
    """The start of a value, on one line."""
    if not (value and isinstance(value, dict | list)):
        return scalar(value)[:400]
    if depth > 2:
        return "…"
    if isinstance(value, list):
        return ("; " if isinstance(value[0], dict) else ", ").join(
            data_gist(v, depth + 1) for v in value[:40]
        )
    pairs = (f"{key}: {data_gist(each, depth + 1)}" for key, each in list(value.items())[:40])
    return f"({', '.join(pairs)})" if depth > 1 else (", " if depth else " · ").join(pairs)


def scalar(value: Any) -> str:
    """Text keeps its quotes only where it could pass for another value, as someone may approve it."""
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    unclear = value in ("", "true", "false", "null", "[]", "{}") or value != value.strip(" ")
    number = value.removeprefix("-").replace(".", "", 1).isdecimal()
    return visible(f'"{value}"' if unclear or number else value)

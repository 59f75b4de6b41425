"""Turns pydantic's validation errors into plain messages."""

import re
from collections.abc import Iterable
from typing import Any

from podium.core.text import suggest

_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text in quotes",
    "tuple": "a list",
    "list": "a list",
    "dict": "a table of keys and values",
    "model": "a table of keys and values",
}


def nearest(name: str, known: Iterable[str]) -> str:
    """A hint that names the closest key, or else all keys. It starts with a space."""
    known = list(known)
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name.strip()).lower()
    within = [key for key in known if key in snake.split("_")]
    hint = suggest(snake, known) or (f" Did you mean '{within[0]}'?" if within else "")
    return hint or f" The valid ones are: {', '.join(known)}."


def explain(name: str, error: Any) -> str:
    """Describe a pydantic error about `name`. The value is left out, as it may be a secret."""
    if error["type"] == "missing":
        return f"'{name}' is missing. Add it."
    if error["type"] == "value_error":
        return f"{name}: {error['ctx']['error']}"
    if expected := _EXPECTED.get(error["type"].split("_")[0]):
        return f"{name} must be {expected}."
    return f"{error['msg'].replace('Input should', f'{name} must', 1)}."

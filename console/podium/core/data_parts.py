"""Which values can travel as an A2A data part."""

from typing import Any

_MAX_DEPTH = 24
"""Each level is up to three nested messages, and protobuf reads a hundred."""


def fits_data_part(value: Any, depth: int = 0) -> bool:
    """Whether the value comes back the same from a data part, in which every number is a float."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth < _MAX_DEPTH and all(fits_data_part(item, depth + 1) for item in items)
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value
    return value is None or abs(value) <= 2**53

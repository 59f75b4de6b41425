"""The base of every stored value."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Validators are built on first use, so a command pays only for the types it touches.
    model_config = ConfigDict(frozen=True, defer_build=True)


R = TypeVar("R")
T = TypeVar("T")


def once_each(compute: Callable[[R], T]) -> Callable[[R], T]:
    """Cache a function's result while its frozen argument lives. Records hold dicts, so do not hash."""
    known: dict[int, T] = {}

    @wraps(compute)
    def recalled(record: R) -> T:
        key = id(record)
        if key not in known:
            known[key] = compute(record)
            weakref.finalize(record, known.pop, key, None).atexit = False
        return known[key]

    return recalled

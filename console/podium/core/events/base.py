"""What every event has, and the values that events of several subjects share."""

from typing import Literal

from podium.core.record import Record

VERSION = 1

Role = Literal[
    "turn", "compact", "plan", "flow", "step", "delegate", "check", "review", "debug", "setup", "merge"
]
End = Literal["completed", "failed", "skipped", "cancelled"]
Skip = Literal["condition", "branch", "blocked"]
CallEnd = Literal["done", "failed", "rejected", "denied", "cancelled", "unknown"]
Safety = Literal["repeatable", "file", "effect"]
"""What to do with a call that started and never finished: run it again, compare hashes, or ask a person."""
RequestKind = Literal["approval", "checkpoint", "question", "unknown_outcome", "limit"]
Choice = Literal["approve", "reject", "answer", "done", "retry", "fail"]


class Event(Record):
    """The base of all events. Its common fields are filled in when it is appended."""

    type: str
    v: int = VERSION
    run: str = ""
    seq: int = 0
    time: float = 0.0
    command: str | None = None
    """The submitted command that caused this, so that it is never applied twice."""


class Grant(Record):
    """The tools of an agent that delegated: its callee gets none beyond them."""

    tools: tuple[str, ...] | None
    denied: tuple[str, ...] = ()


class FileChange(Record):
    path: str
    before: str
    after: str

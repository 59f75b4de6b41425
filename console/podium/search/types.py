"""The entries that capability search ranks, and the hits that it returns."""

from dataclasses import dataclass
from typing import Literal

EntryKind = Literal["tool", "agent", "skill", "prompt", "flow"]

NO_MATCH = "no close match"


@dataclass(frozen=True)
class Entry:
    kind: EntryKind
    name: str
    text: str
    links: tuple[str, ...] = ()
    """Keys of other entries, such as `tool:x`, or of a group that is no entry, such as `server:github`."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"


@dataclass(frozen=True)
class Hit:
    entry: Entry
    score: float
    why: str
    """Empty when the kind was small enough to be offered whole, without a search."""

"""The records that memory stores and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

Kind = Literal["task", "fact", "document"]
Progress = Callable[[int, int, str], None]
"""Called with how much is done, how much there is, and a word for the work."""


@dataclass(frozen=True)
class Item:
    id: str
    text: str
    source: str
    kind: Kind = "fact"
    scope: str = "workspace"
    """`workspace`, `user`, or a scope's name."""
    run: str | None = None
    time: float = 0.0
    score: float = 0.0
    hashes: tuple[str, ...] = ()
    """The SHA-256 of every text that this item, or one that it replaced, ever had."""
    file: str | None = None
    """The document that a passage is from."""
    basis: tuple[str, ...] = ()
    """The ids of the facts and passages that a task rested on."""

    @property
    def label(self) -> str:
        """Its source, date and id, as a model and a person are shown them."""
        return f"{self.source}, {date.fromtimestamp(self.time)}, id {self.id}"

    @property
    def tokens(self) -> int:
        """Its estimated size in a prompt. Outside ASCII, a character is about a token."""
        shown = self.text + self.source
        plain = len(shown.encode("ascii", "ignore"))
        return plain // 4 + len(shown) - plain + 10


@dataclass(frozen=True)
class IndexReport:
    files: int
    """Files that were new or had changed."""
    unchanged: int
    removed: int
    skipped: int
    """Binary, oversized, secret, denied or unreadable files. Ignored ones are not counted."""
    chunks: int
    """Passages added."""
    reasons: dict[str, str] = field(default_factory=dict, compare=False)
    """Why each skipped file was skipped."""

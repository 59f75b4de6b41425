"""What a reader makes of a document."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

MAX_BYTES = 32 * 2**20

Kind = Literal["image", "pdf", "word", "excel", "notebook", "html"]


@dataclass(frozen=True)
class Picture:
    """An image of a type and size that model providers accept."""

    media_type: str
    data: bytes


@dataclass(frozen=True)
class Part:
    label: str
    """Where it is, for a citation: `page 3`, `sheet Costs`, `cell 2`, `section Scope`. May be empty."""
    text: str
    note: str = ""
    """What a reader should know that is not the document's own text."""
    picture: Callable[[], Picture] | None = None
    """Draws a part that has no text to give, such as a scanned page. May raise `Refused`."""

    @property
    def shown(self) -> str:
        """The text under a heading in brackets. It ends with a line break."""
        heading = ": ".join(filter(None, (self.label, self.note)))
        return "".join(f"{each}\n" for each in (heading and f"[{heading}]", self.text) if each)


@dataclass(frozen=True)
class Document:
    kind: Kind
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join(part.shown for part in self.parts)

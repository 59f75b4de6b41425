"""What a tool answers, when its text says more than a program should take for data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    text: str
    output: str | None = None
    """The data alone, without notes or diagnostics. None if the text is just that."""
    cut: str = ""
    """The words in `text` which say that something was left out."""
    failed: bool = False

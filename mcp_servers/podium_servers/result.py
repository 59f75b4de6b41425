"""A tool's result, with the raw data kept apart from notes meant for a model."""

from dataclasses import dataclass

from podium_servers.shared.documents import Picture


@dataclass(frozen=True)
class Result:
    text: str
    output: str | None = None
    """The data alone, without notes or diagnostics. None if the text is just that."""
    cut: str = ""
    """The note in `text` that says that something was left out."""
    failed: bool = False
    pictures: tuple[Picture, ...] = ()

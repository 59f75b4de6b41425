"""Writes four pages of docs/reference/ from the code. Run it with `make docs`."""

from collections.abc import Iterator
from pathlib import Path

from scripts.reference import commands, events, keys, settings

FOLDER = Path(__file__).parents[2] / "docs/reference"
_NOTE = "<!-- Written by `make docs`. Change the code, not this page. -->"


def pages() -> Iterator[tuple[Path, str]]:
    for module in (commands, settings, keys, events):
        name = module.__name__.rpartition(".")[2]
        yield FOLDER / f"{name}.md", "\n\n".join([*module.blocks(), _NOTE]) + "\n"

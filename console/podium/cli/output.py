"""Results go to stdout and progress to stderr. Outside text never reaches a terminal as escapes."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from podium.core.text import inert, one_line


def write(text: str, stream: TextIO | None) -> None:
    """Write and flush. The stream is None if the process was started without it."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # What is left in the buffer would fail again at exit, and turn the exit code into 120.
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def result(text: str) -> None:
    write(f"{inert(text)}\n", sys.stdout)


def note(text: str) -> None:
    # A closed terminal must not stop a run from being closed cleanly.
    with suppress(OSError):
        write(f"{inert(text)}\n", sys.stderr)


def notice(line: str | None) -> None:
    """A listener for a session's notices."""
    if line:
        note(line)


def error(text: str) -> None:
    note(f"podium: {text}")


def data(value: Any) -> None:
    write(f"{json.dumps(value, indent=2)}\n", sys.stdout)


def listing(items: Sequence[Mapping[str, Any]], columns: Iterable[str], *, as_json: bool, empty: str) -> None:
    """Print the items as JSON, or as a table of `columns`."""
    if as_json:
        data(items)
    elif not items:
        note(empty)
    else:
        columns = list(columns)
        rows = [
            [name.upper() for name in columns],
            *([_cell(item[name]) for name in columns] for item in items),
        ]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        result("\n".join("  ".join(map(_pad, row, widths)).rstrip() for row in rows))


def _width(text: str) -> int:
    """The width in terminal cells: two for a Chinese character, none for a combining accent."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _cell(value: Any) -> str:
    return (
        "-"
        if value in (None, "")
        else one_line(", ".join(value) if isinstance(value, list | tuple) else str(value), 100)
    )

"""Writes a batch's results as CSV, Excel or JSON Lines. Text never becomes a formula."""

import csv
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.templates import as_text
from podium.journal.batch_ledger import Row

ADDED = ("run", "status", "answer", "cost")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_CELL_CHARS = 32_767
"""The most that a cell of a workbook holds."""

Lines = Callable[[], Iterator[list[Any]]]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"Cannot tell how to write {path.name}. End --out in one of {', '.join(_WRITERS)}.")


def write_results(path: Path, columns: Sequence[str], rows: Callable[[], Iterable[Row]]) -> None:
    """Replace the file atomically, so that a reader or a crash never meets half of it."""

    def lines() -> Iterator[list[Any]]:
        yield [*(f"input.{name}" if name in ADDED else name for name in columns), *ADDED]
        for row in rows():
            cost = round(row.spent["cost"], 6) if "cost" in row.spent else None
            own = [row.run or None, row.shown_status, row.shown_answer, cost]
            yield [*map(row.cells.get, columns), *own]

    draft = path.with_name(f".{path.name}.podium")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _WRITERS[path.suffix.lower()](draft, lines)
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Check its folder and disk.") from error


def _csv_cell(value: Any) -> str:
    if isinstance(value, float):
        return format(value, "f").rstrip("0").rstrip(".") if 0 < abs(value) < 1e-4 else str(value)
    text = "" if value is None else as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_csv(path: Path, lines: Lines) -> None:
    def write(encoding: str) -> None:
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter="\t" if ".tsv." in path.name.lower() else ",")
            writer.writerows(map(_csv_cell, line) for line in lines())

    try:
        write("ascii")
    except UnicodeEncodeError:
        # Excel reads UTF-8 only after a byte-order mark.
        write("utf-8-sig")


def _write_json_lines(path: Path, lines: Lines) -> None:
    rest = lines()
    names = next(rest)
    with path.open("w", encoding="utf-8") as file:
        for line in rest:
            file.write(json.dumps(dict(zip(names, line, strict=True)), ensure_ascii=False) + "\n")


def _write_workbook(path: Path, lines: Lines) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
            return value
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", as_text(value))[:_CELL_CHARS])
        made.data_type, made.number_format = "s", "@"
        return made

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Results")
    for line in lines():
        sheet.append([cell(value) for value in line])
    book.save(path)


_WRITERS = {".csv": _write_csv, ".tsv": _write_csv, ".xlsx": _write_workbook, ".jsonl": _write_json_lines}

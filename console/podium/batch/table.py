"""Reads the rows of a CSV, Excel or JSON Lines file."""

import csv
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import clean_data, one_line, read_json
from podium_servers.errors import Refused
from podium_servers.shared.documents import kind_of, read_document
from podium_servers.shared.text_encoding import decode

MAX_BYTES = 50 << 20
MAX_ROWS = 100_000
JSON_LINES = (".jsonl", ".ndjson", ".json")
_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"((grand )?totals?|summe|gesamt|合计|总计)[:：]?|```", re.I)
_SAMPLE = 30
"""The header is looked for in this many rows."""

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[tuple[int, dict[str, Any]]]
    """Each with the number of its line in the file."""
    separator: str | None = None
    """None for JSON Lines, whose values have types of their own."""
    passed_over: tuple[int, ...] = ()
    """The lines of the titles above the header, and of a row of totals at the end."""


def loose(name: str) -> str:
    """A column's name without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_table(path: Path, wanted: Collection[str] = (), sheet: str | None = None) -> Table:
    """Read a file of rows. `wanted` are the columns that will be used, which help to find the header."""
    data, names = _read(path), {loose(name) for name in wanted}
    if kind_of(path.name) == "excel":
        table = _delimited(_sheet(path, data, names, sheet), ",", path, names)
    elif sheet:
        raise UsageError(f"{path.name} is not an Excel workbook, so it has no sheets. Drop --sheet.")
    elif (text := _text(path, data)).lstrip().startswith("{") or path.suffix.lower() in JSON_LINES:
        rows = _json_lines(text, path)
        table = Table(list(dict.fromkeys(key for _, row in rows for key in row)), rows)
    elif stated := re.match(r'"?sep=(.)"?[,;]*(?=[\r\n])', text):
        table = _delimited(text[stated.end() :], stated[1], path, names)
    else:
        table = _delimited(text, max(_SEPARATORS, key=lambda each: _fit(text, each, names)), path, names)
    if not table.rows:
        raise UsageError(f"{path.name} has no rows. It needs a header that names the columns, then the rows.")
    return table


def read_json_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The objects in a JSON Lines file, each with the number of its line."""
    return _json_lines(_text(path, _read(path)), path)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB. Split it up.")
    return data


def _text(path: Path, data: bytes) -> str:
    decoded = decode(data)
    if decoded.is_binary or decoded.is_garbled:
        raise UsageError(f"{path.name} is not text in an encoding that Podium reads. Save it as UTF-8.")
    return decoded.text


def _check_count(rows: Collection[object], path: Path) -> None:
    if len(rows) > MAX_ROWS:
        raise UsageError(f"{path.name} is over the limit of {MAX_ROWS:,} rows. Split it up.")


def _json_lines(text: str, path: Path) -> list[tuple[int, dict[str, Any]]]:
    rows: list[tuple[int, dict[str, Any]]] = []
    for number, line in enumerate(StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        advice = 'Write one object on each line, such as {"id": 7}.'
        if not rows and line.lstrip().startswith("["):
            raise UsageError(f"{path.name}, line {number} begins a JSON array, not an object. {advice}")
        try:
            value = read_json(line.rstrip())
        except ValueError as error:
            why = str(error)
            if isinstance(error, json.JSONDecodeError):
                why = f"{error.msg}, at '{one_line(line[error.pos :], 30) or 'its end'}'"
            raise UsageError(f"{path.name}, line {number} is not JSON ({why}). {advice}") from error
        if not isinstance(value, dict):
            raise UsageError(f"{path.name}, line {number} is not a JSON object. {advice}")
        rows.append((number, clean_data(value)))
        _check_count(rows, path)
    return rows


def _sheet(path: Path, data: bytes, wanted: set[str], chosen: str | None) -> str:
    """The sheet that holds the rows, as CSV."""
    try:
        parts = read_document(data, path.name, "excel").parts
    except Refused as error:
        raise UsageError(str(error)) from error
    sheets = {part.label.removeprefix("sheet "): part for part in parts}
    if chosen is not None:
        found = [part for name, part in sheets.items() if name.casefold() == chosen.casefold()]
    else:
        found = [part for part in parts if not part.note] or list(parts[:1])
        found = [part for part in found if _fit(part.text, ",", wanted)[0]] or found
    if len(found) != 1:
        raise UsageError(f"{path.name} has the sheets {', '.join(sheets)}. Name one of them with --sheet.")
    return found[0].text


def _lines(text: str, separator: str) -> Iterator[Line]:
    """The rows that are not empty, without trailing empty cells. `csv.Error` carries the line's number."""
    reader = csv.reader(StringIO(text, newline=None), delimiter=separator, strict=True, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {number}: {error}") from error


def _matches(cells: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(loose, cells)))


def _header(lines: list[Line], wanted: set[str]) -> int:
    """The index of the header: the first row with the most wanted names, or else the first of full width."""
    found = [_matches(cells, wanted) for _, cells in lines]
    if any(found):
        return found.index(max(found))
    widths = [sum(map(bool, cells)) for _, cells in lines]
    usual = max(*multimode(widths), min(2, max(widths)))
    return next(index for index, width in enumerate(widths) if width >= usual)


def _fit(text: str, separator: str, wanted: set[str]) -> tuple[int, ...]:
    """How well a separator divides the first rows. More is better."""
    lines: list[Line] = []
    readable = True
    try:
        lines.extend(islice(_lines(text[: 1 << 20], separator), _SAMPLE))
    except csv.Error:
        readable = False
    if not lines:
        return (0,)
    start = _header(lines, wanted)
    header, *rows = (cells for _, cells in lines[start:])
    alike = sum(len(row) == len(header) > 1 for row in rows)
    even = readable and all(len(row) <= len(header) for row in rows)
    return _matches(header, wanted), len(header) > 1 and bool(rows), even, alike, -start, len(header)


def _delimited(text: str, separator: str, path: Path, wanted: set[str]) -> Table:
    try:
        lines = list(islice(_lines(text, separator), MAX_ROWS + _SAMPLE + 1))
    except csv.Error as error:
        fix = "Shorten that cell, or use JSON Lines" if "limit" in str(error) else "Check its quotation marks"
        raise UsageError(f"{path.name}, {error}. {fix}.") from error
    if not lines:
        return Table([], [])
    start = _header(lines[:_SAMPLE], wanted)
    (top, header), body = lines[start], lines[start + 1 :]
    passed_over = lines[:start]
    if len(body) > 1 and _TOTAL.fullmatch(next(filter(None, body[-1][1]))):
        passed_over.append(body.pop())
    if twice := [name for index, name in enumerate(header) if name and name in header[:index]]:
        raise UsageError(f"{path.name}, line {top}: two columns are named '{twice[0]}'. Rename one.")
    names = {
        index: name or f"column {index + 1}"
        for index, name in enumerate(header)
        if name or any(any(cells[index : index + 1]) for _, cells in body)
    }
    rows: list[tuple[int, dict[str, Any]]] = []
    for number, cells in body:
        if len(cells) > len(header):
            raise UsageError(
                f"{path.name}, line {number} has {len(cells)} cells, but the header on line {top} has "
                f"{len(header)}. Name every column, and put quotation marks around text that has "
                f"a {separator!r} in it."
            )
        if cells != header:
            padded = cells + [""] * (len(header) - len(cells))
            rows.append((number, {name: padded[index] for index, name in names.items()}))
    _check_count(rows, path)
    return Table(list(names.values()), rows, separator, tuple(number for number, _ in passed_over))

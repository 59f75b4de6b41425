"""Excel workbooks, a part for each sheet, as CSV in which line N is row N unless a cell has line breaks."""

import csv
import datetime
from collections.abc import Iterator
from contextlib import closing
from io import StringIO
from typing import Any

from openpyxl import load_workbook

from podium_servers.errors import Refused
from podium_servers.shared.documents import office
from podium_servers.shared.documents.model import Part

MAX_XML_BYTES = 30 * 2**20
MAX_CELLS = 5_000_000
"""Empty cells to the left of a used one count too."""


def parts(data: bytes, name: str) -> Iterator[Part]:
    def opened(*, data_only: bool) -> Any:
        stream = office.checked(data, name, ".xlsx", MAX_XML_BYTES)
        return closing(load_workbook(stream, read_only=True, data_only=data_only, keep_links=False))

    with opened(data_only=False) as formulas, opened(data_only=True) as results:
        for sheet in formulas.worksheets:
            rows = _rows(sheet, name)
            # A formula stays only where no result was saved, as in a workbook that a script wrote.
            if any(cell.startswith("=") for row in rows for cell in row):
                saved = _rows(results[sheet.title], name)
                rows = [
                    [value or cell for value, cell in zip(values, row, strict=True)]
                    for values, row in zip(saved, rows, strict=True)
                ]
            hidden = "hidden" * (sheet.sheet_state != "visible")
            text = _csv(rows)
            yield Part(f"sheet {sheet.title}", text, hidden if text else "empty")


def _rows(sheet: Any, name: str) -> list[list[str]]:
    sheet.reset_dimensions()  # Many programs state a wrong size, which would cut the sheet.
    rows, cells = [], 0
    for row in sheet.iter_rows():
        if (cells := cells + (len(row) or 1)) > MAX_CELLS:
            raise Refused(f"A sheet of {name} spans over {MAX_CELLS:,} cells. Process it with a script.")
        rows.append([_text(cell) for cell in row])
    return rows


def _text(cell: Any) -> str:
    value = getattr(cell.value, "text", cell.value)  # An array formula is an object.
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        style = cell.number_format or ""
        if style.endswith("0%"):
            return f"{value * 100:.15g}%"
        # A postcode or an account number may be a number that is shown with leading zeros.
        digits = f"{value:.15g}" if isinstance(value, float) else str(value)
        return digits.zfill(len(style)) if set(style) == {"0"} else digits
    return "" if value is None else str(value)


def _csv(rows: list[list[str]]) -> str:
    writer = csv.writer(text := StringIO(), lineterminator="\n")
    for row in rows:
        while row and not row[-1]:
            row.pop()
        writer.writerow(row)
    return text.getvalue().rstrip("\n")

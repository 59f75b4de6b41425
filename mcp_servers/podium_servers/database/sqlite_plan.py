"""Estimates the work in a SQLite statement from its compiled program, since SQLite reports no cost."""

import math
import sqlite3
from collections.abc import Sequence
from functools import cache
from typing import Any

MAX_VISITS = 10**9
"""About as many rows as SQLite can visit within the time limit."""
_SCANS = ("Rewind", "Last")
_RANGES = ("SeekGT", "SeekGE", "SeekLT", "SeekLE")
_UPPER_BOUNDS = ("IdxGT", "IdxGE", "IdxLT", "IdxLE", "Rowid")


def excess(connection: sqlite3.Connection, statement: str, parameters: Sequence[Any]) -> str | None:
    """Describe the nested scans that would visit too many rows if no filter cut them short."""
    program = [row[1:4] for row in connection.execute(f"EXPLAIN {statement}", parameters)]
    ends = {(p1, p2): at for at, (op, p1, p2) in enumerate(program) if op in ("Next", "Prev")}
    if len(ends) < 2:
        return None
    tables = dict(connection.execute("SELECT rootpage, tbl_name FROM sqlite_master WHERE rootpage > 0"))

    @cache
    def count(table: str) -> int:
        quoted = table.replace('"', '""')
        return int(connection.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0])

    # What each cursor reads: tables whose sizes multiply, if it holds the rows of a subquery.
    sources: dict[int, list[str]] = {}
    # The blocks around the current instruction: where each ends, and what it scans. None runs only once.
    blocks: list[tuple[int, list[str] | None]] = []
    for at, (op, p1, p2) in enumerate(program):
        blocks = [block for block in blocks if block[0] > at]
        around = list[str]()
        for _, scanned in blocks:
            around = [] if scanned is None else around + scanned
        if op in ("OpenRead", "OpenWrite", "ReopenIdx") and p2 in tables:
            sources[p1] = [tables[p2]]
        elif op == "OpenDup":
            sources[p1] = sources.get(p2, [])
        elif op == "Insert":
            sources.setdefault(p1, around)
        elif op == "Once":
            blocks.append((p2, None))
        elif op in _SCANS or (
            op in _RANGES and not any(each[0] in _UPPER_BOUNDS for each in program[at : at + 3])
        ):
            end = next((end for (cursor, _), end in ends.items() if cursor == p1 and end > at), at)
            blocks.append((end, own := sources.get(p1, [])))
            nested = around + own
            if end > at and len(nested) > 1 and (visits := math.prod(map(count, nested))) > MAX_VISITS:
                sizes = " with every row of ".join(f"{name} ({count(name):,} rows)" for name in nested)
                return f"it pairs every row of {sizes}, up to {visits:,} in all"
    return None

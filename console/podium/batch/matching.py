"""Matches a file's rows with those that a batch has begun, although rows were moved, added or edited."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from typing import Any

from podium.batch.table import Table, loose
from podium.core.templates import as_text
from podium.core.text import digest, one_line
from podium.journal.batch_ledger import Row

_NAMING = ("id", "key", "name", "title")


def cells_digest(cells: Mapping[str, Any]) -> str:
    """The same for the same values, whatever the columns' order and spelling, or the empty ones."""
    filled = sorted((loose(column), as_text(value)) for column, value in cells.items() if value != "")
    return digest(json.dumps(filled))


def match(table: Table, earlier: Sequence[Row]) -> list[Row]:
    """The file's rows, then the begun rows that it no longer has. A match keeps its run and its digest."""
    naming = next((c for name in _NAMING for c in table.columns if loose(c) == name), None)
    naming = naming or next(iter(table.columns), "")
    ids = count(max((row.id for row in earlier), default=0) + 1)
    rows = [
        Row(0, at, line, one_line(as_text(cells.get(naming, "")), 50), cells, cells_digest(cells))
        for at, (line, cells) in enumerate(table.rows)
    ]
    left = {row.id: row for row in earlier}
    pairs: dict[int, Row] = {}

    def pair(old_key: Callable[[Row], Hashable], new_key: Callable[[int], Hashable]) -> None:
        waiting: dict[Hashable, deque[Row]] = defaultdict(deque)
        # Of equal rows, those that have a run are matched first.
        for old in sorted(left.values(), key=lambda old: not old.run):
            waiting[old_key(old)].append(old)
        for at in range(len(rows)):
            if waiting and at not in pairs and (key := new_key(at)) and waiting.get(key):
                pairs[at] = left.pop(waiting[key].popleft().id)

    pair(lambda old: old.digest, lambda at: rows[at].digest)
    pair(lambda old: old.traces[0], lambda at: rows[at].traces[0])
    # A row whose name was edited is known by its place, and by the other cells that it shares.
    by_place = {old.position: old for old in left.values()}
    place = -1
    for at, row in enumerate(rows):
        if at in pairs:
            place = pairs[at].position or 0
        elif (old := by_place.get(place + 1)) and old.id in left and _alike(old, row):
            pairs[at], place = left.pop(old.id), place + 1
    for at, row in enumerate(rows):
        if old := pairs.get(at):
            old.position, old.line, old.name, old.cells = at, row.line, row.name, row.cells
            old.erased = None
            old.digest = old.digest if old.run else row.digest
            old.edited, old.held, rows[at] = old.digest != row.digest, "", old
        else:
            row.id = next(ids)
    gone = [old for old in left.values() if old.run]
    for old in gone:
        old.position = None
        if old.deleted:
            old.erase()
    return rows + gone


def _alike(old: Row, new: Row) -> bool:
    """Whether they differ in one cell only."""
    was, now = old.traces[1], new.traces[1]
    return sum(was.get(column) != now.get(column) for column in new.cells) <= 1

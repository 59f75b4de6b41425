"""A batch's own record: which run belongs to which row, and where each stood when it was last seen."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from podium.core.schedule import ENDED
from podium.core.text import digest
from podium.storage.paths import Paths
from podium.storage.sqlite import Database

_SCHEMA = (
    "CREATE TABLE about (body TEXT NOT NULL)",
    "CREATE TABLE rows (id INTEGER PRIMARY KEY, position INTEGER, status TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX rows_in_order ON rows (position)",
)
_PAGE = 200
RUN_PREFIX = "b"
"""The id of every row's run begins with this."""


@dataclass(slots=True)
class Row:
    id: int
    position: int | None
    """Its place among the file's rows. None if the file no longer has it, or its run was replaced."""
    line: int
    name: str
    cells: dict[str, Any]
    digest: str
    """Of the cells that its run was given."""
    run: str = ""
    replaces: str = ""
    """The run that it had before it was edited, or before its flow was."""
    status: str = "pending"
    """A run's status, or `pending`, or `starting` until its run is known to be stored."""
    answer: str = ""
    held: str = ""
    """Why it was not run with its present cells."""
    edited: bool = False
    spent: dict[str, float] = field(default_factory=dict)
    """By budget. `cost` is absent if no price is known."""
    margin: dict[str, float] = field(default_factory=dict)
    """The most that one of its model calls had to reserve."""
    shares: dict[str, float] = field(default_factory=dict)
    """The limits that the batch's budget last gave its run."""
    deleted: bool = False
    """Its run was deleted. The row stays, so that repeating the command does not repeat its effects."""
    erased: tuple[str, dict[str, str]] | None = None
    """Its `traces`, while it holds no name and no cells."""

    @property
    def traces(self) -> tuple[str, dict[str, str]]:
        """Short hashes of the name and of each filled cell, by which an edited row is recognised."""
        if self.erased:
            return self.erased
        cells = {column: digest(json.dumps(value))[:4] for column, value in self.cells.items() if value != ""}
        return self.name and digest(self.name)[:12], cells

    def mark_deleted(self) -> None:
        self.deleted, self.answer = True, "Its run was deleted."
        self.status = self.status if self.status in ENDED else "cancelled"

    def erase(self) -> None:
        """Keep no text of the row or of its run."""
        self.mark_deleted()
        self.erased = self.traces
        self.name, self.cells, self.held = "", {}, ""

    @property
    def shown_status(self) -> str:
        if self.held:
            return "edited" if self.edited else "failed"
        return "running" if self.status == "starting" else self.status

    @property
    def shown_answer(self) -> str:
        return self.held or self.answer


@dataclass(frozen=True)
class About:
    id: str
    workspace: str
    source: str
    results: str
    recipe: str
    columns: list[str]


class Ledger:
    """One SQLite file for each batch. Rows are read a page at a time."""

    def __init__(self, path: Path) -> None:
        self._db = Database(path, _SCHEMA, 1)

    @classmethod
    def of(cls, paths: Paths, batch: str) -> "Ledger":
        return cls(paths.folder("batches") / f"{batch}.db")

    def about(self) -> About | None:
        with self._db.read() as db:
            found = db.execute("SELECT body FROM about").fetchone()
        return About(**json.loads(found[0])) if found else None

    def replace(self, about: About, rows: Iterable[Row]) -> None:
        """Store the whole batch, in one transaction."""
        with self._db.write() as db:
            db.execute("DELETE FROM about")
            db.execute("DELETE FROM rows")
            db.execute("INSERT INTO about VALUES (?)", (json.dumps(vars(about)),))
            db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", map(_stored, rows))

    def save(self, *rows: Row) -> None:
        with self._db.write() as db:
            db.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", map(_stored, rows))

    def rows(self) -> Iterator[Row]:
        """The file's rows, in its order."""
        after = -1
        while page := self._select("position > ? ORDER BY position LIMIT ?", after, _PAGE):
            after = page[-1].position or 0
            yield from page

    def retired(self) -> list[Row]:
        """The runs that no row has any more. What they spent still counts."""
        return self._select("position IS NULL ORDER BY id")

    def counts(self) -> Counter[str]:
        with self._db.read() as db:
            query = "SELECT status, count(*) FROM rows WHERE position IS NOT NULL GROUP BY status"
            return Counter(dict(db.execute(query)))

    def erase(self, runs: Collection[str]) -> None:
        among = "json_extract(body, '$.run') IN (SELECT value FROM json_each(?))"
        if rows := self._select(among, json.dumps(list(runs))):
            for row in rows:
                row.erase()
            self.save(*rows)
            self._db.scrub()

    def close(self) -> None:
        self._db.close()

    def _select(self, condition: str, *values: int | str) -> list[Row]:
        with self._db.read() as db:
            found = db.execute(f"SELECT body FROM rows WHERE {condition}", values).fetchall()
        return [Row(**json.loads(body)) for (body,) in found]


def _stored(row: Row) -> tuple[int, int | None, str, str]:
    return row.id, row.position, row.shown_status, json.dumps({n: getattr(row, n) for n in Row.__slots__})


def erase_rows(paths: Paths, runs: Collection[str]) -> None:
    """Erase the cells and answers that any batch holds for these runs."""
    if runs := [run for run in runs if run.startswith(RUN_PREFIX)]:
        for path in paths.folder("batches").glob("*.db"):
            with closing(Ledger(path)) as ledger:
                ledger.erase(runs)


def batches(paths: Paths) -> list[About]:
    """The workspace's batches, the latest first."""
    found = []
    for path in sorted(paths.folder("batches").glob("*.db"), key=lambda path: -path.stat().st_mtime):
        with closing(Ledger(path)) as ledger:
            found.append(ledger.about())
    return [about for about in found if about and about.workspace == str(paths.root)]

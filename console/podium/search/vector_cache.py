"""Capability search's cache on disk: each entry's vectors, and which tools were used together."""

import itertools
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from podium.core.errors import PodiumError
from podium.storage.sqlite import Database

VERSION = 1
SCHEMA = (
    "CREATE TABLE features (key TEXT NOT NULL UNIQUE, data BLOB NOT NULL)",
    """CREATE TABLE together (
        space TEXT, one TEXT, other TEXT, times INTEGER NOT NULL, PRIMARY KEY (space, one, other)
    ) WITHOUT ROWID""",
)
KEPT = 20_000


class VectorCache:
    """Search works without it, so a failure is reported and not raised. A damaged file is deleted."""

    def __init__(self, path: Path, space: str, report: Callable[[str], None]) -> None:
        self.db = Database(path, SCHEMA, VERSION, wait=2)
        self._space, self._report = space, report

    def load(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, data FROM features WHERE key IN (SELECT value FROM json_each(?))"
        with self._optional(), self.db.read() as db:
            return dict(db.execute(query, (json.dumps(list(keys)),)))
        return {}

    def save(self, features: Mapping[str, bytes]) -> None:
        with self._optional(), self.db.write() as db:
            db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", features.items())
            db.execute("DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?", (KEPT,))

    def used_together(self, tools: Sequence[str]) -> None:
        with self._optional(), self.db.write() as db:
            db.executemany(
                "INSERT INTO together VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET times = times + 1",
                [(self._space, *pair) for pair in itertools.permutations(tools, 2)],
            )

    def companions(self, tool: str) -> dict[str, int]:
        """The tools most often used with this one, and how often."""
        query = "SELECT other, times FROM together WHERE space = ? AND one = ? ORDER BY times DESC LIMIT 4"
        with self._optional(), self.db.read() as db:
            return dict(db.execute(query, (self._space, tool)))
        return {}

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except PodiumError as error:
            if type(error.__cause__) is not sqlite3.DatabaseError:
                self._report(str(error))
                return
            self._report("The tool search index was damaged, and is being rebuilt.")
            self.db.close()
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{self.db.path}{suffix}").unlink()

"""One workspace's vectors from one embedder, as SQLite holds them.

Chroma indexes a copy. A process that cannot open Chroma scans these instead, and a damaged index is
refilled from them. The tables call each store a shelf. A named scope has a shelf for its own items alone,
which is always scanned.
"""

import heapq
import json
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from podium.memory.schema import USER
from podium.memory.store import Store
from podium.search.encoders import Matrix, pack, unpack

BLOCK = 2000


@dataclass(frozen=True)
class VectorStore:
    store: Store
    number: int
    name: str
    """Its Chroma collection's name. It is random, so that installations can share a server."""

    @classmethod
    def find(cls, store: Store, model: str) -> "VectorStore":
        query = "SELECT shelf, name FROM shelves WHERE space = ? AND model = ?"
        with store.db.read() as db:
            row = db.execute(query, (store.space, model)).fetchone()
        if not row:
            with store.db.write() as db:
                db.execute(
                    "INSERT OR IGNORE INTO shelves (name, space, model) VALUES (?, ?, ?)",
                    (f"podium-{secrets.token_hex(8)}", store.space, model),
                )
                row = db.execute(query, (store.space, model)).fetchone()
        return cls(store, *row)

    @staticmethod
    def drop_all(store: Store) -> set[str]:
        """Delete this workspace's vectors. Return the collection names that other workspaces still use."""
        with store.db.write() as db:
            for table in ("vectors", "removed", "shelves"):
                mine = "SELECT shelf FROM shelves WHERE space = ?"
                db.execute(f"DELETE FROM {table} WHERE shelf IN ({mine})", (store.space,))
            return {name for (name,) in db.execute("SELECT name FROM shelves")}

    def unembedded(self, after: int = 0) -> tuple[list[int], int]:
        """Items that lack a vector, the most wanted last; and the newest item that was considered."""
        with self.store.db.read() as db:
            rows = db.execute(
                """SELECT seq FROM items WHERE space IN (:space, :user)
                AND seq > max(:after, (SELECT embedded FROM shelves WHERE shelf = :shelf))
                AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.seq = items.seq AND shelf = :shelf)
                ORDER BY kind = 'fact', kind = 'task', seq""",
                {
                    "space": self.store.space,
                    "user": None if self.store.scope else USER,
                    "after": after,
                    "shelf": self.number,
                },
            ).fetchall()
            newest = db.execute("SELECT coalesce(max(seq), 0) FROM items").fetchone()[0]
        return [seq for (seq,) in rows], newest

    def put(self, seqs: Sequence[int], vectors: Matrix) -> None:
        with self.store.db.write() as db:
            # The item may have been forgotten, or this store dropped, while it was being embedded.
            db.executemany(
                "INSERT OR IGNORE INTO vectors (shelf, seq, data) "
                "SELECT shelf, seq, ? FROM items, shelves WHERE seq = ? AND shelf = ?",
                [(data, seq, self.number) for seq, data in zip(seqs, pack(vectors), strict=True)],
            )

    def mark_embedded(self, seq: int) -> None:
        self._write("UPDATE shelves SET embedded = max(embedded, ?2) WHERE shelf = ?1", seq)

    def cosines(self, vector: Matrix, seqs: Iterable[int]) -> dict[int, float]:
        query = "SELECT seq, data FROM json_each(?2) CROSS JOIN vectors ON seq = value AND shelf = ?1"
        if not (rows := self._read(query, json.dumps(list(seqs)))):
            return {}
        found, packed = zip(*rows, strict=True)
        return dict(zip(found, (unpack(packed) @ vector).tolist(), strict=True))

    def scan(self, vector: Matrix, limit: int, after: int = 0) -> list[int]:
        """The exact nearest among the vectors numbered above `after`."""
        best: list[tuple[float, int]] = []
        while block := self.block(after):
            after, seqs, vectors = block
            cosines = vectors @ vector
            best += [(float(cosines[at]), seqs[at]) for at in cosines.argsort()[-limit:]]
        return [seq for _, seq in heapq.nlargest(limit, best)]

    def block(self, after: int, size: int = BLOCK) -> tuple[int, list[int], Matrix] | None:
        """The next batch after `after`, as the last vector's number, the items' `seq`s and the vectors."""
        query = "SELECT n, seq, data FROM vectors WHERE shelf = ? AND n > ? ORDER BY n LIMIT ?"
        if not (rows := self._read(query, after, size)):
            return None
        numbers, seqs, packed = zip(*rows, strict=True)
        return numbers[-1], list(seqs), unpack(packed)

    def count(self, after: int, cap: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM vectors WHERE shelf = ? AND n > ? LIMIT ?)"
        return int(self._read(query, after, cap)[0][0])

    def stored(self, place: str) -> int:
        """The number of the last vector that reached the Chroma at `place`."""
        rows = self._read("SELECT stored FROM shelves WHERE shelf = ? AND place = ?", place)
        return int(rows[0][0]) if rows else 0

    def mark_stored(self, place: str, n: int) -> None:
        self._write("UPDATE shelves SET stored = ?2, place = ?3 WHERE shelf = ?1", n, place)

    def removed(self) -> list[int]:
        return [seq for (seq,) in self._read("SELECT seq FROM removed WHERE shelf = ? LIMIT ?", BLOCK)]

    def mark_removed(self, seqs: Sequence[int]) -> None:
        query = "DELETE FROM removed WHERE shelf = ? AND seq IN (SELECT value FROM json_each(?))"
        self._write(query, json.dumps(seqs))

    def expected(self, stored: int) -> int:
        """How many vectors Chroma should hold."""
        count = "(SELECT count(*) FROM {} WHERE shelf = ?1 AND n <= ?2)".format
        return int(self._read(f"SELECT {count('vectors')} + {count('removed')}", stored)[0][0])

    def _read(self, query: str, *values: object) -> list[Any]:
        """Here and in `_write`, the query's first parameter is this store's number."""
        with self.store.db.read() as db:
            return db.execute(query, (self.number, *values)).fetchall()

    def _write(self, query: str, *values: object) -> None:
        with self.store.db.write() as db:
            db.execute(query, (self.number, *values))

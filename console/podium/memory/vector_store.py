"""One workspace's vectors from one embedder, as SQLite holds them.

They wait here for Chroma, and stay afterwards: a process that cannot open Chroma scans them instead,
and a damaged index is filled again without embedding anything.
"""

import heapq
import json
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from podium.memory.schema import USER
from podium.memory.store import Store
from podium.search.encoders import Matrix, pack, unpack

BLOCK = 2000


@dataclass(frozen=True)
class VectorStore:
    store: Store
    number: int
    name: str
    """Of its Chroma collection. Random, so that homes which share a server never meet."""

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
        """Drop this workspace's shelves. Returns the names that other workspaces still use."""
        with store.db.write() as db:
            for table in ("vectors", "removed", "shelves"):
                mine = "SELECT shelf FROM shelves WHERE space = ?"
                db.execute(f"DELETE FROM {table} WHERE shelf IN ({mine})", (store.space,))
            return {name for (name,) in db.execute("SELECT name FROM shelves")}

    def unembedded(self, after: int = 0) -> tuple[list[int], int]:
        """Items that lack a vector, the most wanted last; and the newest item that was considered."""
        with self.store.db.read() as db:
            rows = db.execute(
                f"""SELECT seq FROM items WHERE space IN (:space, '{USER}')
                AND seq > max(:after, (SELECT embedded FROM shelves WHERE shelf = :shelf))
                AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.seq = items.seq AND shelf = :shelf)
                ORDER BY kind = 'fact', kind = 'task', seq""",
                {"space": self.store.space, "after": after, "shelf": self.number},
            ).fetchall()
            newest = db.execute("SELECT coalesce(max(seq), 0) FROM items").fetchone()[0]
        return [seq for (seq,) in rows], newest

    def put(self, seqs: Sequence[int], vectors: Matrix) -> None:
        with self.store.db.write() as db:
            # The item may have been forgotten, or the shelf dropped, while it was being embedded.
            db.executemany(
                "INSERT OR IGNORE INTO vectors (shelf, seq, data) "
                "SELECT shelf, seq, ? FROM items, shelves WHERE seq = ? AND shelf = ?",
                [(data, seq, self.number) for seq, data in zip(seqs, pack(vectors), strict=True)],
            )

    def mark_embedded(self, seq: int) -> None:
        with self.store.db.write() as db:
            db.execute("UPDATE shelves SET embedded = max(embedded, ?) WHERE shelf = ?", (seq, self.number))

    def cosines(self, vector: Matrix, seqs: Iterable[int]) -> dict[int, float]:
        with self.store.db.read() as db:
            rows = db.execute(
                "SELECT seq, data FROM json_each(?) CROSS JOIN vectors ON seq = value AND shelf = ?",
                (json.dumps(list(seqs)), self.number),
            ).fetchall()
        if not rows:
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
        """The next vectors: the last one's number, their items, and themselves."""
        with self.store.db.read() as db:
            rows = db.execute(
                "SELECT n, seq, data FROM vectors WHERE shelf = ? AND n > ? ORDER BY n LIMIT ?",
                (self.number, after, size),
            ).fetchall()
        if not rows:
            return None
        numbers, seqs, packed = zip(*rows, strict=True)
        return numbers[-1], list(seqs), unpack(packed)

    def count(self, after: int, cap: int) -> int:
        with self.store.db.read() as db:
            query = "SELECT count(*) FROM (SELECT 1 FROM vectors WHERE shelf = ? AND n > ? LIMIT ?)"
            return int(db.execute(query, (self.number, after, cap)).fetchone()[0])

    def stored(self, place: str) -> int:
        """The number of the last vector that reached the Chroma at `place`."""
        with self.store.db.read() as db:
            query = "SELECT stored FROM shelves WHERE shelf = ? AND place = ?"
            row = db.execute(query, (self.number, place)).fetchone()
        return int(row[0]) if row else 0

    def mark_stored(self, place: str, n: int) -> None:
        with self.store.db.write() as db:
            db.execute("UPDATE shelves SET stored = ?, place = ? WHERE shelf = ?", (n, place, self.number))

    def removed(self) -> list[int]:
        with self.store.db.read() as db:
            query = "SELECT seq FROM removed WHERE shelf = ? LIMIT ?"
            return [seq for (seq,) in db.execute(query, (self.number, BLOCK))]

    def mark_removed(self, seqs: Sequence[int]) -> None:
        with self.store.db.write() as db:
            query = "DELETE FROM removed WHERE shelf = ? AND seq IN (SELECT value FROM json_each(?))"
            db.execute(query, (self.number, json.dumps(seqs)))

    def expected(self, stored: int) -> int:
        """How many vectors a sound index holds."""
        with self.store.db.read() as db:
            return sum(
                db.execute(
                    f"SELECT count(*) FROM {table} WHERE shelf = ? AND n <= ?", (self.number, stored)
                ).fetchone()[0]
                for table in ("vectors", "removed")
            )

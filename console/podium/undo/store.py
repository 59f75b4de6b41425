"""One workspace's snapshots: compressed contents and folder listings by hash, in one SQLite file.

A transaction holds the write lock throughout. That puts snapshots in one order across processes, and keeps
a clean-up from removing contents that a snapshot in progress counts on.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from podium.core.errors import PodiumError, UsageError
from podium.storage.sqlite import check_version, connect
from podium.undo import chunks

LOCK_SECONDS = 60
FILE, LINK, FOLDER, SKIPPED, SKIPPED_FOLDER, ABSENT = (
    "file",
    "link",
    "folder",
    "skip",
    "skip-folder",
    "absent",
)

_FIRST = (
    "CREATE TABLE objects (hash TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE snapshots (seq INTEGER PRIMARY KEY AUTOINCREMENT, tree TEXT NOT NULL,"
    " partial INTEGER NOT NULL, started INTEGER NOT NULL)",
    "CREATE TABLE owners (run TEXT, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID",
    "CREATE TABLE refusal (until INTEGER NOT NULL, reason TEXT NOT NULL)",
)
_SECOND = (
    # A large object's hash, and the hashes of its parts in order, with spaces between.
    "CREATE TABLE parts (hash TEXT PRIMARY KEY, parts TEXT NOT NULL)",
    # The snapshots around each call. `last` is null until the call ends.
    "CREATE TABLE calls (first INTEGER PRIMARY KEY, last INTEGER)",
    "CREATE INDEX calls_by_last ON calls (last)",
)
_MIGRATIONS = (_FIRST, _SECOND)
VERSION = len(_MIGRATIONS)


class Entry(NamedTuple):
    """What one path was at one moment."""

    kind: str
    ref: str = ""
    """The hash of a file's content or a folder's tree; a link's target; or why the path was skipped."""
    mode: int = 0
    stamp: str = ""
    """Size, times and inode. A file whose stamp is unchanged is not read again."""


NOTHING = Entry(ABSENT)


class Tree(NamedTuple):
    entries: dict[str, Entry]
    """By name; in a partial snapshot, by path."""
    ignores: str = ""
    """A hash of the ignore files that applied here."""


class Snapshot(NamedTuple):
    seq: int
    tree: str
    partial: bool
    started: int

    @property
    def id(self) -> str:
        return f"{self.seq}-{self.tree[:16]}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def transaction(file: Path) -> Iterator["Store"]:
    try:
        with closing(connect(file, LOCK_SECONDS)) as db:
            if not file.stat().st_size:
                db.execute("PRAGMA auto_vacuum = FULL")
            db.execute("BEGIN IMMEDIATE")
            for step in _MIGRATIONS[check_version(db, file, VERSION) :]:
                for statement in (*step, f"PRAGMA user_version = {VERSION}"):
                    db.execute(statement)
            yield Store(db)
            db.execute("COMMIT")
    except (sqlite3.OperationalError, OSError) as error:
        raise PodiumError(
            f"Cannot use the snapshots in {file}: {error}. Check the disk's space and permissions, and retry."
        ) from error
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise PodiumError(
            f"The snapshots in {file} are damaged ({error}). Delete that file; earlier runs cannot be undone."
        ) from error


def vacuum(file: Path) -> None:
    try:
        with closing(connect(file, LOCK_SECONDS)) as db:
            db.execute("VACUUM")
    except (sqlite3.Error, OSError) as error:
        raise PodiumError(f"Cannot clear deleted text from {file}: {error}. Free some disk space.") from error


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._trees: dict[str, Tree] = {}

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A savepoint: if the block fails, roll back its writes and keep the transaction open."""
        self._db.execute("SAVEPOINT attempt")
        try:
            yield
        except PodiumError:
            self._db.execute("ROLLBACK TO attempt")
            raise

    def put(self, data: bytes) -> str:
        key = digest(data)
        known = "SELECT 1 FROM objects WHERE hash = :key UNION ALL SELECT 1 FROM parts WHERE hash = :key"
        if self._db.execute(known, {"key": key}).fetchone():
            return key
        if len(data) > chunks.LARGE:
            parts = " ".join(map(self.put, chunks.split(data)))
            self._db.execute("INSERT INTO parts VALUES (?, ?)", (key, parts))
        else:
            self._db.execute("INSERT INTO objects VALUES (?, ?)", (key, zlib.compress(data, 1)))
        return key

    def get(self, key: str) -> bytes:
        row = self._db.execute("SELECT data FROM objects WHERE hash = ?", (key,)).fetchone()
        data = zlib.decompress(row[0]) if row else b"".join(map(self.get, self._parts(key)))
        if digest(data) != key:
            raise sqlite3.DatabaseError(f"object {key[:12]} is missing or altered")
        return data

    def _parts(self, key: str) -> list[str]:
        row = self._db.execute("SELECT parts FROM parts WHERE hash = ?", (key,)).fetchone()
        return row[0].split() if row else []

    def put_tree(self, tree: Tree) -> str:
        return self.put(json.dumps(tree, sort_keys=True, separators=(",", ":")).encode())

    def tree(self, key: str) -> Tree:
        if key not in self._trees:
            self._trees[key] = self._load_tree(key)
        return self._trees[key]

    def _load_tree(self, key: str) -> Tree:
        entries, ignores = json.loads(self.get(key))
        return Tree({name: Entry._make(fields) for name, fields in entries.items()}, ignores)

    def add(self, run: str, tree: str, partial: bool, started: int) -> Snapshot:
        (seq,) = self._db.execute(
            "INSERT INTO snapshots VALUES (NULL, ?, ?, ?) RETURNING seq", (tree, partial, started)
        ).fetchall()[0]
        self._db.execute("INSERT INTO owners VALUES (?, ?)", (run, seq))
        return Snapshot(seq, tree, partial, started)

    def find(self, name: str) -> Snapshot | None:
        row = self._db.execute("SELECT * FROM snapshots WHERE seq = ?", (name.partition("-")[0],)).fetchone()
        return Snapshot(*row) if row and Snapshot(*row).id == name else None

    def snapshot(self, name: str) -> Snapshot:
        if (found := self.find(name)) is None:
            raise UsageError(
                f"This workspace has no snapshot {name}. Undo a run on the machine and in the folder "
                "where it ran; if its snapshots were pruned, it cannot be undone or shown as a diff."
            )
        return found

    def begin_call(self, first: int) -> None:
        self._db.execute("INSERT INTO calls VALUES (?, NULL)", (first,))

    def end_call(self, first: int, last: int) -> None:
        self._db.execute("UPDATE calls SET last = ? WHERE first = ?", (last, first))

    def calls(self, start: int, end: int, running: Collection[int] = ()) -> list[tuple[Snapshot, Snapshot]]:
        """The snapshots around the calls that ran between two others. An unfinished call ends at `end`.

        One that began before `start` and has not finished may have crashed, so it counts only if `running`.
        """
        rows = self._db.execute(
            "SELECT first, last FROM calls WHERE last > :start AND +first < :end UNION ALL "
            "SELECT first, :end FROM calls WHERE last IS NULL AND first > :start AND first < :end",
            {"start": start, "end": end},
        ).fetchall()
        rows += [(first, end) for first in running if first < start]
        query = "SELECT * FROM snapshots WHERE seq = ?"
        found = ([self._db.execute(query, (seq,)).fetchone() for seq in row] for row in rows)
        return [(Snapshot(*first), Snapshot(*last)) for first, last in found if first and last]

    def latest(self) -> Snapshot | None:
        row = self._db.execute(
            "SELECT * FROM snapshots WHERE NOT partial ORDER BY seq DESC LIMIT 1"
        ).fetchone()
        return Snapshot(*row) if row else None

    def refusal(self, now: int) -> str:
        row = self._db.execute("SELECT reason FROM refusal WHERE until > ?", (now,)).fetchone()
        return row[0] if row else ""

    def refuse(self, reason: str, until: int) -> None:
        self._db.execute("DELETE FROM refusal")
        self._db.execute("INSERT INTO refusal VALUES (?, ?)", (until, reason))

    def has_run(self, run: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM owners WHERE run = ?", (run,)).fetchone())

    def share(self, run: str, other_run: str) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO owners SELECT ?, seq FROM owners WHERE run = ?", (other_run, run)
        )

    def drop(self, runs: Collection[str]) -> None:
        self._db.executemany("DELETE FROM owners WHERE run = ?", [(run,) for run in runs])
        self._db.execute("DELETE FROM snapshots WHERE seq NOT IN (SELECT seq FROM owners)")
        self._db.execute("DELETE FROM calls WHERE first NOT IN (SELECT seq FROM owners)")
        pending = {tree for (tree,) in self._db.execute("SELECT tree FROM snapshots")}
        trees: set[str] = set()
        files: set[str] = set()
        while pending:
            trees.add(key := pending.pop())
            for entry in self._load_tree(key).entries.values():
                if entry.kind == FILE:
                    files.add(entry.ref)
                elif entry.kind == FOLDER and entry.ref and entry.ref not in trees:
                    pending.add(entry.ref)
        used = trees | files
        large = {key for (key,) in self._db.execute("SELECT hash FROM parts")}
        self._db.executemany("DELETE FROM parts WHERE hash = ?", [(key,) for key in large - used])
        used.update(*map(self._parts, large & used))
        stored = {key for (key,) in self._db.execute("SELECT hash FROM objects")}
        self._db.executemany("DELETE FROM objects WHERE hash = ?", [(key,) for key in stored - used])

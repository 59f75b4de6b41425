"""One workspace's snapshots: compressed contents and folder listings by hash, in one SQLite file.

A transaction holds the write lock throughout. That puts snapshots in one order across processes, and keeps
a clean-up from removing contents that a snapshot in progress counts on.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from podium.core.errors import PodiumError, UsageError
from podium.storage.sqlite import check_version, connect

VERSION = 1
LOCK_SECONDS = 60
FILE, LINK, FOLDER, SKIPPED, SKIPPED_FOLDER, ABSENT = (
    "file",
    "link",
    "folder",
    "skip",
    "skip-folder",
    "absent",
)

_SCHEMA = (
    "CREATE TABLE objects (hash TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE snapshots (seq INTEGER PRIMARY KEY AUTOINCREMENT, tree TEXT NOT NULL,"
    " partial INTEGER NOT NULL, started INTEGER NOT NULL)",
    "CREATE TABLE owners (run TEXT, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID",
    "CREATE TABLE refusal (until INTEGER NOT NULL, reason TEXT NOT NULL)",
    f"PRAGMA user_version = {VERSION}",
)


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
            for statement in () if check_version(db, file, VERSION) else _SCHEMA:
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
        if not self._db.execute("SELECT 1 FROM objects WHERE hash = ?", (key,)).fetchone():
            self._db.execute("INSERT INTO objects VALUES (?, ?)", (key, zlib.compress(data, 1)))
        return key

    def get(self, key: str) -> bytes:
        row = self._db.execute("SELECT data FROM objects WHERE hash = ?", (key,)).fetchone()
        if row is None or digest(data := zlib.decompress(row[0])) != key:
            raise sqlite3.DatabaseError(f"object {key[:12]} is missing or altered")
        return data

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

    def snapshot(self, name: str) -> Snapshot:
        row = self._db.execute("SELECT * FROM snapshots WHERE seq = ?", (name.partition("-")[0],)).fetchone()
        if row is None or Snapshot(*row).id != name:
            raise UsageError(
                f"This workspace has no snapshot {name}. Undo a run on the machine and in the folder "
                "where it ran; if its snapshots were deleted, it cannot be undone."
            )
        return Snapshot(*row)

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

    def drop(self, run: str) -> None:
        self._db.execute("DELETE FROM owners WHERE run = ?", (run,))
        self._db.execute("DELETE FROM snapshots WHERE seq NOT IN (SELECT seq FROM owners)")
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
        stored = {key for (key,) in self._db.execute("SELECT hash FROM objects")}
        self._db.executemany("DELETE FROM objects WHERE hash = ?", [(key,) for key in stored - trees - files])

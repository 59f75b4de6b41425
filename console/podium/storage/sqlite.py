"""Opens and upgrades Podium's SQLite files: the journal, memory, caches and undo snapshots."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from podium.core.errors import PodiumError, UsageError
from podium.storage.paths import private_folder

WAIT = 30.0


def connect(path: Path, wait: float = WAIT) -> sqlite3.Connection:
    """Open an owner-only database, in autocommit mode, that overwrites what it deletes."""
    # Closing any descriptor of an existing database would drop this process's SQLite locks on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA secure_delete = ON")
    return db


def check_version(db: sqlite3.Connection, path: Path, newest: int) -> int:
    """Return the file's format version, which is 0 for a new file. Refuses one above `newest`."""
    if (version := int(db.execute("PRAGMA user_version").fetchone()[0])) > newest:
        raise UsageError(f"{path} was written by a newer Podium. Upgrade Podium to use it.")
    return version


def migrate(db: sqlite3.Connection, steps: Sequence[Sequence[str]], wait: float = WAIT) -> None:
    """Switch to write-ahead logging, and run the steps from the file's version on in one transaction."""
    deadline = time.monotonic() + wait
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not apply its busy timeout to this switch.
            if not _busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with db:
        db.execute("BEGIN IMMEDIATE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        for statement in chain.from_iterable(steps[version:]):
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {max(version, len(steps))}")


class Database:
    """A file that threads share. Reads use a second connection, so a blocked write never delays them.

    `schema` makes version 1, and each of `upgrades` the next version.
    """

    def __init__(
        self,
        path: Path,
        schema: Sequence[str],
        version: int,
        *,
        upgrades: Sequence[Sequence[str]] = (),
        wait: float = WAIT,
    ) -> None:
        self.path = path
        self._steps = [schema, *upgrades, *[()] * (version - 1 - len(upgrades))]
        self._version, self._wait = version, wait
        self._locks = {"read": threading.Lock(), "write": threading.Lock()}
        self._connections: dict[str, sqlite3.Connection] = {}

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with self._connection("read") as db, db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        with self._connection("write") as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def scrub(self) -> None:
        """Leave no trace of deleted rows. `secure_delete` misses copies left by rebalanced pages."""
        with self._connection("write") as db:
            db.execute("VACUUM")
            deadline = time.monotonic() + self._wait
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise PodiumError(
                        f"The text is gone from memory, but a copy stays in {self.path}-wal until the "
                        "program that is reading it exits."
                    )
                time.sleep(0.02)

    def close(self) -> None:
        for role, lock in self._locks.items():
            if lock.acquire(timeout=2):
                if db := self._connections.pop(role, None):
                    db.close()
                lock.release()

    @contextmanager
    def _connection(self, role: str) -> Iterator[sqlite3.Connection]:
        with self._locks[role]:
            try:
                if role not in self._connections:
                    self._connections[role] = self._open()
                yield self._connections[role]
            except (sqlite3.Error, OSError) as error:
                if _busy(error):
                    fix = "Another program is writing to it; try again."
                elif type(error) is sqlite3.DatabaseError:
                    fix = "Restore the file from a backup, or move it away to start afresh."
                else:
                    fix = "Check that its folder is writable and the disk has room."
                raise PodiumError(f"Cannot use {self.path}: {error}. {fix}") from error

    def _open(self) -> sqlite3.Connection:
        private_folder(private_folder(self.path.parent.parent) / self.path.parent.name)
        db = connect(self.path, self._wait)
        try:
            if check_version(db, self.path, self._version) < self._version:
                migrate(db, self._steps, self._wait)
        except BaseException:
            db.close()
            raise
        return db


def _busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

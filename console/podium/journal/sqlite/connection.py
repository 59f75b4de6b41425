"""The connection to the SQLite journal: upgrades, transactions and error messages."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiosqlite

from podium.core.errors import PodiumError, UsageError
from podium.journal.base import Damaged, WriteFailed, mentions
from podium.journal.sqlite.schema import APPLICATION_ID, MIGRATIONS, VERSION
from podium.storage.sqlite import connect, migrate

_CHECKED_BYTES = 4 << 20
"""A journal up to this size is checked whole before the first write. In a larger one, reads find damage."""


class Database:
    _opened: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = aiosqlite.Connection(lambda: self._opened, iter_chunk_size=64)
        self._lock = asyncio.Lock()
        self._durable: bool | None = None
        self._refused = False

    @classmethod
    async def open(cls, path: Path) -> "Database":
        database = cls(path)
        # If opening failed in aiosqlite's own thread, that thread could outlive the event loop and raise.
        database._opened = await asyncio.to_thread(database._connect)
        await database._connection
        return database

    def _connect(self) -> sqlite3.Connection:
        """Open the file and upgrade it."""
        try:
            db = connect(self.path)
        except (OSError, sqlite3.Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UsageError(
                f"Cannot open the journal {self.path}: {reason}. Check PODIUM_HOME and its disk."
            ) from error
        try:
            self._upgrade(db)
        except Exception as error:
            failure = self._explain(error) if isinstance(error, sqlite3.Error) else error
            with self._reader():
                db.close()
            raise failure from None
        db.create_function("mentions", 2, mentions, deterministic=True)
        return db

    def _upgrade(self, db: sqlite3.Connection) -> None:
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if version > VERSION:
            self._refused = True
            raise Damaged(
                f"The journal {self.path} is from a newer Podium (format {version}; "
                f"this one reads {VERSION}). It was left untouched. Upgrade Podium."
            )
        if tables and application != APPLICATION_ID:
            raise self.damaged("it is some other program's database")
        if version < VERSION:
            # An upgrade writes, which could make a damaged file harder to recover.
            if tables and db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise self.damaged("its pages fail SQLite's check")
            db.execute("PRAGMA synchronous = NORMAL")
            migrate(db, MIGRATIONS)

    async def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        async with self._lock:
            try:
                return list(await self._connection.execute_fetchall(sql, parameters))
            except sqlite3.Error as error:
                raise self._explain(error) from error

    @asynccontextmanager
    async def writing(self, *, durable: bool = False) -> AsyncIterator[aiosqlite.Connection]:
        """A write transaction. Every commit survives a crash; a durable one also survives power loss."""
        connection = self._connection
        async with self._lock:
            try:
                if self._durable is None:
                    await self._check()
                if durable != self._durable:
                    await connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                try:
                    await connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    await connection.commit()
                except BaseException:
                    await connection.rollback()
                    raise
            except sqlite3.Error as error:
                raise self._explain(error) from error

    async def _check(self) -> None:
        if self.path.stat().st_size <= _CHECKED_BYTES:
            ((verdict,),) = await self._connection.execute_fetchall("PRAGMA quick_check(1)")
            if verdict != "ok":
                raise self.damaged(" ".join(verdict.split()))

    async def scrub(self) -> None:
        """Erase deleted text from free pages and the write-ahead log."""
        await self.rows("VACUUM")
        await self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def damaged(self, reason: str) -> Damaged:
        self._refused = True
        return Damaged(
            f"The journal {self.path} is damaged: {reason}. It was left untouched. "
            "Restore it from a backup, or move it aside to start a new one."
        )

    def _explain(self, error: sqlite3.Error) -> PodiumError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return self.damaged(str(error))
        fix = (
            "Close the program that holds it"
            if code == sqlite3.SQLITE_BUSY
            else "Free disk space or fix its permissions"
        )
        return WriteFailed(
            f"Cannot write the journal {self.path}: {error}. Work stopped before its next effect. "
            f"{fix}, then resume."
        )

    async def close(self) -> None:
        async with self._lock:
            reader = await asyncio.to_thread(self._reader) if self._refused else ExitStack()
            with reader, suppress(sqlite3.Error):
                await self._connection.close()

    def _reader(self) -> ExitStack:
        """Hold a refused file open read-only, so that closing it does not checkpoint its log into it."""
        stack = ExitStack()
        if self._refused:
            with suppress(sqlite3.Error):
                reader = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
                stack.callback(reader.close)
                reader.execute("PRAGMA user_version")
        return stack

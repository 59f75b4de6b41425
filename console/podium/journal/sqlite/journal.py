"""The embedded journal: one SQLite file for every workspace."""

import asyncio
import json
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import astuple, fields, replace
from typing import Any

import aiosqlite

from podium.core.errors import UsageError
from podium.journal.base import Batch, Fenced, Row, RunInfo, pick
from podium.journal.outbox import Outbox
from podium.journal.seek_index import SeekIndex, markers
from podium.journal.sqlite.connection import Database
from podium.journal.sqlite.locks import RunLock
from podium.storage.paths import Paths

_COLUMNS = [field.name for field in fields(RunInfo)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM runs"
_POLL_SECONDS = 0.15


class SqliteJournal:
    def __init__(self, database: Database, paths: Paths) -> None:
        self._database = database
        self._locks = paths.folder("locks")
        self.index = SeekIndex(lambda sql, *values: database.rows(sql.replace("$", "?"), values), self._keep)
        self.outbox = Outbox(self.index.rows, "workspace")
        self._held: dict[str, RunLock] = {}

    @classmethod
    async def open(cls, paths: Paths) -> "SqliteJournal":
        return cls(await Database.open(paths.folder() / "journal.db"), paths)

    def lock(self, run: str) -> RunLock:
        return RunLock(self._locks, run)

    async def acquire(self, run: str) -> bool:
        if taken := (lock := self.lock(run)).acquire():
            self._held[run] = lock
        return taken

    async def release(self, run: str) -> None:
        if lock := self._held.pop(run, None):
            lock.release()

    async def holder(self, run: str) -> str | None:
        return self.lock(run).holder()

    async def next_epoch(self, run: str) -> int:
        """Start a new epoch, so that earlier owners can no longer append. Hold the run's lock."""
        async with self._database.writing() as connection:
            sql = "UPDATE runs SET epoch = epoch + 1 WHERE id = ? RETURNING epoch"
            epochs = [row[0] for row in await connection.execute_fetchall(sql, (run,))]
        pick(run, [run] if epochs else [])
        return int(epochs[0])

    async def create(self, batch: Batch) -> None:
        async with self._database.writing(durable=batch.durable) as connection:
            marks = ", ".join("?" * (len(_COLUMNS) + 1))
            sql = f"INSERT OR IGNORE INTO runs ({', '.join(_COLUMNS)}, tally) VALUES ({marks})"
            if not (await connection.execute(sql, (*astuple(batch.info), batch.tally))).rowcount:
                raise UsageError(
                    f"Run {batch.info.id} is already in the journal. See: podium show {batch.info.id}"
                )
            await _insert(connection, batch)

    async def append(
        self, run: str, epoch: int | None, after: int, build: Callable[[list[Row]], Batch]
    ) -> None:
        batch = build([])
        if not batch.rows and not batch.blobs:
            return
        info = batch.info
        async with self._database.writing(durable=batch.durable) as connection:
            cursor = await connection.execute(
                "UPDATE runs SET (title, status, model, updated, events, model_calls, tokens, cost, tally) "
                "= (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ? AND epoch = ? AND events = ?",
                (
                    *(info.title, info.status, info.model, info.updated, info.events),
                    *(info.model_calls, info.tokens, info.cost, batch.tally, run, epoch, after),
                ),
            )
            if not cursor.rowcount:
                raise Fenced(f"Another process has taken over run {run}, so this one stopped.")
            await _insert(connection, batch)

    async def read(self, run: str, after: int = 0, upto: int | None = None) -> list[Row]:
        ends = await self._database.rows("SELECT events FROM runs WHERE id = ?", (run,))
        pick(run, [run] if ends else [])
        end = ends[0][0] if upto is None else min(upto, ends[0][0])
        if end <= after:
            return []
        sql = (
            "SELECT seq, CAST(body AS BLOB), crc FROM events "
            "WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq"
        )
        rows: list[Row] = []
        for seq, body, crc in await self._database.rows(sql, (run, after, end)):
            if seq != after + len(rows) + 1 or zlib.crc32(body) != crc:
                break
            rows.append((seq, body.decode()))
        if after + len(rows) < end:
            raise self._database.damaged(f"event {after + len(rows) + 1} of run {run} is missing or altered")
        return rows

    async def follow(self, run: str, after: int) -> list[Row]:
        await asyncio.sleep(_POLL_SECONDS)
        return await self.read(run, after)

    async def info(self, run: str) -> RunInfo:
        rows = await self._database.rows(f"{_SELECT} WHERE id = ?", (run,))
        pick(run, [row[0] for row in rows])
        return self._info(rows[0])

    async def driven(self, run: str) -> bool:
        return self.lock(run).holder() is not None

    def _info(self, row: Any) -> RunInfo:
        info = replace(RunInfo(*row), imported=bool(row[-1]))
        abandoned = info.status == "running" and not self.lock(info.id).holder()
        return replace(info, status="interrupted") if abandoned else info

    async def find(self, workspace: str, reference: str) -> str:
        if reference == "last":
            return pick(reference, [info.id for info in await self.runs(workspace, limit=1)])
        sql = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 6"
        known = reference and reference.isprintable()
        return pick(
            reference, [row[0] for row in await self._database.rows(sql, (reference,))] if known else []
        )

    async def runs(
        self,
        workspace: str | None,
        *,
        search: str = "",
        status: str | None = None,
        caller: str | None = None,
        since: float = 0.0,
        limit: int | None = None,
    ) -> list[RunInfo]:
        # Without the hint, SQLite walks all the workspace's runs to spare itself a sort.
        table = f"{_SELECT} INDEXED BY runs_by_status" if status else _SELECT
        sql, values = f"{table} WHERE updated >= ?", list[Any]([since])
        if workspace is not None:
            sql += " AND workspace = ?"
            values.append(workspace)
        if status:
            sql += " AND status IN (?, ?)"
            values += [status, "running" if status == "interrupted" else status]
        if caller:
            sql += " AND caller = ?"
            values.append(caller)
        for word in search.casefold().split():
            # LIKE narrows quickly but folds ASCII only; `mentions` decides.
            sql += (
                " AND EXISTS (SELECT 1 FROM events WHERE run = runs.id AND body LIKE ? AND mentions(body, ?))"
            )
            values += [f"%{json.dumps(word)[1:-1]}%" if word.isascii() else "%", word]
        # Whether a run is running or interrupted is known only from its lock, so the limit comes after.
        most = -1 if status in ("running", "interrupted") else limit or -1
        rows = await self._database.rows(f"{sql} ORDER BY started DESC LIMIT ?", (*values, most))
        found = [info for row in rows if (info := self._info(row)).status == (status or info.status)]
        return found[: limit or None]

    async def tallies(self, workspace: str | None, since: float) -> list[tuple[str, str]]:
        sql = "SELECT id, tally FROM runs WHERE updated >= ? AND coalesce(workspace = ?, 1) AND NOT imported"
        return await self._database.rows(sql, (since, workspace))

    async def _keep(self, run: str, snapshots: Mapping[int, bytes]) -> None:
        async with self._database.writing() as connection:
            if await connection.execute_fetchall("SELECT 1 FROM runs WHERE id = ?", (run,)):
                sql = "DELETE FROM waypoints WHERE run = ? AND seq BETWEEN ? AND ?"
                await connection.execute(sql, (run, min(snapshots), max(snapshots)))
                await _add(connection, "waypoints", run, snapshots.items())

    async def blob(self, run: str, key: str) -> bytes | None:
        rows = await self._database.rows("SELECT data FROM blobs WHERE run = ? AND key = ?", (run, key))
        return rows[0][0] if rows else None

    async def blobs(self, run: str) -> dict[str, bytes]:
        return dict(await self._database.rows("SELECT key, data FROM blobs WHERE run = ?", (run,)))

    async def erase_blobs(self, keys: Collection[str]) -> None:
        async with self._database.writing(durable=True) as connection:
            await connection.executemany("DELETE FROM blobs WHERE key = ?", [(key,) for key in keys])
        await self._database.scrub()

    async def delete(self, *runs: str) -> None:
        async with self._database.writing(durable=True) as connection:
            for table in ("events", "blobs", "commands", "waypoints", "landmarks", "outbox"):
                await connection.executemany(f"DELETE FROM {table} WHERE run = ?", zip(runs, strict=True))
            await connection.executemany("DELETE FROM runs WHERE id = ?", zip(runs, strict=True))
        await self._database.scrub()

    async def submit(self, run: str, command: str, body: str, blobs: Mapping[str, bytes] = {}) -> None:
        async with self._database.writing(durable=True) as connection:
            await _add(connection, "blobs", run, blobs.items())
            await connection.execute(
                "INSERT INTO commands (id, run, body) VALUES (?, ?, ?)", (command, run, body)
            )

    async def submitted(self, run: str) -> list[tuple[str, str]]:
        sql = "SELECT id, body FROM commands WHERE run = ? AND outcome IS NULL ORDER BY rowid"
        return await self._database.rows(sql, (run,))

    async def acknowledge(self, command: str, refusal: str) -> None:
        """An empty `refusal` means that the command was applied."""
        async with self._database.writing() as connection:
            await connection.execute(
                "UPDATE commands SET outcome = ?, body = '' WHERE id = ?", (refusal, command)
            )

    async def collect(self, command: str) -> str | None:
        """The command's outcome, or None if it has not been acknowledged yet."""
        rows = await self._database.rows("SELECT outcome FROM commands WHERE id = ?", (command,))
        if not rows or rows[0][0] is None:
            return None
        async with self._database.writing() as connection:
            await connection.execute("DELETE FROM commands WHERE id = ?", (command,))
        return str(rows[0][0])

    async def close(self) -> None:
        await self._database.close()


async def _insert(connection: aiosqlite.Connection, batch: Batch) -> None:
    run = batch.info.id
    await _add(connection, "blobs", run, batch.blobs.items())
    rows = [(run, seq, body, zlib.crc32(body.encode())) for seq, body in batch.rows]
    await connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
    await _add(connection, "landmarks", run, markers(batch.rows))
    await _add(connection, "waypoints", run, batch.snapshots.items())
    if batch.notifications:
        sql = "INSERT INTO outbox (run, seq, body, due) VALUES (?, ?, ?, ?)"
        await connection.executemany(sql, [(run, *each) for each in batch.notifications])


async def _add(connection: aiosqlite.Connection, table: str, run: str, pairs: Collection[Any]) -> None:
    if pairs:
        sql = f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)"
        await connection.executemany(sql, [(run, *pair) for pair in pairs])

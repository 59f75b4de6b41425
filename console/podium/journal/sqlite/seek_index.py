"""The seek index in SQLite."""

from collections.abc import Iterable, Mapping, Sequence

import aiosqlite

from podium.journal.base import Row
from podium.journal.seek_index import Kind, among
from podium.journal.sqlite.connection import Database


class SqliteIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def snapshot(self, run: str, upto: int) -> tuple[int, bytes] | None:
        sql = "SELECT seq, data FROM waypoints WHERE run = ? AND seq <= ? ORDER BY seq DESC LIMIT 1"
        return next(iter(await self._database.rows(sql, (run, upto))), None)

    async def keep(self, run: str, snapshots: Mapping[int, bytes]) -> None:
        async with self._database.writing() as connection:
            # The run may have been deleted while it was on show.
            if await connection.execute_fetchall("SELECT 1 FROM runs WHERE id = ?", (run,)):
                sql = "DELETE FROM waypoints WHERE run = ? AND seq BETWEEN ? AND ?"
                await connection.execute(sql, (run, min(snapshots), max(snapshots)))
                await insert(connection, run, (), snapshots)

    async def nearest(self, run: str, kind: Kind, seq: int, direction: int) -> int | None:
        pick, side = ("min", ">") if direction > 0 else ("max", "<")
        sql = f"SELECT {pick}(seq) FROM landmarks WHERE run = ? AND kind = ? AND seq {side} ?"
        found: int | None = (await self._database.rows(sql, (run, kind, seq)))[0][0]
        return found

    async def occupied(self, run: str, kind: Kind, bounds: Sequence[int]) -> set[int]:
        sql = (
            "SELECT (SELECT min(seq) FROM landmarks WHERE run = ? AND kind = ? AND seq > value) "
            "FROM json_each(?) ORDER BY key"
        )
        firsts = await self._database.rows(sql, (run, kind, str(list(bounds[:-1]))))
        return {at for at, (first,) in enumerate(firsts) if first and first <= bounds[at + 1]}


async def insert(
    connection: aiosqlite.Connection, run: str, rows: Iterable[Row], snapshots: Mapping[int, bytes]
) -> None:
    if found := among(rows):
        await connection.executemany(
            "INSERT INTO landmarks VALUES (?, ?, ?)", [(run, *each) for each in found]
        )
    if snapshots:
        kept = [(run, *each) for each in snapshots.items()]
        await connection.executemany("INSERT OR REPLACE INTO waypoints VALUES (?, ?, ?)", kept)

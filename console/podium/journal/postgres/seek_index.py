"""Snapshots and markers in Postgres, so that seeking in a long run does not read it through."""

from collections.abc import Iterable, Mapping, Sequence

from podium.journal.base import Row
from podium.journal.postgres.connection import Connection, Database
from podium.journal.seek_index import Kind, among


class PostgresIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def snapshot(self, run: str, upto: int) -> tuple[int, bytes] | None:
        sql = "SELECT seq, data FROM waypoints WHERE run = $1 AND seq <= $2 ORDER BY seq DESC LIMIT 1"
        return next(((seq, data) for seq, data in await self._database.rows(sql, run, upto)), None)

    async def keep(self, run: str, snapshots: Mapping[int, bytes]) -> None:
        async def work(connection: Connection) -> None:
            async with connection.transaction():
                # The run may have been deleted while it was on show.
                if await connection.fetchval("SELECT 1 FROM runs WHERE id = $1 FOR KEY SHARE", run):
                    sql = "DELETE FROM waypoints WHERE run = $1 AND seq BETWEEN $2 AND $3"
                    await connection.execute(sql, run, min(snapshots), max(snapshots))
                    await insert(connection, run, (), snapshots)

        await self._database.run(work)

    async def nearest(self, run: str, kind: Kind, seq: int, direction: int) -> int | None:
        pick, side = ("min", ">") if direction > 0 else ("max", "<")
        sql = f"SELECT {pick}(seq) FROM landmarks WHERE run = $1 AND kind = $2 AND seq {side} $3"
        found: int | None = (await self._database.rows(sql, run, kind, seq))[0][0]
        return found

    async def occupied(self, run: str, kind: Kind, bounds: Sequence[int]) -> set[int]:
        sql = (
            "SELECT at - 1 FROM unnest($3::bigint[], $4::bigint[]) WITH ORDINALITY AS spans (low, high, at) "
            "WHERE EXISTS (SELECT FROM landmarks WHERE run = $1 AND kind = $2 AND seq > low AND seq <= high)"
        )
        return {row[0] for row in await self._database.rows(sql, run, kind, [*bounds[:-1]], [*bounds[1:]])}


async def insert(
    connection: Connection, run: str, rows: Iterable[Row], snapshots: Mapping[int, bytes]
) -> None:
    if found := among(rows):
        sql = "INSERT INTO landmarks SELECT $1, * FROM unnest($2::text[], $3::bigint[])"
        await connection.execute(sql, run, *zip(*found, strict=True))
    if snapshots:
        sql = (
            "INSERT INTO waypoints SELECT $1, * FROM unnest($2::bigint[], $3::bytea[]) ON CONFLICT DO NOTHING"
        )
        await connection.execute(sql, run, list(snapshots), list(snapshots.values()))

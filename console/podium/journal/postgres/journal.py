"""The journal in Postgres. In a cluster many processes append to one run, in turn, under its row's lock."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import clean
from podium.journal.base import Batch, Damaged, Fenced, Row, RunInfo, mentions, pick
from podium.journal.outbox import Outbox
from podium.journal.postgres.connection import Connection, Database
from podium.journal.postgres.notifications import EVENTS, Locks, Notifications
from podium.journal.seek_index import SeekIndex, markers

_COLUMNS = [field.name for field in fields(RunInfo)]
_SELECT = f"SELECT {', '.join(_COLUMNS)}, project FROM runs"
_READ = "SELECT seq, body FROM events WHERE run = $1 AND seq > $2 AND seq <= $3 ORDER BY seq"
_IN_SCOPE = "($1::text IS NULL OR coalesce(project, workspace) = $1)"
_SOON = "now() + interval '5 seconds'"
"""The appending process wakes the run's workflow. If it fails to, a worker does at this time."""
_STORE = f"""
    WITH stored AS (INSERT INTO events SELECT $1, * FROM unnest($2::bigint[], $3::text[])),
    kept AS (INSERT INTO blobs SELECT $1, * FROM unnest($4::text[], $5::bytea[]) ON CONFLICT DO NOTHING)
    UPDATE runs SET (title, status, model, updated, events, model_calls, tokens, cost, tally)
        = ($6, $7, $8, $9, $10, $11, $12, $13, $14),
        due = CASE WHEN project IS NOT NULL AND NOT imported THEN coalesce(due, {_SOON}) END
    WHERE id = $1 RETURNING pg_notify('{EVENTS}', id || ' ' || events)"""


class PostgresJournal:
    """With a `project`, lists every cluster run of that project, whichever machine started it."""

    def __init__(self, database: Database, root: Path, project: str | None) -> None:
        self.database, self.project = database, project
        self.bell, self.index = Notifications(database), SeekIndex(database.rows, self._keep)
        self.outbox = Outbox(database.rows, "coalesce(project, workspace)")
        self._root, self._locks = str(root), Locks(database)

    @classmethod
    async def open(cls, url: str, root: Path, project: str | None = None) -> "PostgresJournal":
        return cls(await Database.open(url), root, project)

    async def create(self, batch: Batch) -> None:
        values = [_storable(value) for value in (*astuple(batch.info), self.project)]
        marks = ", ".join(f"${index}" for index in range(1, len(values) + 1))
        sql = f"INSERT INTO runs ({', '.join(_COLUMNS)}, project) VALUES ({marks}) ON CONFLICT DO NOTHING"

        async def work(connection: Connection) -> None:
            async with connection.transaction():
                if not await connection.fetchval(f"{sql} RETURNING true", *values):
                    run = batch.info.id
                    raise UsageError(f"Run {run} is already in the journal. See: podium show {run}")
                await _store(connection, batch)

        await self.database.run(work)

    async def append(
        self, run: str, epoch: int | None, after: int, build: Callable[[list[Row]], Batch]
    ) -> None:
        built = False

        async def work(connection: Connection) -> None:
            nonlocal built
            async with connection.transaction():
                sql = "SELECT events, epoch, project FROM runs WHERE id = $1 FOR UPDATE"
                found = await connection.fetchrow(sql, run)
                pick(run, [run] if found else [])
                end, current, project = found
                if (epoch is None and project is None) or epoch not in (None, current):
                    raise Fenced(f"Another process has taken over run {run}, so this one stopped.")
                missed = await connection.fetch(_READ, run, after, end) if end > after else []
                built = True
                batch = build(self._whole(run, missed, after, end))
                if batch.rows or batch.blobs:
                    await _store(connection, batch)

        await self.database.run(work, lambda: not built)

    async def read(self, run: str, after: int = 0, upto: int | None = None) -> list[Row]:
        ends = await self.database.rows("SELECT events FROM runs WHERE id = $1", _storable(run))
        pick(run, [run] if ends else [])
        end = ends[0][0] if upto is None else min(upto, ends[0][0])
        if end <= after:
            return []
        return self._whole(run, await self.database.rows(_READ, run, after, end), after, end)

    def _whole(self, run: str, found: list[Any], after: int, end: int) -> list[Row]:
        if len(found) != end - after:
            raise Damaged(
                f"Run {run} has lost events. Restore the database at {self.database.place} from a backup."
            )
        return [(seq, body) for seq, body in found]

    async def follow(self, run: str, after: int) -> list[Row]:
        with self.bell.watch(EVENTS, run, lambda: after) as rung:
            if rows := await self.read(run, after):
                return rows
            await self.bell.wait(rung)
        return await self.read(run, after)

    async def info(self, run: str) -> RunInfo:
        rows = await self.database.rows(f"{_SELECT} WHERE id = $1", _storable(run))
        pick(run, [row[0] for row in rows])
        return await self._info(rows[0])

    async def _info(self, row: Any) -> RunInfo:
        *values, project = row
        info = RunInfo(*values)
        if project is not None and project == self.project:
            info = replace(info, workspace=self._root)
        unowned = project is None or info.imported
        abandoned = unowned and info.status == "running" and not await self.holder(info.id)
        return replace(info, status="interrupted") if abandoned else info

    async def project_of(self, run: str) -> str | None:
        """The run's cluster project, or None for a local run."""
        rows = await self.database.rows("SELECT project FROM runs WHERE id = $1", _storable(run))
        pick(run, [run] if rows else [])
        return None if rows[0][0] is None else str(rows[0][0])

    async def driven(self, run: str) -> bool:
        at_work = await self.database.rows(
            "SELECT 1 FROM runs WHERE id = $1 AND due IS NOT NULL AND status IN ('running', 'waiting')", run
        )
        return bool(at_work or await self.holder(run))

    async def find(self, workspace: str, reference: str) -> str:
        if reference == "last":
            return pick(reference, [info.id for info in await self.runs(workspace, limit=1)])
        sql = "SELECT id FROM runs WHERE id >= $1 AND id < $1 || chr(1114111) ORDER BY id LIMIT 6"
        known = reference and reference.isprintable()
        return pick(reference, [row[0] for row in await self.database.rows(sql, reference)] if known else [])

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
        words = _storable(search).casefold().split()
        rows = await self.database.rows(
            f"{_SELECT} WHERE {_IN_SCOPE} AND ($2::text IS NULL OR caller = $2) AND updated >= $5 "
            "AND ($3::text IS NULL OR status = $3 OR (status = 'running' AND $3 = 'interrupted')) "
            "ORDER BY started DESC LIMIT $4",
            self._scope(workspace),
            *(
                _storable(caller or None),
                _storable(status or None),
                None if words or status else limit or None,
                since,
            ),
        )
        for word in words:
            fitting = await self._mentioning([row[0] for row in rows], word)
            rows = [row for row in rows if row[0] in fitting]
        found = [await self._info(row) for row in rows]
        return [info for info in found if info.status == (status or info.status)][: limit or None]

    async def tallies(self, workspace: str | None, since: float) -> list[tuple[str, str]]:
        sql = f"SELECT id, tally FROM runs WHERE {_IN_SCOPE} AND updated >= $2 AND NOT imported"
        return [(run, tally) for run, tally in await self.database.rows(sql, self._scope(workspace), since)]

    def _scope(self, workspace: str | None) -> Any:
        return _storable((workspace == self._root and self.project) or workspace)

    async def _mentioning(self, runs: list[str], word: str) -> set[str]:
        # The server narrows quickly, but not every one folds more than ASCII; `mentions` decides.
        sql = "SELECT run, body FROM events WHERE run = ANY($1) AND strpos(lower(body), $2) > 0"
        narrowed = json.dumps(word)[1:-1] if word.isascii() else ""

        async def work(connection: Connection) -> set[str]:
            found = set()
            async with connection.transaction(readonly=True):
                async for run, body in connection.cursor(sql, runs, narrowed, prefetch=500):
                    if run not in found and mentions(body, word):
                        found.add(run)
            return found

        return await self.database.run(work)

    async def _keep(self, run: str, snapshots: Mapping[int, bytes]) -> None:
        async def work(connection: Connection) -> None:
            async with connection.transaction():
                if await connection.fetchval("SELECT 1 FROM runs WHERE id = $1 FOR KEY SHARE", run):
                    sql = "DELETE FROM waypoints WHERE run = $1 AND seq BETWEEN $2 AND $3"
                    await connection.execute(sql, run, min(snapshots), max(snapshots))
                    await _add(connection, "waypoints", run, snapshots.items())

        await self.database.run(work)

    async def blob(self, run: str, key: str) -> bytes | None:
        rows = await self.database.rows("SELECT data FROM blobs WHERE run = $1 AND key = $2", run, key)
        return rows[0][0] if rows else None

    async def blobs(self, run: str) -> dict[str, bytes]:
        return dict(await self.database.rows("SELECT key, data FROM blobs WHERE run = $1", run))

    async def erase_blobs(self, keys: Collection[str]) -> None:
        await self.database.rows("DELETE FROM blobs WHERE key = ANY($1)", list(keys))

    async def delete(self, *runs: str) -> None:
        await self.database.rows(
            "WITH shown AS (DELETE FROM previews WHERE run = ANY($1)) DELETE FROM runs WHERE id = ANY($1)",
            list(runs),
        )

    async def acquire(self, run: str) -> bool:
        return await self._locks.acquire(run)

    async def release(self, run: str) -> None:
        await self._locks.release(run)

    async def holder(self, run: str) -> str | None:
        return await self._locks.holder(run)

    async def next_epoch(self, run: str) -> int:
        if await self.project_of(run) is not None:
            raise UsageError(
                f"Run {run} belongs to a cluster. Set PODIUM_TEMPORAL and PODIUM_CHROMA_URL too."
            )
        rows = await self.database.rows(
            "UPDATE runs SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch", run
        )
        pick(run, [run] if rows else [])
        return int(rows[0][0])

    async def submit(self, run: str, command: str, body: str, blobs: Mapping[str, bytes] = {}) -> None:
        await self.database.run(lambda connection: _add(connection, "blobs", run, blobs.items()))
        sql = "INSERT INTO commands (id, run, body) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await self.database.rows(sql, command, run, body)

    async def submitted(self, run: str) -> list[tuple[str, str]]:
        sql = "SELECT id, body FROM commands WHERE run = $1 AND outcome IS NULL ORDER BY position"
        return [(name, body) for name, body in await self.database.rows(sql, run)]

    async def acknowledge(self, command: str, refusal: str) -> None:
        sql = "UPDATE commands SET outcome = $2, body = '' WHERE id = $1"
        await self.database.rows(sql, command, _storable(refusal))

    async def collect(self, command: str) -> str | None:
        sql = "DELETE FROM commands WHERE id = $1 AND outcome IS NOT NULL RETURNING outcome"
        rows = await self.database.rows(sql, command)
        return str(rows[0][0]) if rows else None

    async def close(self) -> None:
        await self.bell.close()
        await self._locks.close()
        await self.database.close()


def _storable(value: Any) -> Any:
    return clean(value).replace("\0", "\ufffd") if isinstance(value, str) else value


async def _store(connection: Connection, batch: Batch) -> None:
    info = batch.info
    await connection.execute(
        _STORE,
        *(info.id, [seq for seq, _ in batch.rows], [body for _, body in batch.rows]),
        *(list(batch.blobs), list(batch.blobs.values())),
        *(_storable(info.title), info.status, _storable(info.model), info.updated, info.events),
        *(info.model_calls, info.tokens, info.cost, batch.tally),
    )
    await _add(connection, "landmarks", info.id, markers(batch.rows))
    await _add(connection, "waypoints", info.id, batch.snapshots.items())
    if batch.notifications:
        sql = "INSERT INTO outbox (run, seq, body, due) VALUES ($1, $2, $3, $4)"
        await connection.executemany(sql, [(info.id, *each) for each in batch.notifications])


async def _add(connection: Connection, table: str, run: str, pairs: Collection[Any]) -> None:
    if pairs:
        sql = f"INSERT INTO {table} VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await connection.executemany(sql, [(run, *pair) for pair in pairs])

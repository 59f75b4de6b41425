"""The cluster's tables of workers, runs to wake, and streamed text."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields

from podium.journal.postgres.connection import Database
from podium.journal.postgres.notifications import PREVIEWS

_RECHECK = "now() + interval '60 seconds'"
"""A run with work to do is woken this often, so it outlives even the loss of its workflow."""


@dataclass(frozen=True)
class WorkerCard:
    name: str
    site: str
    agents: list[str]
    capabilities: list[str]
    servers: list[str]
    queue: str
    """The task queue of every worker that serves the same things."""
    site_queue: str
    """The task queue of those workers that also see the same files."""
    slots: int
    heartbeat: float
    load: int = 0
    draining: bool = False
    notifies: bool = False
    """It sends the project's notifications."""


@dataclass(frozen=True)
class Streamed:
    """A task's preview, and the segment and model call that it belongs to."""

    segment: int
    exchange: str | None
    text: str
    status: str
    output: str = ""


class WorkerTable:
    def __init__(self, database: Database, project: str) -> None:
        self._database, self.project = database, project

    async def enrol(self, card: WorkerCard) -> None:
        await self._database.rows(
            "INSERT INTO workers VALUES ($1, $2, $3, now() + make_interval(secs => $4)) "
            "ON CONFLICT (project, name) DO UPDATE SET card = excluded.card, expires = excluded.expires",
            *(self.project, card.name, json.dumps(asdict(card)), card.heartbeat),
        )

    async def withdraw(self, name: str) -> None:
        sql = "DELETE FROM workers WHERE project = $1 AND (name = $2 OR expires < now())"
        await self._database.rows(sql, self.project, name)

    async def workers(self) -> list[WorkerCard]:
        sql = "SELECT card FROM workers WHERE project = $1 AND expires > now() ORDER BY name"
        cards = (json.loads(row[0]) for row in await self._database.rows(sql, self.project))
        # During an upgrade, newer workers may say more about themselves.
        known = {field.name for field in fields(WorkerCard)}
        return [WorkerCard(**{key: card[key] for key in card.keys() & known}) for card in cards]

    async def other_projects(self) -> list[str]:
        sql = (
            "SELECT DISTINCT project FROM workers WHERE project <> $1 AND expires > now() ORDER BY 1 LIMIT 5"
        )
        return [row[0] for row in await self._database.rows(sql, self.project)]

    async def take_due(self) -> list[str]:
        """Claim the runs whose workflows must be woken. Any that are not become due again."""
        rows = await self._database.rows(
            "UPDATE runs SET due = now() + interval '20 seconds' WHERE id IN (SELECT id FROM runs "
            "WHERE project = $1 AND due <= now() ORDER BY due LIMIT 200 FOR UPDATE SKIP LOCKED) RETURNING id",
            self.project,
        )
        return [row[0] for row in rows]

    async def hurry(self, run: str | None = None) -> None:
        """Make one run due now, or every run that has work to do."""
        await self._database.rows(
            "UPDATE runs SET due = now() WHERE id IN (SELECT id FROM runs WHERE due > now() "
            "AND (id = $2 OR ($2 IS NULL AND project = $1)) FOR UPDATE SKIP LOCKED)",
            *(self.project, run),
        )

    async def planned(self, run: str, seq: int, *, active: bool) -> None:
        """The run's workflow has seen its events up to `seq`. If there are more, it stays due."""
        await self._database.rows(
            "WITH ended AS (DELETE FROM previews WHERE run = $1 AND NOT $3) "
            f"UPDATE runs SET due = CASE WHEN $3 THEN {_RECHECK} END WHERE id = $1 AND events = $2",
            *(run, seq, active),
        )

    async def stream(self, run: str, task: str, streamed: Streamed | None) -> None:
        ring = f"RETURNING pg_notify('{PREVIEWS}', run)"
        if streamed is None:
            await self._database.rows(f"DELETE FROM previews WHERE run = $1 AND task = $2 {ring}", run, task)
        else:
            await self._database.rows(
                "INSERT INTO previews VALUES ($1, $2, $3) "
                f"ON CONFLICT (run, task) DO UPDATE SET body = excluded.body {ring}",
                *(run, task, json.dumps(asdict(streamed))),
            )

    async def streams(self, run: str) -> Mapping[str, Streamed]:
        rows = await self._database.rows("SELECT task, body FROM previews WHERE run = $1", run)
        return {task: Streamed(**json.loads(body)) for task, body in rows}

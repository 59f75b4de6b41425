"""Notifications that are not delivered yet. Each is stored in the transaction of the event that caused it."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Notification:
    run: str
    seq: int
    body: dict[str, Any]
    due: float
    attempts: int
    sent: list[str]
    """The channels that have taken it: `command`, `url`."""


@dataclass(frozen=True)
class Outbox:
    """Queries the outbox, in SQL that SQLite and Postgres both accept."""

    rows: Callable[..., Awaitable[list[Any]]]
    """Runs a statement with the values of $1, $2 and so on."""
    scope: str
    """The SQL for a run's workspace or cluster project."""

    async def pending(self, scope: str) -> list[Notification]:
        """In each run's own order."""
        sql = (
            "SELECT run, seq, body, outbox.due, attempts, sent FROM outbox JOIN runs ON runs.id = run "
            f"WHERE {self.scope} = $1 ORDER BY run, seq"
        )
        return [
            Notification(run, seq, json.loads(body), due, attempts, sent.split())
            for run, seq, body, due, attempts, sent in await self.rows(sql, scope)
        ]

    async def update(self, item: Notification) -> None:
        await self.rows(
            "UPDATE outbox SET (body, due, attempts, sent) = ($3, $4, $5, $6) WHERE run = $1 AND seq = $2",
            *(item.run, item.seq, json.dumps(item.body), item.due, item.attempts, " ".join(item.sent)),
        )

    async def remove(self, run: str, first: int, last: int) -> None:
        await self.rows("DELETE FROM outbox WHERE run = $1 AND seq BETWEEN $2 AND $3", run, first, last)

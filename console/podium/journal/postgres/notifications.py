"""Postgres notifications and advisory locks, which need a long-lived connection."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from podium.journal.postgres.connection import FAULTS, Connection, Database

EVENTS, PREVIEWS = "podium_events", "podium_previews"
"""Channels. A notification holds a run's id and, for events, its last seq."""
POLL_SECONDS = 1.0

_KEY = "hashtextextended('podium run ' || $1, 0)"


class Notifications:
    """Wakes those who wait for a run to change. They also poll, so a lost one only adds delay."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watchers: dict[tuple[str, str], set[Callable[[int], None]]] = {}
        self._channels: set[str] = set()
        self._job: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, channel: str, run: str, seen: Callable[[], int] = lambda: -1) -> Iterator[asyncio.Event]:
        """An event that is set when the run moves past `seen`."""
        rung = asyncio.Event()

        def ring(seq: int) -> None:
            if seq > seen():
                rung.set()

        watchers = self._watchers.setdefault((channel, run), set())
        watchers.add(ring)
        if channel not in self._channels:
            self._channels.add(channel)
            if self._job:
                self._job.cancel()
            self._job = asyncio.create_task(self._listen())
        try:
            yield rung
        finally:
            watchers.discard(ring)
            if not watchers:
                del self._watchers[channel, run]

    @staticmethod
    async def wait(rung: asyncio.Event) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await rung.wait()
        rung.clear()

    async def _listen(self) -> None:
        while True:
            with suppress(*FAULTS):
                connection = await self._database.connect()
                try:
                    for channel in list(self._channels):
                        await connection.add_listener(channel, self._heard)
                    # Whatever happened while nobody listened is picked up at once.
                    for watchers in self._watchers.values():
                        for ring in watchers:
                            ring(1 << 62)
                    while not connection.is_closed():
                        await asyncio.sleep(POLL_SECONDS)
                finally:
                    connection.terminate()
            await asyncio.sleep(POLL_SECONDS)

    def _heard(self, _: Connection, __: int, channel: str, payload: str) -> None:
        run, _, seq = payload.partition(" ")
        for ring in self._watchers.get((channel, run), ()):
            ring(int(seq) if seq.isdecimal() else 0)

    async def close(self) -> None:
        if self._job:
            self._job.cancel()
            await asyncio.wait([self._job])


class Locks:
    """The lock that lets one process drive a run. Postgres lifts it when that process's connection ends."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection = None
        self._held: set[str] = set()
        self._turn = asyncio.Lock()

    async def acquire(self, run: str) -> bool:
        async with self._turn:
            # Postgres would grant a session its own lock twice.
            if run in self._held:
                return False
            try:
                if self._connection is None or self._connection.is_closed():
                    self._connection = await self._database.connect()
                if await self._connection.fetchval(f"SELECT pg_try_advisory_lock({_KEY})", run):
                    self._held.add(run)
            except FAULTS as error:
                raise self._database.explain(error) from None
            return run in self._held

    async def release(self, run: str) -> None:
        async with self._turn:
            if run in self._held:
                self._held.remove(run)
                with suppress(*FAULTS):
                    await self._connection.execute(f"SELECT pg_advisory_unlock({_KEY})", run)

    async def holder(self, run: str) -> str | None:
        rows = await self._database.rows(
            "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid) "
            "WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND datname = current_database() "
            f"AND (classid::bigint << 32 | objid::bigint) = {_KEY}",
            run,
        )
        return str(rows[0][0] or "unknown").removeprefix("podium ") if rows else None

    async def close(self) -> None:
        if self._connection is not None:
            with suppress(*FAULTS):
                await self._connection.close(timeout=5)

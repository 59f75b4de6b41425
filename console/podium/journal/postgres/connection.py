"""Postgres connections that survive a server restart and keep passwords out of errors."""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

import asyncpg

from podium.core.errors import PodiumError, UsageError
from podium.core.text import one_line
from podium.journal.base import Damaged, WriteFailed
from podium.journal.postgres.schema import MIGRATIONS, VERSION

T = TypeVar("T")
Connection = Any

FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
OUTAGE_SECONDS = 30.0
"""How long a statement waits for a server that has gone away."""
FROZEN_SECONDS = 10
"""Postgres ends a transaction whose process is silent this long, which frees the run's row for the others."""

_CONNECT_SECONDS = 10
_PASSING = (
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)


class Database:
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            parts = urlsplit(url)
            # A password with a bare / or @ spills into the other parts, which are shown.
            if parts.scheme not in ("postgres", "postgresql") or "@" in parts.path + parts.fragment:
                raise ValueError
            self.place = f"{parts.hostname or 'localhost'}:{parts.port or 5432}{parts.path}"
        except ValueError:
            raise UsageError(
                "PODIUM_DATABASE_URL must look like postgresql://user:password@host:5432/database, "
                "with any @, / or # in the password percent-encoded."
            ) from None
        given = [parts.password or "", *parse_qs(parts.query).get("password", [])]
        self._passwords = {form for each in given for form in (each, unquote(each)) if form}
        self._pool: Any = None
        self.identity = ""
        """Distinguishes this database from a new one at the same address."""

    @classmethod
    async def open(cls, url: str, size: int = 6) -> "Database":
        database = cls(url)
        try:
            database._pool = await asyncpg.create_pool(
                min_size=1, max_size=size, connect=database.connect, reset=_keep_session
            )
            await database._prepare()
        except BaseException as error:
            await database.close()
            if isinstance(error, (*FAULTS, ValueError)):
                raise UsageError(
                    f"Cannot use Postgres at {database.place}: {database._cause(error)}. "
                    "Check PODIUM_DATABASE_URL, and that the server is up."
                ) from None
            raise
        return database

    async def connect(self, *_: Any, **__: Any) -> Connection:
        """A connection of its own, outside the pool."""
        return await asyncpg.connect(
            self._url,
            timeout=_CONNECT_SECONDS,
            command_timeout=60,
            server_settings={
                "application_name": f"podium {os.getpid()} on {socket.gethostname()}",
                "search_path": "podium",
                "idle_in_transaction_session_timeout": f"{FROZEN_SECONDS}s",
                # A machine that vanishes gives up its locks within a minute.
                "tcp_keepalives_idle": "30",
                "tcp_keepalives_interval": "10",
                "tcp_keepalives_count": "3",
            },
        )

    async def _prepare(self) -> None:
        async with self._pool.acquire() as connection:
            if await self._version(connection) < VERSION:
                async with connection.transaction():
                    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('podium', 0))")
                    if not await connection.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = 'podium'"):
                        await connection.execute("CREATE SCHEMA podium")
                    for script in MIGRATIONS[await self._version(connection) :]:
                        await connection.execute(script)
                    await connection.execute("UPDATE podium.meta SET version = $1", VERSION)
            self.identity = str(await connection.fetchval("SELECT identity FROM podium.meta"))

    async def _version(self, connection: Connection) -> int:
        made = "SELECT 1 FROM pg_tables WHERE schemaname = 'podium' AND tablename = 'meta'"
        if not await connection.fetchval(made):
            return 0
        version = int(await connection.fetchval("SELECT version FROM podium.meta"))
        if version > VERSION:
            raise Damaged(
                f"The database at {self.place} is from a newer Podium (format {version}; this one reads "
                f"{VERSION}). It was left untouched. Upgrade Podium."
            )
        return version

    async def run(
        self, work: Callable[[Connection], Awaitable[T]], repeatable: Callable[[], bool] = lambda: True
    ) -> T:
        """Run `work`, and retry it during a short outage while `repeatable` says that is safe."""
        deadline, pause = time.monotonic() + OUTAGE_SECONDS, 0.05
        while True:
            try:
                async with self._pool.acquire(timeout=60) as connection:
                    return await work(connection)
            except FAULTS as error:
                passing = isinstance(error, _PASSING) and not self._pool.is_closing()
                if not passing or not repeatable() or time.monotonic() > deadline:
                    raise self.explain(error) from None
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1.0)

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement, which must be safe to run twice."""
        return list(await self.run(lambda connection: connection.fetch(sql, *values)))

    def explain(self, error: BaseException) -> PodiumError:
        return WriteFailed(
            f"Postgres at {self.place} failed: {self._cause(error)}. Check the server, then try again."
        )

    def _cause(self, error: BaseException) -> str:
        text = str(error) or (
            "it did not answer" if isinstance(error, TimeoutError) else type(error).__name__
        )
        for password in self._passwords:
            text = text.replace(password, "***")
        return one_line(text, 200).rstrip(".")

    async def close(self) -> None:
        if self._pool is not None:
            with suppress(*FAULTS):
                await asyncio.wait_for(self._pool.close(), 5)


async def _keep_session(_: Connection) -> None:
    """Pooled connections hold no session state, so resetting them would only cost a round trip."""

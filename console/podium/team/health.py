"""Background health checks of remote agents' addresses."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from podium.team import agent_cards
from podium.workspace.environment import hide_credentials
from podium.workspace.specs import RemoteSpec
from podium.workspace.workspace import Workspace

FRESH_SECONDS = 30.0
_DOWN_SECONDS = 5.0
_KNOWN_SECONDS = 600.0
_AT_ONCE = 16


@dataclass(eq=False)
class Replica:
    url: str
    spec: RemoteSpec | None
    """None for an address that is no longer configured, which is given no credentials."""
    seen: agent_cards.CardCheck
    load: int = 0
    dialect: tuple[str, str, str, str] | None = None
    """The interface that last worked."""

    @property
    def shown(self) -> str:
        """The address as it is displayed and journalled."""
        return hide_credentials(self.url)

    @property
    def health(self) -> str:
        if time.time() - self.seen.time > _KNOWN_SECONDS:
            return "unknown"
        return "down" if self.seen.error else "healthy"

    @property
    def due(self) -> bool:
        return abs(time.time() - self.seen.time) >= (_DOWN_SECONDS if self.seen.error else FRESH_SECONDS)


class Monitor:
    def __init__(self, workspace: Workspace, changed: Callable[[], None]) -> None:
        self._workspace, self._changed = workspace, changed
        self.replicas: dict[str, list[Replica]] = {}
        self._checks: dict[Replica, asyncio.Task[None]] = {}
        self._batch = asyncio.Semaphore(_AT_ONCE)
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    def update(self, workspace: Workspace, specs: Iterable[RemoteSpec]) -> None:
        self._workspace = workspace
        known = {(name, each.url): each for name, group in self.replicas.items() for each in group}
        self.replicas = {}
        for spec in specs:
            for url in spec.urls:
                stored = agent_cards.load_cached(workspace.paths, url)
                replica = known.get((spec.name, url)) or Replica(url, spec, stored)
                replica.spec, replica.seen = spec, max(replica.seen, stored, key=lambda seen: seen.time)
                self.replicas.setdefault(spec.name, []).append(replica)

    def all(self) -> list[Replica]:
        return [replica for group in self.replicas.values() for replica in group]

    def watch(self) -> None:
        if self.replicas and not self._closed and (self._watcher is None or self._watcher.done()):
            self._watcher = asyncio.create_task(self._keep_fresh())

    async def _keep_fresh(self) -> None:
        while self.replicas:
            await self.check((replica for replica in self.all() if replica.due), 0)
            await asyncio.sleep(1)

    async def check(self, replicas: Iterable[Replica], seconds: float | None = None) -> None:
        """Wait for these to be checked, for at most `seconds`. A check under way is shared, and goes on."""
        jobs = []
        for replica in replicas:
            if replica not in self._checks:
                self._checks[replica] = asyncio.create_task(self._check(replica))
            jobs.append(self._checks[replica])
        if jobs:
            await asyncio.wait(jobs, timeout=seconds)

    async def _check(self, replica: Replica) -> None:
        try:
            async with self._batch:
                await self.check_now(replica)
        finally:
            del self._checks[replica]

    async def check_now(self, replica: Replica) -> None:
        """Check one now, ahead of any batch."""
        workspace = self._workspace
        seen = await agent_cards.fetch(replica.url, replica.spec, workspace.env, replica.seen.card)
        self._update(replica, seen)
        await asyncio.to_thread(agent_cards.save_cached, workspace.paths, replica.url, seen)

    def mark(self, replica: Replica, error: str) -> None:
        """Update a replica's health from a real request. An empty `error` means that it succeeded."""
        if error or replica.seen.error:
            self._update(replica, replace(replica.seen, error=error, time=time.time()))

    def _update(self, replica: Replica, seen: agent_cards.CardCheck) -> None:
        before, health, replica.seen = replica.seen, replica.health, seen
        if before.card != seen.card:
            replica.dialect = None
        if before.card != seen.card or health != replica.health:
            self._changed()

    async def close(self) -> None:
        self._closed = True
        jobs = [*self._checks.values(), *([self._watcher] if self._watcher else [])]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)

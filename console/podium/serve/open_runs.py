"""The runs that a server has open: each is held while it is unfinished, and let go afterwards."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any
from weakref import WeakValueDictionary

from podium.core import commands
from podium.core.apply import UNDRIVEN
from podium.drivers.base import Driver, RunHandle
from podium.journal.run_log import RunLog

_log = logging.getLogger(__name__)
STOPPED = "the server was stopped."


def _finished(log: RunLog) -> bool:
    root = log.state.root
    return bool(log.failure or (root and root.end and not log.state.queued))


class Holding:
    def __init__(self, driver: Driver, *, assume_yes: bool) -> None:
        self._driver, self._assume_yes = driver, assume_yes
        self.handles: dict[str, RunHandle] = {}
        self.closing = False
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watchers: set[asyncio.Event] = set()
        self._jobs: set[asyncio.Task[None]] = set()

    def lock(self, run: str) -> asyncio.Lock:
        """Held while a run is opened, sent a command or let go."""
        return self._locks.setdefault(run, asyncio.Lock())

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Work that ends with the server."""

        def ended(job: asyncio.Task[None]) -> None:
            self._jobs.discard(job)
            if not job.cancelled() and (error := job.exception()):
                _log.error("Background work of the server failed", exc_info=error)

        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(ended)

    def hold(self, handle: RunHandle) -> None:
        self.handles[handle.id] = handle
        self.spawn(self._keep(handle))

    async def attach(self, run: str) -> RunHandle:
        """Call it with the run's lock held."""
        if run not in self.handles:
            self.hold(await self._driver.attach(run, assume_yes=self._assume_yes))
        return self.handles[run]

    async def read(self, run: str) -> RunLog:
        """With nothing in its state that is not committed."""
        if handle := self.handles.get(run):
            await handle.log.flush()
            if not handle.log.failure:
                return handle.log
        log = RunLog(self._driver.journal, run)
        await log.catch_up()
        return log

    async def changes(self, run: str) -> AsyncGenerator[RunLog]:
        """The run now, and again after each change, until the server stops. A slow reader skips changes."""
        log = self.handles[run].log if run in self.handles else await self.read(run)
        changed = asyncio.Event()
        stop = log.subscribe(lambda _: changed.set())
        self._watchers.add(changed)
        try:
            while True:
                changed.clear()
                await log.flush()
                if log.failure:
                    raise log.failure
                if self.closing:
                    return
                yield log
                if run not in self.handles and not changed.is_set():
                    return
                await changed.wait()
        finally:
            stop()
            self._watchers.discard(changed)

    async def _keep(self, handle: RunHandle) -> None:
        try:
            async with aclosing(self.changes(handle.id)) as changes:
                async for log in changes:
                    if log.state.interrupted == UNDRIVEN:
                        # A console had the run, and a decision was recorded after it left.
                        await handle.submit(commands.Resume(by="server"))
                    if _finished(log) and await self._let_go(handle):
                        return
        finally:
            if handle.log.failure:
                await self._let_go(handle)

    async def _let_go(self, handle: RunHandle) -> bool:
        async with self.lock(handle.id):
            if not _finished(handle.log):
                return False
            self.handles.pop(handle.id, None)
            await handle.close()
            return True

    def stop_watching(self) -> None:
        self.closing = True
        for changed in self._watchers:
            changed.set()

    async def close(self) -> None:
        self.stop_watching()
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await asyncio.gather(*(handle.close(STOPPED) for handle in self.handles.values()))
        self.handles.clear()

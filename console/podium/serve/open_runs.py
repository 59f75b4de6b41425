"""The runs that a server has open: each stays open until it finishes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any
from weakref import WeakValueDictionary

from podium.client.run import Run
from podium.client.session import Session
from podium.core import commands
from podium.core.recovery import UNDRIVEN
from podium.journal.run_log import RunLog

_log = logging.getLogger(__name__)
STOPPED = "the server was stopped."


def _finished(log: RunLog) -> bool:
    root = log.state.root
    return bool(log.failure or (root and root.end and not log.state.queued))


class OpenRuns:
    def __init__(self, session: Session, *, assume_yes: bool) -> None:
        self._session, self._assume_yes = session, assume_yes
        self.runs: dict[str, Run] = {}
        self.closing = False
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watchers: set[asyncio.Event] = set()
        self._jobs: set[asyncio.Task[None]] = set()

    def lock(self, run: str) -> asyncio.Lock:
        """The lock to hold while a run is opened, sent a command or closed."""
        return self._locks.setdefault(run, asyncio.Lock())

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in the background until the server stops."""

        def ended(job: asyncio.Task[None]) -> None:
            self._jobs.discard(job)
            if not job.cancelled() and (error := job.exception()):
                _log.error("Background work of the server failed", exc_info=error)

        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(ended)

    def add(self, opened: Run) -> None:
        self.runs[opened.id] = opened
        self.spawn(self._supervise(opened))

    async def attach(self, run: str) -> Run:
        """Open the run if it is not open. The caller holds its lock."""
        if run not in self.runs:
            self.add(await self._session.attach(run, yes=self._assume_yes))
        return self.runs[run]

    async def read(self, run: str) -> RunLog:
        """The run's log, whose state holds only committed events."""
        if opened := self.runs.get(run):
            await opened.log.flush()
            if not opened.log.failure:
                return opened.log
        log = RunLog(self._session.journal, run)
        await log.catch_up()
        return log

    async def changes(self, run: str) -> AsyncGenerator[RunLog]:
        """The run now, and again after each change, until the server stops. A slow reader skips changes."""
        log = self.runs[run].log if run in self.runs else await self.read(run)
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
                if run not in self.runs and not changed.is_set():
                    return
                await changed.wait()
        finally:
            stop()
            self._watchers.discard(changed)

    async def _supervise(self, opened: Run) -> None:
        try:
            async with aclosing(self.changes(opened.id)) as changes:
                async for log in changes:
                    if log.state.interrupted == UNDRIVEN:
                        # A console had the run, and a decision was recorded after it left.
                        await opened.submit(commands.Resume(by="server"))
                    if _finished(log) and await self._release(opened):
                        return
        finally:
            if opened.log.failure:
                await self._release(opened)

    async def _release(self, opened: Run) -> bool:
        async with self.lock(opened.id):
            if not _finished(opened.log):
                return False
            self.runs.pop(opened.id, None)
            await opened.close()
            return True

    def stop_watching(self) -> None:
        self.closing = True
        for changed in self._watchers:
            changed.set()

    async def close(self, reason: str = STOPPED) -> None:
        self.stop_watching()
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await asyncio.gather(*(opened.close(reason) for opened in self.runs.values()))
        self.runs.clear()

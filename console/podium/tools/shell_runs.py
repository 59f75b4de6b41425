"""Ties the shell's background jobs and scratch folders to the runs that they belong to."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from podium.core import events as ev
from podium.core.errors import PodiumError
from podium.core.state import State
from podium.journal.run_log import RunLog
from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from podium_servers.preview import Job, Jobs


def _over(state: State) -> bool:
    return bool(state.root and state.root.end and not state.queued)


@dataclass
class _Open:
    log: RunLog
    jobs: "Jobs"
    unsubscribe: Callable[[], None]
    watchers: dict[str, asyncio.Task[None]] = field(default_factory=dict)


class ShellRuns:
    """The runs that have used one working folder's shell in this process.

    A run's jobs end, and its /tmp is deleted, when its turn ends. With `keep`, as in the console, they last
    until the run is closed, so that a server is still up for the next message.
    """

    def __init__(self, *, keep: bool) -> None:
        self._keep = keep
        self._open: dict[str, _Open] = {}
        self._ending: dict[str, asyncio.Task[None]] = {}

    async def enter(self, log: RunLog, config: ServerConfig) -> None:
        """Call it before each of the run's commands."""
        from podium_servers.preview import Jobs

        def changed(_: Sequence[ev.Event]) -> None:
            if not self._keep and _over(log.state):
                self._begin_ending(log.run)

        if ending := self._ending.get(log.run):
            await asyncio.shield(ending)
        # A worker opens a run's log again after dropping it. It has no jobs to carry over.
        if (known := self._open.get(log.run)) and known.log is not log:
            self._open.pop(log.run).unsubscribe()
        if log.run not in self._open:
            self._open[log.run] = _Open(log, Jobs(config, log.run), log.subscribe(changed))

    def watch(self, run: str, name: str) -> None:
        """Record the end of a job whose start has been recorded."""
        if (opened := self._open.get(run)) and name not in opened.watchers:
            opened.watchers[name] = asyncio.create_task(_record_end(opened, name))

    def job(self, run: str, name: str) -> "Job | None":
        """The job, if it is running here."""
        running = self._open[run].jobs.running() if run in self._open else ()
        return next((job for job in running if job.id == name), None)

    async def end(self, run: str) -> None:
        """Stop the run's jobs, and record that. Its /tmp is kept if it can still be resumed."""
        self._begin_ending(run)
        if ending := self._ending.get(run):
            await asyncio.shield(ending)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, {*self._open, *self._ending}))

    def _begin_ending(self, run: str) -> None:
        if opened := self._open.pop(run, None):
            opened.unsubscribe()
            self._ending[run] = asyncio.create_task(_end(opened))
            self._ending[run].add_done_callback(lambda _: self._ending.pop(run, None))


async def _end(opened: _Open) -> None:
    over = _over(opened.log.state)
    why = "Stopped, as the run ended." if over else "Stopped, as Podium closed the run or its worktree."
    await asyncio.to_thread(opened.jobs.close, why, erase=False)
    await asyncio.gather(*opened.watchers.values())
    if over:
        await asyncio.to_thread(opened.jobs.close, why, erase=True)


async def _record_end(opened: _Open, name: str) -> None:
    job = await asyncio.to_thread(opened.jobs.find, name)
    outcome = await asyncio.wrap_future(job.ended)
    ended = ev.JobEnded(job=name, outcome=f"{outcome} {job.record.notes}".strip())
    # A journal that has failed is reported through the run's handle.
    with suppress(PodiumError):
        await opened.log.record(lambda state: [ended] if name in state.jobs else [])

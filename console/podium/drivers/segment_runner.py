"""Runs one run's segments as asyncio tasks, for the local driver."""

import asyncio
from contextlib import suppress
from functools import partial

from podium.core.errors import PodiumError
from podium.core.schedule import Work, next_steps, resting
from podium.core.state import State
from podium.drivers import command_handling
from podium.executors.perform import perform
from podium.executors.table import Executors
from podium.journal.run_log import RunLog


def mid_effect(state: State, name: str) -> bool:
    """Whether stopping the task now would cut short a call that cannot simply be made again."""
    task = state.tasks[name]
    # An outside agent can be stopped between its calls, and go on from its conversation.
    calls = (call for each in task.calls if (call := state.calls[each]).reported or not task.outside)
    begun = (call.start for call in calls if call.phase == "started" and not call.child)
    return not (task.remote or task.requests) and any(each and each.safety != "repeatable" for each in begun)


class SegmentRunner:
    """Starts and cancels segments so that those running are those that the scheduler lists."""

    def __init__(self, log: RunLog, executors: Executors, *, assume_yes: bool) -> None:
        self._log, self._executors, self._assume_yes = log, executors, assume_yes
        self._jobs: dict[Work, asyncio.Task[None]] = {}
        self._unsubscribe = log.subscribe(lambda events: self._align() if events or log.failure else None)
        self._stopping = self._draining = False
        self._align()

    def _align(self) -> None:
        log, state = self._log, self._log.state
        halted = bool(log.failure) or self._stopping or self._draining
        wanted = [] if halted else [step for step in next_steps(state) if isinstance(step, Work)]
        if self._draining and not (log.failure or self._stopping):
            listed = next_steps(state)
            wanted = [work for work in self._jobs if work in listed and mid_effect(state, work.task)]
        for work in self._jobs.keys() - wanted:
            task, job = state.tasks[work.task], self._jobs[work]
            # A job yet to begin checks for itself, and one whose segment has ended is only tidying up.
            busy = resting(state, task) or (task.working and task.segment == work.segment)
            if (log.failure or busy) and not job.cancelling():
                job.cancel()
        for work in wanted:
            if work not in self._jobs:
                self._jobs[work] = asyncio.create_task(self._run(work), name=work.id)
                self._jobs[work].add_done_callback(partial(self._ended, work))
        if self._assume_yes and not halted and command_handling.auto_approvals(state):
            log.record(command_handling.auto_approvals).cancel()

    async def _run(self, work: Work) -> None:
        # The log's failure is reported through the handle.
        with suppress(PodiumError):
            await perform(self._log, work, self._executors, assume_yes=self._assume_yes)

    def _ended(self, work: Work, _: asyncio.Task[None]) -> None:
        """Forget a finished job. This is a callback, as a job cancelled before it starts runs no code."""
        del self._jobs[work]
        self._align()

    async def drain(self) -> None:
        """Begin nothing more, and stop each segment as soon as it has no effect under way."""
        self._draining = True
        self._align()
        while self._jobs:
            await asyncio.wait(self._jobs.values())

    async def stop(self) -> None:
        self._stopping = True
        self._align()
        while self._jobs:
            await asyncio.wait(self._jobs.values())
        self._unsubscribe()

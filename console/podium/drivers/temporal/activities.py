"""A worker's two Temporal activities: plan what runs next, and perform one segment."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from temporalio import activity
from temporalio.exceptions import ApplicationError

from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.core.schedule import Work
from podium.drivers.notifier import configured
from podium.drivers.temporal import task_queues
from podium.drivers.temporal.connections import Connections
from podium.drivers.temporal.workflow import PERFORM, PLAN, Job, Progress
from podium.executors.perform import perform
from podium.executors.table import Executors
from podium.journal.postgres.workers import Streamed, WorkerCard
from podium.journal.run_log import RunLog
from podium.journal.segment import WorkerInfo
from podium.journal.waiting import uninterrupted, until

_log = logging.getLogger(__name__)
_KEPT_LOGS = 256
_STREAM_SECONDS = 0.1
_LINGER_SECONDS = 0.5


class Activities:
    def __init__(
        self,
        connections: Connections,
        executors: Executors,
        identity: WorkerInfo,
        slots: int,
        heartbeat: float,
    ) -> None:
        self._connections, self._identity, self._heartbeat = connections, identity, heartbeat
        self._executors, self._runtime = executors, executors.runtime
        self._slots = asyncio.Semaphore(slots)
        self._logs: dict[str, RunLog] = {}
        self._users: Counter[RunLog] = Counter()
        self._followers: dict[RunLog, asyncio.Task[None]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self.cards: list[WorkerCard] = []
        self.load = 0

    async def _open(self, run: str) -> RunLog:
        """The run's log, cached between activities so that each reads only new events."""
        info = await self._connections.journal.info(run)
        log = self._logs.pop(run, None)
        # A caller that chooses ids may have deleted a run and begun another under the same one.
        began = log and (log.state.forked or log.state.began)
        if log is None or log.failure or (began and began.time != info.started):
            log = self._runtime.run_log(self._connections.journal, run)
            log.notifies = lambda _: (
                configured(self._runtime.workspace) or any(c.notifies for c in self.cards)
            )
        self._logs[run] = log
        if len(self._logs) > _KEPT_LOGS:
            del self._logs[next(iter(self._logs))]
        try:
            if log.state.seq < info.events:
                await log.catch_up()
        except PodiumError:
            self._logs.pop(run, None)
            raise
        return log

    @activity.defn(name=PLAN)
    async def plan(self, progress: Progress) -> list[Job]:
        try:
            return await self._plan(progress)
        except Exception as error:
            raise self._failure(progress.run, error) from None

    async def _plan(self, progress: Progress) -> list[Job]:
        worker_table, log = self._connections.worker_table, await self._open(progress.run)
        state = log.state
        if task_queues.recover(state, progress):
            await log.record(lambda state: task_queues.recover(state, progress))
        jobs, stranded = task_queues.assign(state, progress, self.cards)
        if stranded:
            cards = await worker_table.workers()
            await log.record(
                lambda state: task_queues.complaints(state, task_queues.assign(state, progress, cards)[1])
            )
            jobs, stranded = task_queues.assign(state, progress, cards)
        await worker_table.planned(log.run, state.seq, active=bool(jobs or stranded))
        return jobs

    def _failure(self, run: str, error: Exception) -> ApplicationError:
        """Report an error here, and give Temporal only its type, since its text could quote the run."""
        _log.error("Run %s could not be moved on", run, exc_info=error)
        self._runtime.tell(f"Run {run}: {error if isinstance(error, PodiumError) else repr(error)}")
        return ApplicationError(type(error).__name__, non_retryable=isinstance(error, UsageError))

    @activity.defn(name=PERFORM)
    async def perform(self, job: Job) -> None:
        work = asyncio.create_task(self._perform(job))
        self._running.add(work)
        work.add_done_callback(self._running.discard)
        try:
            while not work.done():
                activity.heartbeat()
                await asyncio.wait([work], timeout=self._heartbeat / 5)
        except asyncio.CancelledError:
            work.cancel()
            await uninterrupted(asyncio.wait([work]))
        if not work.cancelled() and isinstance(error := work.exception(), Exception):
            raise self._failure(job.run, error)

    def stop(self) -> None:
        """Cancel all segments. Each still records the outcome of its calls."""
        for work in self._running:
            if not work.cancelling():
                work.cancel()

    async def _perform(self, job: Job) -> None:
        async with self._slots, self._following(await self._open(job.run)) as log:
            await self._runtime.refresh()
            work = Work(job.task, job.segment)
            segment = asyncio.create_task(
                perform(log, work, self._executors, assume_yes=False, worker=self._identity)
            )

            def cancel_if_unwanted(events: Sequence[ev.Event]) -> None:
                task = log.state.tasks[job.task]
                fenced = any(isinstance(e, ev.TaskPaused) and e.task == job.task and e.died for e in events)
                # A segment that has ended is only tidying up.
                ours = task.working and task.segment == job.segment
                unwanted = ours and bool(events) and work not in task_queues.listed(log.state)
                if (log.failure or fenced or unwanted) and not segment.cancelling():
                    segment.cancel()

            stop = log.subscribe(cancel_if_unwanted)
            background = [
                asyncio.create_task(each) for each in (self._stream(log, job), self._announce(log, job))
            ]
            self.load += 1
            try:
                await segment
            finally:
                self.load -= 1
                stop()
                for each in background:
                    each.cancel()
                log.previews.pop(job.task, None)
                if log.failure:
                    raise log.failure

    @asynccontextmanager
    async def _following(self, log: RunLog) -> AsyncIterator[RunLog]:
        if not self._users[log]:
            self._followers[log] = asyncio.create_task(self._connections.follow(log))
        self._users[log] += 1
        try:
            yield log
        finally:
            self._users[log] -= 1
            if not self._users[log]:
                del self._users[log]
                self._followers.pop(log).cancel()

    async def _announce(self, log: RunLog, job: Job) -> None:
        """Wake the workflow when a running segment opens a task or a request, rather than at its end."""
        task = log.state.tasks[job.task]

        def opened() -> tuple[int, int]:
            return len(task.children), sum(log.state.requests[name].held for name in task.requests)

        def changed() -> bool:
            return opened() != told

        told = opened()
        while True:
            await until(log, changed)
            await asyncio.sleep(_LINGER_SECONDS)
            told = opened()
            await self._connections.wake(job.run)

    async def _stream(self, log: RunLog, job: Job) -> None:
        task = log.state.tasks[job.task]
        sent: Streamed | None = None

        def current() -> Streamed | None:
            preview = log.previews.get(job.task)
            if preview is None:
                return None
            return Streamed(job.segment, task.exchange, preview.text, preview.status, preview.output)

        def changed() -> bool:
            return current() != sent

        while True:
            await until(log, changed)
            sent = current()
            safe = sent and replace(sent, text=log.redact(sent.text), status=log.redact(sent.status))
            with suppress(PodiumError):
                await self._connections.worker_table.stream(job.run, job.task, safe)
            # The whole text is written each time, so a long one is written less often.
            await asyncio.sleep(_STREAM_SECONDS * (1 + len(safe.text if safe else "") / 20_000))

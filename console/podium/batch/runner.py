"""Runs a batch's rows: those already begun first, then new ones while the budget can finish them."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from podium.batch import row_state
from podium.batch.budget import Budget
from podium.batch.job import Batch, stored_state
from podium.client.options import RunOptions
from podium.client.run import Run
from podium.core import commands
from podium.core.budget import RUN_WIDE
from podium.core.errors import Refused, UsageError
from podium.core.schedule import ENDED
from podium.core.state import State
from podium.journal.batch_ledger import Row
from podium.journal.waiting import uninterrupted

_UNLIMITED = 10**12
"""A run's limit cannot be removed, so this stands for none."""
_INTERRUPTIONS = 3
"""This many in a row mean a fault, such as an outage or a bad key, that every row would meet."""
_WRITE_SECONDS, _WRITE_PAUSES = 0.2, 50
"""After writing the results, rest this long, or this many times as long as the writing took."""


@dataclass(frozen=True)
class Progress:
    counts: Counter[str]
    """The rows, by status."""
    cost: float | None
    seconds_left: float | None
    budget_spent: bool
    fault: str
    """The error that stopped the batch, if one did."""

    @property
    def exit_code(self) -> int:
        if self.counts["waiting"] or self.budget_spent:
            return 3
        return 0 if self.counts["completed"] == self.counts.total() else 1


class Runner:
    """`report` is called whenever a row starts or comes to rest. Cancelling `run` interrupts the rows."""

    def __init__(self, batch: Batch, report: Callable[[Row, Progress], None] = lambda *_: None) -> None:
        self._batch, self._job, self._session, self._report = batch, batch.job, batch.session, report
        totals = {topic: batch.job.options.get(f"max_{topic}") for topic in RUN_WIDE}
        self._budget = Budget({topic: total for topic, total in totals.items() if total is not None})
        self._counts = batch.ledger.counts()
        self._active: dict[asyncio.Task[bool], Row] = {}
        self._hungry: deque[Row] = deque()
        """Rows that used up their share, and get all that is left once the others rest."""
        self._alone = False
        """Whether such a row is at work."""
        self._parked: dict[str, tuple[Row, int]] = {}
        """By run, the rows that wait for a person, each with its latest event's seq."""
        self._changed = asyncio.Event()
        self._began, self._rested, self._interruptions = time.monotonic(), 0, 0
        self._budget_spent, self._fault = False, ""
        self.reason = "The batch was stopped."
        """Recorded in the runs that a cancellation interrupts."""

    @property
    def progress(self) -> Progress:
        left = self._counts["pending"] + len(self._active)
        seconds = (time.monotonic() - self._began) / self._rested * left if self._rested else None
        cost = self._budget.spent["cost"] if self._budget.priced else None
        return Progress(+self._counts, cost, seconds, self._budget_spent, self._fault)

    async def run(self) -> Progress:
        ledger = self._batch.ledger
        for row in chain(ledger.rows(), ledger.retired()):
            if row.run:
                self._budget.record(row)
        writer = asyncio.create_task(self._keep_writing())
        try:
            await self._work_through(filter(self._goes_on, ledger.rows()))
            await self._work_through(row for row in ledger.rows() if not row.run and not row.held)
            while not self._fault and (decided := await self._decided()):
                await self._work_through(decided)
        finally:
            for task in (*self._active, writer):
                task.cancel()
            await asyncio.gather(*self._active, writer, return_exceptions=True)
            await asyncio.to_thread(self._batch.write)
        return self.progress

    def _goes_on(self, row: Row) -> bool:
        again = row.status == "failed" and self._job.retry_failed
        return bool(row.run) and not (row.held or row.deleted) and (again or row.status not in ENDED)

    async def _decided(self) -> list[Row]:
        """The waiting rows that a person has decided while the batch worked."""
        found = []
        for run, (row, seq) in list(self._parked.items()):
            with suppress(UsageError):
                if (await self._session.journal.info(run)).events > seq:
                    found.append(row)
                    del self._parked[run]
        return found

    async def _work_through(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if not await self._admit(row):
                break
        while self._active:
            await self._collect()

    async def _admit(self, row: Row) -> bool:
        """Start the row as soon as there is a slot and a share for it. False if there never will be."""
        while not self._fault and (row.run or not self._budget_spent):
            slots = self._job.parallel - len(self._active)
            reserved = self._hungry or self._alone
            if slots and not reserved and (limits := self._budget.grant(row, slots)) is not None:
                self._start(row, limits)
                return True
            if self._active:
                await self._collect()
            else:
                self._budget_spent = True
                break
        return False

    def _start(self, row: Row, limits: dict[str, float], *, last_chance: bool = False) -> None:
        self._active[asyncio.create_task(self._drive(row, limits, last_chance=last_chance))] = row

    async def _collect(self) -> None:
        """Wait until a row rests."""
        done, _ = await asyncio.wait(self._active, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            row = self._active.pop(task)
            if task.result():
                self._hungry.append(row)
                continue
            self._rested += 1
            self._interruptions = self._interruptions + 1 if row.status == "interrupted" else 0
            if self._interruptions >= _INTERRUPTIONS:
                self._fault = row.answer
            self._report(row, self.progress)
        self._alone = bool(self._hungry and not self._active)
        if self._alone:
            row = self._hungry.popleft()
            self._start(row, self._budget.grant(row, 1) or {}, last_chance=True)

    async def _drive(self, row: Row, limits: dict[str, float], *, last_chance: bool) -> bool:
        """Take the row's run as far as it can go. True if it needs a larger share."""
        before, run = row.spent, None
        try:
            # A stop must not come between storing a run and knowing of it.
            opening = asyncio.ensure_future(self._open(row, self._limits(row, limits)))
            try:
                await uninterrupted(opening)
            finally:
                run = None if opening.exception() else opening.result()
            assert run is not None
            self._move(row, "running")
            self._report(row, self.progress)
            await run.settled()
            starved = row_state.starved(row, run.state)
            self._budget_spent |= starved and last_chance
            if run.status == "waiting" and not starved:
                if self._job.detached:
                    await run.detach()
                self._parked[run.id] = row, run.state.seq
            return starved and not last_chance
        except Refused as refusal:
            self._move(row, row.status, held=str(refusal))
            return False
        finally:
            await uninterrupted(self._put_down(row, run, before))

    async def _put_down(self, row: Row, run: Run | None, before: dict[str, float]) -> None:
        if run:
            await run.close(self.reason)
            self._move(row, run.status, state=run.state)
        self._budget.record(row, before)

    def _limits(self, row: Row, granted: dict[str, float]) -> dict[str, float]:
        """The run's limits: its shares, within the workspace's limits for one run."""
        own, limits = self._session.workspace.settings.limits, {}
        for topic in {*granted, *row.shares}:
            most = getattr(own, topic)
            limits[topic] = min(granted.get(topic, _UNLIMITED), _UNLIMITED if most is None else most)
        row.shares = {topic: limit for topic, limit in limits.items() if limit == granted.get(topic)}
        return limits

    async def _open(self, row: Row, limits: dict[str, float]) -> Run:
        session = self._session
        if not row.run:
            turn, options = self._batch.opening(row)
            row.run = self._batch.run_id(row)
            self._move(row, "starting")
            # It exists already if the ledger was lost, or is on another machine of the cluster.
            if await stored_state(session.journal, row.run) is None:
                return await session.begin(turn, _with(options, limits, run=row.run), check=False)
        options = _with(self._batch.shared_options, limits)
        run = await session.attach(row.run, yes=options.assume_yes, mode=options.mode)
        run.patient = self._job.detached
        await session.configure(run, options)
        if run.status == "failed" and self._job.retry_failed:
            await self._retry(row, run)
        elif run.state.interrupted:
            await run.submit(commands.Resume())
        return run

    async def _retry(self, row: Row, run: Run) -> None:
        steps = row_state.at_fault(run.state)
        if not steps:
            self._session.tell(
                f"{row.name} is not retried: a person rejected it, or its flow handled the fault."
            )
        for step in steps:
            try:
                await run.submit(commands.Retry(task=step.id))
            except Refused as refusal:
                self._session.tell(f"{row.name} is not retried: {refusal}")

    def _move(self, row: Row, status: str, held: str = "", state: State | None = None) -> None:
        self._counts[row.shown_status] -= 1
        if state:
            row_state.observe(row, state)
        row.status, row.held = status, held
        self._counts[row.shown_status] += 1
        self._batch.ledger.save(row)
        self._changed.set()

    async def _keep_writing(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            began = time.monotonic()
            # The last write reports a failure. Until then the ledger has everything.
            with suppress(UsageError):
                await uninterrupted(asyncio.to_thread(self._batch.write))
            await asyncio.sleep(max(_WRITE_SECONDS, _WRITE_PAUSES * (time.monotonic() - began)))


def _with(options: RunOptions, limits: dict[str, float], run: str | None = None) -> RunOptions:
    turns = {topic: limit for topic, limit in options.limits.items() if topic not in RUN_WIDE}
    return replace(options, limits=turns | limits, run=run)

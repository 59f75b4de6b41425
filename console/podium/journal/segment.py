"""A segment is one task's work until it ends or must wait. Only the latest may append."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from podium.core import budget, file_affinity
from podium.core import events as ev
from podium.core.state import State, Task
from podium.journal.run_log import Decider, Preview, RunLog

_STALE_SECONDS = 2.0


class Superseded(Exception):
    """The segment has ended or been replaced, and must stop."""


@dataclass(slots=True)
class WorkerInfo:
    """The cluster worker that a segment runs on."""

    name: str
    site: str
    agents: Collection[str] | None = None
    """None means all."""
    draining: bool = False
    """Its segments end before their next model call or tool call."""


@dataclass(slots=True)
class Segment:
    log: RunLog
    task_id: str
    number: int
    worker: WorkerInfo | None = None

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def task(self) -> Task:
        return self.state.tasks[self.task_id]

    @property
    def live(self) -> bool:
        return self.task.working and self.task.segment == self.number

    @property
    def expired(self) -> bool:
        """The task has timed out. The scheduler may stop it before its own timer does."""
        return budget.task_left(self.state, self.task, time.time()) <= 0

    @property
    def preview(self) -> Preview:
        return self.log.preview(self.task_id)

    async def record(self, decide: Decider) -> list[ev.Event]:
        def fenced(state: State) -> Sequence[ev.Event]:
            if not self.live:
                raise Superseded
            return self._admit(decide(state), self.worker) if self.worker else decide(state)

        checked = time.time()
        events = await self.log.record(fenced)
        # A worker that was frozen meanwhile may have been replaced, and must not go on to the effect.
        begins = self.worker and any(isinstance(event, ev.CallStarted) for event in events)
        while begins and time.time() - checked > _STALE_SECONDS:
            checked = time.time()
            await self.log.catch_up()
            if not self.live:
                raise Superseded
        return events

    def _admit(self, events: Sequence[ev.Event], worker: WorkerInfo) -> Sequence[ev.Event]:
        if worker.draining and any(isinstance(event, ev.ModelRequested | ev.CallStarted) for event in events):
            raise Superseded
        for event in events:
            if isinstance(event, ev.CallStarted) and (call := self.state.calls.get(event.call)):
                self.check_site(call.tool)
                if call.tool in file_affinity.WRITES and not self.state.site:
                    return [*events, ev.Notice(text=file_affinity.describe(worker.site))]
        return events

    def check_site(self, tool: str) -> None:
        """End the segment if the tool's files are on another worker, so that it continues there."""
        if file_affinity.misplaced(self.state, self.task, tool):
            raise Superseded

    async def append(self, *events: ev.Event) -> list[ev.Event]:
        return await self.record(lambda _: events)

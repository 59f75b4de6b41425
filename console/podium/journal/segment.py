"""A stretch of work on one task, and its right to write."""

from collections.abc import Sequence
from dataclasses import dataclass

from podium.core import events as ev
from podium.core.state import State, Task
from podium.journal.log import Decider, Preview, RunLog


class Superseded(Exception):
    """The segment is over, or a later one has the task. It must do nothing more."""


@dataclass(slots=True)
class Segment:
    log: RunLog
    task_id: str
    number: int
    expired: bool = False
    """It is being stopped because its task ran out of time."""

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
    def preview(self) -> Preview:
        return self.log.preview(self.task_id)

    async def record(self, decide: Decider) -> list[ev.Event]:
        def fenced(state: State) -> Sequence[ev.Event]:
            if not self.live:
                raise Superseded
            return decide(state)

        return await self.log.record(fenced)

    async def append(self, *events: ev.Event) -> list[ev.Event]:
        return await self.record(lambda _: events)

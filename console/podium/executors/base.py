"""The interface between `perform` and whatever does a task's work."""

from abc import ABC, abstractmethod

from podium.core import events as ev
from podium.core.state import Call, Task
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime


def is_final(call: Call) -> bool:
    """Whether a person or a rule refused the call, so that its step must not be retried."""
    return call.status in ("rejected", "denied") or (call.reply is not None and call.reply.choice == "fail")


class Executor(ABC):
    """Does the work of one kind of task. To add one, subclass this and add a row to `table.EXECUTORS`.

    One instance serves all the runs of a driver, concurrently. It must be able to continue a task from the
    journal alone, since the previous segment may have run in a process that was killed. It writes through
    the segment, and sends every effect through the gate. `perform` records the segment's start and end, and
    enforces timeouts.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    @abstractmethod
    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        """Work on `segment.task`. Return its answer, or None once it must wait for a person or another task.

        Raise `Pause` or a `PodiumError` to pause the task with a reason. When cancelled, record what became
        of any started call, then re-raise.
        """

    async def withdraw(self, log: RunLog, task: Task) -> None:
        """Cancel a stopped task's work that continues outside this process, and record the outcome."""
        return

    async def release(self, run: str) -> None:
        """Let go of what is held for a run that this process no longer drives."""
        return

    async def close(self) -> None:
        """Release connections and ports. No segment is running."""
        return

"""Waiting out a provider's outage, and noticing a task that has stopped making progress."""

import random
import re
import time
from dataclasses import astuple

from podium.core import events as ev
from podium.core.fold.runs import NEXT_TRY
from podium.core.state import State, Task
from podium.journal.segment import Segment
from podium.models.outages import Outage

FIRST_PAUSE = 2.0
_USUAL_PAUSE, _LONGEST_PAUSE = 30.0, 300.0
_LONGEST_ASKED = 24 * 3600.0
_ADVICE = re.compile(r" (Try again later, or use another model|Resume the run then, or with another model)\.")


def wait_out(state: State, task: Task, error: Outage) -> list[ev.Event]:
    """The events that pause a task until its next try, and say why and until when.

    The pause is as long as the provider asks. Otherwise it doubles up to 30 s, and after that is a tenth of
    the outage so far, up to five minutes.
    """
    now = time.time()
    lasted = now - task.outage_began if task.outages else 0.0
    backoff = min(FIRST_PAUSE * 2 ** min(task.outages, 10), max(_USUAL_PAUSE, lasted / 10), _LONGEST_PAUSE)
    # Jitter keeps parallel agents from coming back all at once.
    pause = max(min(error.wait or 0.0, _LONGEST_ASKED), backoff * random.uniform(1, 1.2))
    when = time.strftime("%H:%M:%S %Z" if pause < 12 * 3600 else "%a %H:%M %Z", time.localtime(now + pause))
    text = f"{_ADVICE.sub('', str(error))} {NEXT_TRY} {when}."
    events: list[ev.Event] = [ev.TaskPaused(task=task.id, retry_at=now + pause)]
    if not task.idle and lasted + pause >= state.limits.stall:
        return [*events, ev.TaskStalled(task=task.id, reason=text)]
    return [*events, ev.Notice(text=text, level="warning", task=task.id)]


class StallWatch:
    """Records when a working task has shown no sign of life for `limits.stall` seconds, and when it does."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._signs, self._since = self._read(), time.monotonic()

    @property
    def interval(self) -> float:
        """How often to call `check`."""
        return min(5.0, max(0.05, self._segment.state.limits.stall / 4))

    async def check(self) -> None:
        segment, task, now = self._segment, self._segment.task, time.monotonic()
        stall = segment.state.limits.stall
        # A task that holds a call open for a person is waiting, not stalled.
        if (signs := self._read()) != self._signs or not task.clock.running:
            self._signs, self._since = signs, now
            if task.idle and not task.outages:
                await segment.append(ev.TaskStalled(task=task.id))
        elif now - self._since >= stall and not task.idle:
            running = (
                call.tool for name in task.calls if (call := segment.state.calls[name]).phase == "started"
            )
            opaque = task.remote or task.outside
            silent = "its model" if task.exchange else task.doer if opaque else next(running, "it")
            span = f"{stall:g} s" if stall < 120 else f"{stall / 60:.0f} minutes"
            reason = f"nothing has come from {silent} for {span}."
            await segment.append(ev.TaskStalled(task=task.id, reason=reason))

    def _read(self) -> tuple[object, ...]:
        task, state = self._segment.task, self._segment.state
        preview = self._segment.log.previews.get(task.id)
        calls = [(name, state.calls[name].phase) for name in task.calls]
        return (
            task.turns,
            task.spend.tokens,
            task.exchange,
            calls,
            dict(task.facts),
            preview and astuple(preview),
        )

"""Events in the life of a background job."""

from podium.core import events as ev
from podium.core.fold.base import Handlers
from podium.core.state import Entry, State
from podium.core.text import one_line


def _started(state: State, event: ev.JobStarted) -> None:
    state.jobs[event.job] = event
    text = f"Job {event.job} runs in the background: {one_line(event.command_line)}"
    state.entries.append(Entry("info", event.seq, text))


def _ended(state: State, event: ev.JobEnded) -> None:
    if started := state.jobs.pop(event.job, None):
        text = f"Job {event.job} ({one_line(started.command_line, 40)}) has ended. {event.outcome}"
        state.entries.append(Entry("info", event.seq, text))


HANDLERS: Handlers = {ev.JobStarted: _started, ev.JobEnded: _ended}

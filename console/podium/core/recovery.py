"""Why a run can be left without a process, and the events that set its record straight."""

from podium.core import events as ev
from podium.core.calls import doubt
from podium.core.remote import is_open
from podium.core.schedule import run_status
from podium.core.state import State, Task

JOB_LOST = "The process that ran it is gone, so how far it got is not known."
UNDRIVEN = "no process is driving it."
GONE = "the process that drove it is gone."
TERMINATED, HUNG_UP = "it got SIGTERM.", "the terminal closed."
DEATHS = (UNDRIVEN, GONE, TERMINATED, HUNG_UP)
"""The reasons for an interruption that neither a person nor an error caused."""


def recovery(state: State) -> list[ev.Event]:
    """The events that interrupt a run whose journal says it is running, but whose process is gone."""
    lost: list[ev.Event] = [ev.JobEnded(job=job, outcome=JOB_LOST) for job in state.jobs]
    if not state.working and run_status(state) != "running":
        return lost
    events: list[ev.Event] = []
    for task in (state.tasks[name] for name in state.working):
        events += orphaned(state, task, "Podium stopped after the call began.")
    if not state.interrupted and state.root and not state.root.end:
        events.append(ev.RunInterrupted(reason=GONE if events else UNDRIVEN))
    return events + lost


def orphaned(state: State, task: Task, cause: str) -> list[ev.Event]:
    """End a segment whose process died, and ask a person about each effect that it left unfinished."""
    events: list[ev.Event] = [ev.TaskPaused(task=task.id, died=state.time)]
    for call in (state.calls[name] for name in task.calls):
        begun = call.phase == "started" and not (call.child or call.returned or is_open(task))
        # An outside agent is not started over: it is told what is known.
        begun &= call.reported or not task.outside
        if begun and call.start and call.start.safety == "effect":
            events.append(doubt(call, cause))
    return events

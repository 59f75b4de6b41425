"""Messages sent to a task while it works, and how a person's reach the steps that it has handed out."""

from collections.abc import Iterable

from podium.core import events as ev
from podium.core.fold.base import Handlers, deliver
from podium.core.messages import Message
from podium.core.state import Entry, State, Task

_PREFACE = "The user has since said this to the team. Where it concerns your task, it overrides the task:\n"
_NAMED = 8


def _steered(state: State, event: ev.TaskSteered) -> None:
    task = state.tasks[event.task]
    task.inbox.append(
        Message(role="user", content=event.text, attachments=event.attachments, typed=bool(event.by))
    )
    relayed = Message(role="user", content=_PREFACE + event.text, attachments=event.attachments, typed=True)
    task.relayed += [relayed] * event.relay
    deliver(state, task)
    if event.by:
        shown = event.text if not task.parent else f"→ {task.step}: {event.text}"
        state.entries.append(Entry("user", event.seq, shown, task.id, attachments=event.attachments))
    if task.relayed and event.relay:
        children = (state.tasks[name] for name in task.children)
        steps = [each for child in children if not child.end for each in state.subtree(child)]
        for step in steps:
            if step.thread and step.end != "completed":
                step.inbox.append(relayed)
                # One that has stopped reads it if it is tried again.
                if not (step.end or step.outcome):
                    deliver(state, step)
        announce(state, task, steps, event.seq)


def inherit(state: State, task: Task) -> None:
    """Give a starting task what the user has said to those above it since they handed the work out."""
    task.inbox += [message for each in state.lineage(task) for message in each.relayed]


def announce(state: State, task: Task, steps: Iterable[Task], seq: int) -> None:
    """Say which of the steps under `task` get the user's message."""
    groups: dict[str, list[str]] = {
        "Passed on to": [],
        "Will get it on starting": [],
        "Finished without it": [],
        "Cannot read it, as no agent runs them": [],
    }
    now, later, done, tools = groups.values()
    for step in steps:
        if step.end == "skipped" or step.graph or step.role == "check" or step.kind == "checkpoint":
            continue
        over = step.end or step.outcome
        group = done if over else tools if step.spec.tool else now if step.started else later
        group.append(step.step)
    if text := " ".join(f"{label}: {_listed(names)}." for label, names in groups.items() if names):
        state.entries.append(Entry("info", seq, text, task.id))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)


HANDLERS: Handlers = {ev.TaskSteered: _steered}

"""What a person is told about a group of events that was just recorded."""

from collections.abc import Iterator, Sequence
from typing import Any

from podium.core import events as ev
from podium.core.recovery import UNDRIVEN
from podium.core.schedule import run_status
from podium.core.state import State
from podium.core.text import clip

_TEXT_CHARS = 2_000


def notifications(state: State, events: Sequence[ev.Event]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each notification with the seq of its cause. `state` includes the events."""
    for event in events:
        if told := _tell(state, event):
            kind, text, details = told
            about = {"id": f"{state.id}:{event.seq}", "run": state.id, "title": state.title, "event": kind}
            where = {"workspace": state.began and state.began.workspace, "time": event.time}
            yield event.seq, about | {"text": clip(text, _TEXT_CHARS)} | where | details


def _tell(state: State, event: ev.Event) -> tuple[str, str, dict[str, Any]] | None:
    match event:
        case ev.RequestOpened() if state.requests.get(event.id) is event:
            step = state.tasks[event.task].step
            request = {"id": event.id, "kind": event.kind, "step": step, "title": event.title}
            return "waiting", event.title, {"waiting": [request]}
        case ev.TaskFinished(status="completed" | "failed") if (
            task := state.tasks[event.task]
        ).role == "turn":
            return event.status, task.result, {}
        # A run that is undriven after a decision is about to be resumed by whoever decided.
        case ev.RunInterrupted() if run_status(state) == "interrupted" and (
            state.detached or event.reason != UNDRIVEN
        ):
            return "interrupted", event.reason, {}
        case ev.TaskStalled() if event.reason:
            step = state.tasks[event.task].step
            return "stalled", f"'{step}' is stalled: {event.reason}", {"step": step}
    return None

"""Requests to a person, and what each answer means."""

from podium.core import checkpoints, rejections
from podium.core import events as ev
from podium.core.fold.base import Handlers, close_request, tick, wake
from podium.core.fold.calls import settle
from podium.core.state import Call, Decision, State, Task


def _opened(state: State, event: ev.RequestOpened) -> None:
    task = state.tasks[event.task]
    if event.id in state.requests:
        close_request(state, event.id, event.time)
    # An earlier release did not mark what had been rejected before.
    event = state.requests[event.id] = rejections.flagged(state, event)
    task.requests.append(event.id)
    task.asked += 1
    wake(state, task)
    if event.held:
        tick(state, task, -1, event.time)
    if event.call:
        call = state.calls[event.call]
        call.request, call.reply, call.change = event, None, event.change or call.change
        if not event.held:
            call.phase = "doubted" if event.kind == "unknown_outcome" else "asked"
    else:
        task.reply = None


def _answered(state: State, event: ev.RequestAnswered) -> None:
    request = state.requests[event.id]
    task = state.tasks[request.task]
    close_request(state, event.id, event.time)
    state.rules += event.allow
    rejections.record(state, request, event)
    if request.call:
        _about_call(state, state.calls[request.call], request, event)
    else:
        _about_task(state, task, request, event)


def _about_call(state: State, call: Call, request: ev.RequestOpened, event: ev.RequestAnswered) -> None:
    call.reply = event
    if request.held:
        return
    note = f" {event.text}" if event.text else ""
    if request.kind == "unknown_outcome":
        task = state.tasks[call.task]
        if event.choice == "fail":
            settle(
                state, call, "failed", f"It was interrupted, and the user says that it failed.{note}", event
            )
            return
        # The person has taken over from the timeout that may have caused the doubt.
        for each in state.lineage(task):
            if each.spec.timeout and each.clock.at(event.time) - each.attempt_began >= each.spec.timeout:
                each.attempt_began = each.clock.at(event.time)
        if event.choice == "done":
            text = event.text or "The user confirms that this was carried out. Its output was lost."
            settle(state, call, "done", text, event)
        else:
            call.phase, call.change = "cleared", None
    elif request.continuation is not None:
        call.phase = "cleared"
    elif request.kind == "question":
        if event.choice == "answer":
            settle(state, call, "done", event.text, event)
        else:
            settle(state, call, "rejected", f"The user declined to answer.{note}", event)
    elif event.choice == "reject":
        call.decision = Decision("rejected", event.by, event.rule, event.time)
        feedback = f" Their feedback: {event.text}" if event.text else " Do not try it again unchanged."
        settle(state, call, "rejected", f"The user rejected this; it was not carried out.{feedback}", event)
    else:
        edited = event.arguments is not None and event.arguments != call.arguments
        call.edits += edited
        call.arguments = call.arguments if event.arguments is None else event.arguments
        rule = event.rule or ", ".join(event.allow) or request.rule
        call.phase, call.decision = (
            "cleared",
            Decision("edited" if edited else "approved", event.by, rule, event.time),
        )


def _about_task(state: State, task: Task, request: ev.RequestOpened, event: ev.RequestAnswered) -> None:
    task.reply = event
    if event.choice == "reject":
        return
    if request.kind == "checkpoint" or request.topic == "hops":
        task.approved = True
        checkpoints.accept(state, request, event.arguments or request.data or {})
    elif request.topic == "turns" and not event.rule:
        task.extra_turns = task.turns
    elif request.topic in ("task_tokens", "task_cost"):
        task.excused[request.topic] = getattr(task.spend, request.topic.removeprefix("task_"))
    elif request.topic == "repeat":
        task.recent = []
    elif request.topic in ("rework", "merge") and event.choice != "done":
        task.extra_rounds += 1


HANDLERS: Handlers = {ev.RequestOpened: _opened, ev.RequestAnswered: _answered}

"""Events in the life of a tool call."""

import json
import re

from podium.core import events as ev
from podium.core.calls import SHELL, digest
from podium.core.file_affinity import WRITES
from podium.core.fold import tally
from podium.core.fold.base import Handlers, close_request, deliver
from podium.core.fold.threads import offer
from podium.core.invocation import pending
from podium.core.messages import Message
from podium.core.outside import open_reports
from podium.core.state import Call, Decision, Entry, State, Task
from podium.core.text import as_data

_RECENT = 12
_PAUSE = re.compile(r"(?:^|[\s;&|(])sleep\s+[\d.$]")
_SLOW_SECONDS = 30.0


def _requested(state: State, event: ev.CallRequested) -> None:
    task = state.tasks[event.task]
    agent = task.agent or (task.role if task.role in ("check", "setup", "merge") else "flow")
    if invocation := pending(task):
        agent = f"/{invocation.name}"
    state.calls[event.call] = Call(event.call, task.id, agent, event.tool, event.arguments, event.seq)
    # What an outside agent has begun or asked for carries over to its next stretch of work.
    task.calls = [*(call.id for call in open_reports(state, task)), event.call]


def _cleared(state: State, event: ev.CallCleared) -> None:
    call = state.calls[event.call]
    call.phase = "cleared"
    call.decision = Decision(
        "allowed" if event.by == "policy" else "approved", event.by, event.rule, event.time
    )


def _started(state: State, event: ev.CallStarted) -> None:
    call = state.calls[event.call]
    call.phase, call.start, call.change = "started", event, event.change
    if (task := state.tasks[call.task]).site and call.tool in WRITES:
        state.site, task.wrote = state.site or task.site, True


def _withdrawn(state: State, event: ev.CallWithdrawn) -> None:
    call = state.calls[event.call]
    call.phase, call.start = "cleared", None


def finish(state: State, event: ev.CallFinished) -> None:
    call = state.calls[event.call]
    task = state.tasks[call.task]
    call.phase, call.finish = "ended", event
    if call.id in state.requests:
        close_request(state, call.id, event.time)
    if event.status == "denied":
        call.decision = Decision("denied", "policy", event.rule, event.time)
    task.recent = [*task.recent[1 - _RECENT :], digest(call.tool, call.arguments, event.blob or event.result)]
    if _waited(call):
        task.recent = []
    for path in event.changed:
        _note_change(state, task, path, event.seq)
    tally.call_finished(state, call, event)
    if task.thread:
        thread = state.threads[task.thread]
        offer(state, task, event.loaded)
        if task.answering and all(state.calls[name].finish for name in task.calls):
            thread.messages += [_result(state, state.calls[name]) for name in task.calls]
            task.answering = False
            deliver(state, task)


def _waited(call: Call) -> bool:
    """Whether the call let time pass, so that asking the same thing again is polling and not a loop."""
    paused = call.tool == SHELL and _PAUSE.search(str(call.arguments.get("command")))
    return call.status == "done" and (
        call.tool == "shell__output" or bool(paused) or (call.seconds or 0) >= _SLOW_SECONDS
    )


def settle(state: State, call: Call, status: ev.CallEnd, result: str, cause: ev.Event) -> None:
    """End a call as the direct consequence of another event."""
    finish(state, ev.CallFinished(call=call.id, status=status, result=result, seq=cause.seq, time=cause.time))


def abandon_calls(state: State, task: Task, cause: ev.Event) -> None:
    """Give every open call a truthful result, so that the history stays valid."""
    for call in (state.calls[name] for name in task.calls):
        if call.finish:
            continue
        if call.child:
            settle(state, call, "cancelled", _progress(state, state.tasks[call.child]), cause)
        elif call.returned:
            text = "The call ended, but was stopped before hooks had seen its output, so that is left out."
            settle(state, call, call.returned.status, text, cause)
        elif call.phase in ("started", "doubted") and call.start and call.start.safety != "repeatable":
            settle(
                state, call, "unknown", "Stopped after it began: it may or may not have taken effect.", cause
            )
        else:
            settle(state, call, "cancelled", "Cancelled: it was not carried out.", cause)


def _progress(state: State, child: Task) -> str:
    parts = [each for each in state.subtree(child) if each.kind != "graph" and each.started]
    lines = [f"- {each.step}: {each.end}. {each.result}".rstrip() for each in parts]
    return "\n".join(["Cancelled before it finished.", *lines])


def _note_change(state: State, task: Task, path: str, seq: int) -> None:
    if path not in task.changed:
        task.changed.append(path)
    other = state.tasks.get(state.writers.get(path, ""))
    state.writers[path] = task.id
    if other and task.clash != path and _side_by_side(state, task, other):
        task.clash = other.clash = path
        text = f"{other.step} and {task.step} ran side by side, and both changed {path}."
        state.entries.append(Entry("warning", seq, text, task.id, task.doer))


def _side_by_side(state: State, task: Task, other: Task) -> bool:
    """Whether two tasks worked at the same time on the same files, and neither is part of the other."""
    if state.branch or (other.ended is not None and other.ended <= (task.started or other.ended)):
        return False
    return not any(each is b for a, b in ((task, other), (other, task)) for each in state.lineage(a))


def _result(state: State, call: Call) -> Message:
    assert call.finish is not None
    text = call.finish.result
    child = state.tasks[call.child] if call.child else None
    outside = "__" in call.tool or (child and (child.role == "flow" or child.remote or child.outside))
    if outside and call.finish.status in ("done", "failed"):
        error = "Error: " if call.finish.status == "failed" else ""
        text = as_data("tool_output", error + text)
    elif call.finish.status == "failed":
        text = f"Error: {text}"
    if call.decision and call.decision.action == "edited":
        text = f"The user changed the arguments to {json.dumps(call.arguments, ensure_ascii=False)}\n{text}"
    if any(each.arguments is not None for each in call.hooks):
        text = f"A hook changed the arguments to {json.dumps(call.arguments, ensure_ascii=False)}\n{text}"
    attachments = (*call.finish.attachments, *(each.context for each in call.hooks if each.context))
    typed = bool(call.reply and call.reply.text and call.reply.seq == call.finish.seq)
    return Message(role="tool", call=call.id, content=text, attachments=attachments, typed=typed)


HANDLERS: Handlers = {
    ev.CallRequested: _requested,
    ev.CallCleared: _cleared,
    ev.CallStarted: _started,
    ev.CallWithdrawn: _withdrawn,
    ev.CallFinished: finish,
}

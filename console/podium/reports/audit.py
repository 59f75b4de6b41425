"""Who decided what in a run, when and why, and which calls had an effect."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from podium.core import checkpoints
from podium.core import events as ev
from podium.core.budget import RUN_WIDE
from podium.core.state import Call, State
from podium.core.text import one_line

_CHOICES = {
    "approve": "approved",
    "reject": "rejected",
    "answer": "answered",
    "done": "confirmed as done",
    "retry": "retried",
    "fail": "marked as failed",
}
_STOPS = {"cancel": "cancelled", "fail": "stopped", "retry": "retried"}
_MERGES = {"merged": "merged", "conflicted": "refused", "failed": "refused", "abandoned": "abandoned"}


@dataclass(frozen=True)
class Entry:
    """One line of the audit trail."""

    run: str
    seq: int
    time: float
    kind: Literal["decision", "effect"]
    action: str
    """What was decided, or how the effect ended."""
    what: str
    by: str
    """A person, `policy` or `--yes`. For an effect, the agent."""
    user: str | None = None
    """The person who decided, also when that was through `--yes`."""
    why: str = ""
    step: str | None = None
    call: str | None = None

    @property
    def who(self) -> str:
        return f"{self.user} with {self.by}" if self.user and self.user != self.by else self.by

    def __str__(self) -> str:
        when = f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
        step, why = f" [{self.step}]" if self.step else "", f" ({self.why})" if self.why else ""
        return one_line(f"{when}{step} {self.what}: {self.action} by {self.who}{why}", 1000)


def decisions(state: State) -> list[Entry]:
    """Every decision by a person, a rule or `--yes`, oldest first."""
    found = [_decision(state, event, request) for event, request in state.decisions]
    for call in state.calls.values():
        if call.finish and call.status == "denied":
            why = call.finish.rule or call.result
            found.append(_about_call(state, call, call.finish, action="denied", by="policy", why=why))
    return sorted(found, key=lambda entry: entry.seq)


def personal(state: State) -> list[Entry]:
    """The decisions that a person is behind."""
    return [entry for entry in decisions(state) if entry.user]


def trail(state: State) -> list[Entry]:
    """The decisions, every call that began and may have changed something, and every merge."""
    effects = (
        _about_call(state, call, call.start, kind="effect", action=call.status, by=call.agent)
        for call in state.calls.values()
        if call.start and call.start.safety != "repeatable"
    )
    merges = (
        _merge(state, merge)
        for merge in (state.branch.merges if state.branch else ())
        if merge.outcome in _MERGES
    )
    return sorted([*decisions(state), *effects, *merges], key=lambda entry: entry.seq)


def decided(state: State, call: Call) -> str:
    """Who let a call run or refused it, in a few words. For a tool step, its checkpoint counts."""
    if call.decision is None:
        return ""
    task = state.tasks[call.task]
    passed = task.kind == "tool" and task.approved and call.decision.by == "policy"
    if passed and call.decision.action == "allowed" and task.reply:
        return f"approved by {task.reply.user or task.reply.by} at its checkpoint"
    return f"{call.decision.action} by {call.decision.by}"


def _about_call(state: State, call: Call, event: ev.Event, **fields: Any) -> Entry:
    what = f"{call.tool} {one_line(json.dumps(call.arguments, ensure_ascii=False), 300)}"
    known: dict[str, Any] = {
        "kind": "decision",
        "what": what,
        "step": state.tasks[call.task].step,
        "call": call.id,
    }
    return Entry(state.id, event.seq, event.time, **known | fields)


def _merge(state: State, merge: ev.MergeFinished) -> Entry:
    why = f"conflicts in {', '.join(merge.conflicts)}" if merge.conflicts else ""
    if merge.call:
        verdict = "failed" if merge.outcome == "failed" else "passed"
        why = f"its check {verdict}: {state.calls[merge.call].arguments['command']}"
    action, what, step = (
        _MERGES[merge.outcome],
        f"The work for {state.branch_name}",
        state.tasks[merge.task].step,
    )
    return Entry(
        state.id, merge.seq, merge.time, "effect", action, what, "Podium", None, why, step, merge.call
    )


def _decision(state: State, event: ev.Event, request: ev.RequestOpened | None) -> Entry:
    by, why = getattr(event, "by", ""), getattr(event, "text", "")
    user = (getattr(event, "user", "") or None) if by in ("policy", "--yes") else by
    task = request.task if request else getattr(event, "task", None)
    match event:
        case ev.CallCleared():
            action = "allowed" if by == "policy" else "approved"
            call = state.calls[event.call]
            why = "" if by == "--until" else event.rule
            return _about_call(state, call, event, action=action, by=by, user=user, why=why)
        case ev.RequestAnswered() if request:
            edited = event.choice == "approve" and event.arguments is not None
            action, what = "edited and approved" if edited else _CHOICES[event.choice], request.title
            allowed = f"also allowed {', '.join(event.allow)}" if event.allow else ""
            changes = checkpoints.changes(request.data, event.arguments) if edited and request.data else ()
            why = "; ".join(filter(None, (event.text, event.rule, allowed, *changes)))
            if request.call and request.kind in ("approval", "unknown_outcome"):
                call = state.calls[request.call]
                return _about_call(state, call, event, action=action, by=by, user=user, why=why)
        case ev.TaskStopped():
            action, what = _STOPS[event.then], "The step"
        case ev.TaskReopened():
            action, what = "retried", "The step"
        case ev.RunConfigured():
            # The event does not say which limit changed if each was stated before, so all are shown.
            every = (topic for topic in RUN_WIDE if getattr(event.limits, topic, None) is not None)
            topics = event.stated if event.stated or event.mode else every
            limits = (f"{topic} {getattr(event.limits, topic)}" for topic in topics)
            action, what = "set", ", ".join([f"mode {event.mode}"] * bool(event.mode) + [*limits]) or "Limits"
        case ev.TaskSteered():
            action, what = "steered", "The step"
        case _:
            noun, _, action = event.type.partition(".")
            what = f"The {noun}"
    step = state.tasks[task].step if task else None
    return Entry(state.id, event.seq, event.time, "decision", action, what, by, user, why, step)

"""How a hook's verdict is shown to a person."""

from podium.core import events as ev
from podium.core.record import once_each
from podium.core.state import Call, State

_VERBS = {"allow": "allows", "ask": "asks", "block": "objects"}


def said(event: ev.HookRan) -> list[str]:
    """What belongs in the conversation. An objection to a call is in that call's result."""
    who = f"{event.point} hook {event.name}"
    lines = [f"{who} failed: {event.error}"] if event.error else []
    objects = event.decision == "block" and not event.error
    if objects and not event.call:
        lines.append(f"{who} objects: {event.reason}")
    repeated = objects and event.message == event.reason
    return lines + [f"{who}: {event.message}"] * bool(event.message and not repeated)


def outcome(event: ev.HookRan) -> str:
    """All that the hook did, in a phrase."""
    if event.error:
        return f"failed{', and so blocks' if event.decision else ''}: {event.error}"
    replaced = "the output" if event.call else "the answer" if event.at is None else "the prompt"
    parts = [
        f"{_VERBS[event.decision]}{f': {event.reason}' if event.reason else ''}" if event.decision else "",
        "changed the arguments" if event.arguments is not None else "",
        f"changed {replaced}" if event.blob or event.text is not None else "",
        "added context" if event.context else "",
        f"stops the turn: {event.stop}" if event.stop is not None else "",
        f"says: {event.message}" if event.message and event.message != event.reason else "",
    ]
    return "; ".join(filter(None, parts)) or "ok"


def verdicts(state: State) -> list[ev.HookRan]:
    return sorted((event for group in state.hooks.values() for event in group), key=lambda event: event.seq)


def call_log(state: State) -> list[Call]:
    """Every call, and every run of a hook in the form of one, in the order that they began."""
    if not state.hooks:
        return list(state.calls.values())
    hooks = [_as_call(event) for event in verdicts(state)]
    for call in hooks:
        call.agent = call.agent or (state.tasks[call.task].doer if call.task in state.tasks else "")
    return sorted((*state.calls.values(), *hooks), key=lambda call: call.seq)


@once_each
def _as_call(event: ev.HookRan) -> Call:
    name = f"h{event.seq}"
    about = {"name": event.name, "source": event.source, **({"call": event.call} if event.call else {})}
    status: ev.CallEnd = "failed" if event.error else "denied" if event.decision == "block" else "done"
    call = Call(name, event.task, "", f"hook {event.point}", about, event.seq)
    call.phase = "ended"
    call.start = ev.CallStarted(call=name, safety="effect", time=event.time - event.seconds)
    call.finish = ev.CallFinished(call=name, status=status, result=outcome(event), time=event.time)
    return call

"""`fold(state, event) -> state`: the only way that state changes."""

from podium.core.events import Event, RequestAnswered
from podium.core.fold import (
    calls,
    hooks,
    jobs,
    merges,
    outside,
    requests,
    review,
    runs,
    steering,
    tasks,
    threads,
)
from podium.core.state import State

_HANDLERS = (
    runs.HANDLERS | tasks.HANDLERS | threads.HANDLERS | calls.HANDLERS | jobs.HANDLERS | requests.HANDLERS
)
_HANDLERS |= merges.HANDLERS | review.HANDLERS | steering.HANDLERS | hooks.HANDLERS
_HANDLERS |= outside.HANDLERS


def fold(state: State, event: Event) -> State:
    """Depends on its arguments alone. `state` is updated in place, as a copy would cost its size."""
    if getattr(event, "by", None):
        answered = state.requests[event.id] if isinstance(event, RequestAnswered) else None
        state.decisions.append((event, answered))
    _HANDLERS[type(event)](state, event)
    state.id, state.seq, state.time = event.run, event.seq, event.time
    if event.command:
        state.commands.add(event.command)
    return state

"""W3C trace context. Span ids are derived from the run, so every process and every replay agrees on them."""

from podium.core.calls import digest
from podium.core.state import State


def span_id(state: State, name: str) -> str:
    """The span id of the task, tool call or model call with this id."""
    return digest(state.id, name)[:16]


def traceparent(state: State, name: str) -> str:
    return f"00-{state.trace}-{span_id(state, name)}-01"

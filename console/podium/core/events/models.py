"""Events about model calls and a thread's history."""

from podium.core.events.base import (
    Event,
)
from podium.core.messages import Message, Usage


class ModelRequested(Event):
    """A model call begins. Its two blobs and the thread at this point give the whole request."""

    type: str = "model.requested"
    id: str
    task: str
    model: str
    system: str
    tools: str | None = None
    text: str | None = None
    """A blob sent in place of the thread, when asking for a summary."""
    temperature: float | None = None
    window: int = 0
    reserved: Usage | None = None
    """Reserved from the budgets until the reply gives the real usage."""
    max_tokens: int | None = None
    """Set when a budget allows less than the model could write."""


class ModelReplied(Event):
    """A model's reply, with its tool calls."""

    type: str = "model.replied"
    id: str
    task: str
    message: Message
    usage: Usage
    discarded: bool = False
    """A budget truncated the reply. It is paid for, but not used."""
    cut: bool = False
    """The answer stopped at the model's output limit. The next reply, if any, continues it."""


class ModelFailed(Event):
    """A model call fails."""

    type: str = "model.failed"
    id: str
    task: str
    error: str
    code: str = "model_error"
    """The kind of failure, for logs and traces, which carry no text."""


class HistoryMasked(Event):
    """Long tool output in the thread's first `upto` messages is no longer sent."""

    type: str = "history.masked"
    task: str
    upto: int


class HistoryCompacted(Event):
    """A summary takes the place of earlier messages."""

    type: str = "history.compacted"
    task: str
    upto: int
    summary: str

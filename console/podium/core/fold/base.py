"""Bookkeeping that several kinds of event share."""

from collections.abc import Callable
from typing import Any

from podium.core.events import Event
from podium.core.state import State, Task

Handlers = dict[type[Event], Callable[[State, Any], None]]


def tick(state: State, task: Task, change: int, now: float) -> None:
    state.clock.shift(change, now)
    for each in state.lineage(task):
        each.clock.shift(change, now)


def close_request(state: State, request_id: str, now: float) -> None:
    request = state.requests.pop(request_id)
    task = state.tasks[request.task]
    task.requests.remove(request_id)
    if request.held:
        tick(state, task, +1, now)
    if request.kind == "limit":
        for name in state.awake:
            if state.tasks[name].waits_on == request_id:
                state.tasks[name].waits_on = None


def end_segment(state: State, task: Task, now: float) -> None:
    if not task.working:
        return
    for request_id in [name for name in task.requests if state.requests[name].held]:
        close_request(state, request_id, now)
    if task.exchange:
        exchange = state.exchanges[task.exchange]
        exchange.error, exchange.ended, task.exchange = "Stopped before the reply.", now, None
    task.working = False
    del state.working[task.id]
    tick(state, task, -1, now)
    for each in state.lineage(task):
        each.busy -= 1


def wake(state: State, task: Task) -> None:
    state.unstarted.pop(task.id, None)
    state.awake[task.id] = None


def deliver(state: State, task: Task) -> None:
    """Move queued messages into the thread, unless that would separate a request or call from its answer."""
    if task.thread and not task.answering and not task.exchange:
        state.threads[task.thread].messages.extend(task.inbox)
        task.inbox.clear()
        task.relayed.clear()

"""Measures the parts of an agent's prompt."""

import json
from dataclasses import dataclass

from podium.core import events as ev
from podium.core import model_context
from podium.core.errors import UsageError
from podium.core.state import MAIN_THREAD, State
from podium.journal.run_log import RunLog


@dataclass(frozen=True)
class ContextUsage:
    """What fills the next prompt of one agent."""

    agent: str
    model: str
    window: int
    measured: int
    """Tokens as the provider last counted them; 0 if it has not."""
    parts: dict[str, int]
    """The size of each part, in characters."""
    tools: tuple[str, ...]
    why: dict[str, str]


async def context_usage(log: RunLog, model: str | None, task_id: str | None = None) -> ContextUsage:
    """Measure a task's prompt, or the latest turn's. `model` is reported if none has been called yet."""
    state = log.state
    routed = (task for task in reversed(state.tasks.values()) if task.route and task.thread)
    task = next((t for t in routed if t.id == task_id or not (task_id or t.parent)), None)
    if task is None or task.route is None:
        raise UsageError("No prompt has been put together yet. Send a message first.")
    thread = state.threads[task.thread or MAIN_THREAD]
    request = _last_request(state, task.thread)
    parts = {f"system: {name}": size for name, size in task.route.sizes.items()}
    parts["tool schemas"] = len((request and request.tools and await log.blob(request.tools)) or b"")
    names = {"user": "your messages", "assistant": "replies and calls", "tool": "tool results"}
    for index, message in enumerate(model_context.current(thread)):
        name = "summary" if thread.cut and not index else names[message.role]
        size = len(message.content) + sum(len(json.dumps(call.arguments)) for call in message.calls)
        parts[name] = parts.get(name, 0) + size
        for attached in (each for each in message.attachments if each.kind != "image"):
            name = "recalled memory" if attached.kind == "memory" else "attachments"
            parts[name] = parts.get(name, 0) + len(await log.blob(attached.blob) or b"")
    model, window = (request.model, request.window) if request else (model or "", 0)
    parts = {name: size for name, size in parts.items() if size}
    return ContextUsage(task.doer, model, window, thread.measured, parts, tuple(thread.tools), task.route.why)


def _last_request(state: State, thread: str) -> ev.ModelRequested | None:
    requests = (each.request for each in reversed(state.exchanges.values()) if each.thread == thread)
    return next((request for request in requests if request.text is None), None)

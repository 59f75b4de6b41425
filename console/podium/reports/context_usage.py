"""Measures the parts of an agent's prompt."""

import json
from dataclasses import dataclass

from podium.core import events as ev
from podium.core import model_context
from podium.core.errors import UsageError
from podium.core.state import MAIN_THREAD, State
from podium.journal.run_log import RunLog
from podium.workspace.instructions.selection import LABEL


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
    instructions: dict[str, int]
    """The characters that each instruction file adds, by where it came from."""


async def context_usage(log: RunLog, model: str | None, task_id: str | None = None) -> ContextUsage:
    """Measure a task's prompt, or the latest turn's. `model` is reported if none has been called yet."""
    state = log.state
    routed = (task for task in reversed(state.tasks.values()) if task.route and task.thread)
    task = next((t for t in routed if t.id == task_id or not (task_id or t.parent)), None)
    if task is None or task.route is None:
        raise UsageError("No prompt has been put together yet. Send a message first.")
    thread = state.threads[task.thread or MAIN_THREAD]
    request = _last_request(state, task.thread)
    sizes = task.route.sizes.items()
    files = {name.removeprefix(LABEL): size for name, size in sizes if name.startswith(LABEL)}
    parts = {f"system: {name}": size for name, size in sizes if not name.startswith(LABEL)}
    parts["tool schemas"] = len((request and request.tools and await log.blob(request.tools)) or b"")
    names = {"user": "your messages", "assistant": "replies and calls", "tool": "tool results"}
    for index, message in enumerate(model_context.current(thread)):
        name = "summary" if thread.cut and not index else names[message.role]
        size = len(message.content) + sum(len(json.dumps(call.arguments)) for call in message.calls)
        parts[name] = parts.get(name, 0) + size
        for attached in (each for each in message.attachments if each.kind != "image"):
            size = len(await log.blob(attached.blob) or b"")
            if attached.label.startswith(LABEL):
                files[attached.label.removeprefix(LABEL)] = size
            else:
                name = "recalled memory" if attached.kind == "memory" else "attachments"
                parts[name] = parts.get(name, 0) + size
    parts["instructions"] = sum(files.values())
    model, window = (request.model, request.window) if request else (model or "", 0)
    parts = {name: size for name, size in parts.items() if size}
    return ContextUsage(
        task.doer, model, window, thread.measured, parts, tuple(thread.tools), task.route.why, files
    )


def _last_request(state: State, thread: str) -> ev.ModelRequested | None:
    requests = (each.request for each in reversed(state.exchanges.values()) if each.thread == thread)
    return next((request for request in requests if request.text is None), None)

"""Which of a task's calls may go next, and the request for a call whose outcome is unknown."""

import hashlib
import json
import posixpath
from typing import Any

from podium.core import events as ev
from podium.core.state import Call, State, Task

SHELL = "shell__run"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def next_call_id(state: State, offset: int = 0) -> str:
    return f"c{len(state.calls) + 1 + offset}"


def request_id(task: Task) -> str:
    """The id of the task's next request that belongs to no call."""
    return f"r{task.number}-{task.asked + 1}"


def _path(call: Call) -> str | None:
    path = call.arguments.get("path") if call.tool.startswith("files__") else None
    return posixpath.normpath(path) if isinstance(path, str) else None


def movable(state: State, task: Task) -> Call | None:
    """The first call that the gate can advance.

    Calls take effect in the model's order, but all can await approval at once, and if a person approves a
    later one first, it runs first. A call on a file waits for earlier calls on that file.
    """
    paths: set[str | None] = set()
    for call in (state.calls[name] for name in task.calls):
        if call.finish or call.child:
            continue
        path = _path(call)
        if path is None or path not in paths:
            if call.phase in ("new", "started"):
                return call
            if call.phase == "cleared" and (not paths or call.reply):
                return call
        paths.add(path)
    return None


def doubt(call: Call, cause: str, output: str = "") -> ev.RequestOpened:
    command = call.arguments.get("command") if call.tool == SHELL else None
    body = command if isinstance(command, str) else json.dumps(call.arguments, indent=2, ensure_ascii=False)
    return ev.RequestOpened(
        id=call.id,
        kind="unknown_outcome",
        task=call.task,
        call=call.id,
        title=f"{call.tool} may or may not have taken effect",
        why=f"{cause} Check its effect, then say done, retry or fail." + (f"\n{output}" if output else ""),
        view="command" if isinstance(command, str) else "json",
        body=body,
    )

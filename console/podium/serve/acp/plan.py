"""The latest turn's steps and checklists, as ACP's plan."""

from collections.abc import Iterator
from typing import Literal

from acp import schema as acp

from podium.core.state import State, Task
from podium.core.text import one_line
from podium.reports import summary

_Status = Literal["pending", "in_progress", "completed"]
_STATUSES: dict[str, _Status] = {
    "running": "in_progress",
    "waiting": "in_progress",
    "done": "completed",
    "completed": "completed",
    "skipped": "completed",
}
_WIDTH = 200


def entries(state: State) -> list[acp.PlanEntry]:
    if (root := state.root) is None:
        return []
    found = list(_checklist(state, root, ""))
    for task in summary.steps(state):
        if task.parent and task.number > root.number:
            name = summary.label(state, task)
            # The protocol has no such statuses, so the text says them.
            odd = f", {task.status}" if task.status in ("waiting", "failed", "skipped", "cancelled") else ""
            about = task.prompt or task.spec.task
            status = "running" if task.started and not task.end else task.status
            found.append(_entry(f"{name} ({task.doer}{odd})" + (f": {about}" if about else ""), status))
            found += _checklist(state, task, f"{name} › ") if task.thread != root.thread else ()
    return found


def _checklist(state: State, task: Task, prefix: str) -> Iterator[acp.PlanEntry]:
    if checklist := state.checklists.get(task.thread):
        yield from (_entry(prefix + item.text, item.status) for item in checklist.items)


def _entry(text: str, status: str) -> acp.PlanEntry:
    shown = _STATUSES.get(status, "pending")
    return acp.PlanEntry(content=one_line(text, _WIDTH), priority="medium", status=shown)

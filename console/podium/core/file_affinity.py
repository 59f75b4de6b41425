"""Where a run's files are, in a cluster. Its first write fixes the site: only workers there see it."""

from podium.core.calls import SHELL, movable
from podium.core.state import State, Task

SHARED = "shared storage"
"""The site of every worker that was started with --shared-workspace."""
WRITES = ("files__write", "files__edit", SHELL, "database__execute")
_ON_FILES = ("files__", "shell__", "database__")


def misplaced(state: State, task: Task, tool: str) -> bool:
    """Whether this segment would run at a site that does not hold the run's files."""
    return bool(state.site and task.site and task.site != state.site) and tool.startswith(_ON_FILES)


def next_tool(state: State, task: Task) -> str:
    """The tool that the task's next segment begins with, if that is known."""
    call = movable(state, task)
    return call.tool if call else (not task.calls and task.spec.tool) or ""


def site_for(state: State, task: Task) -> str | None:
    """The site where the task must run, or None if any worker will do."""
    if state.branch:
        return SHARED
    return state.site if task.wrote or next_tool(state, task).startswith(_ON_FILES) else None


def describe(site: str) -> str:
    if site == SHARED:
        return "This run's files are on shared storage, so its steps can move between workers."
    return f"This run's files are at {site} only, so the steps that use them stay on a worker there."

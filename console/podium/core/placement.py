"""Which worktree a task of a run with a branch works in."""

from podium.core.state import MAIN_WORKTREE, Graph, State, Task

_VERIFYING = ("check", "review", "debug", "setup", "merge")


def owner(state: State, task: Task) -> Task:
    """The task whose worktree this one uses, and whose commit takes in what this one changes.

    Verification works on the files that it verifies. What a step hands down is part of that step's work.
    """
    found = task
    for each in state.lineage(task):
        if each.role in _VERIFYING and each.parent:
            found = state.tasks[each.parent]
        elif each.kind == "agent" and each.parent:
            found = each
    return found


def worktree_name(state: State, task: Task) -> str | None:
    """None if the run has no branch. A task that has no worktree yet is taken to be in the run's own."""
    if not state.branch:
        return None
    worktree = owner(state, task).worktree
    return worktree.name if worktree else MAIN_WORKTREE


def runs_alone(state: State, task: Task) -> bool:
    """Whether no other task of its turn can work at the same time."""
    for each in state.lineage(task):
        if graph := state.graph_of(each):
            others = graph.current.keys() - graph.shape.descendants(each.step) - _ancestors(graph, each.step)
            if any(state.tasks[graph.current[step]].end != "skipped" for step in others):
                return False
        elif each.call and each.parent and len(state.tasks[each.parent].calls) > 1:
            return False
    return True


def _ancestors(graph: Graph, step: str) -> set[str]:
    found, todo = set[str](), [step]
    while todo:
        fresh = {edge.source for edge in graph.shape.incoming[todo.pop()]} - found
        found |= fresh
        todo += fresh
    return found


def merge_status(state: State, task: Task) -> str | None:
    """`queued`, `merging`, `conflicted`, `failed` (its check) or `merged`. None with nothing to merge."""
    probe = state.tasks.get(task.probe or "")
    if probe and probe.role == "merge" and not probe.end:
        return "merging" if probe.working else "queued"
    if task.merge and task.merge.outcome in ("conflicted", "failed"):
        return task.merge.outcome
    return "merged" if task.commits else None

"""Which worktree a task of a run with a branch works in."""

from podium.core.errors import UsageError
from podium.core.state import MAIN_WORKTREE, Graph, State, Task
from podium.core.steps import FlowBundle

NEEDS_WORKTREES = "Step '{}' has best_of, whose attempts need worktrees. Start the run with --worktree."
VERIFYING = ("check", "review", "debug", "setup", "merge")


def owner(state: State, task: Task) -> Task:
    """The task whose worktree this one uses, and whose commit takes in what this one changes.

    Verification works on the files that it verifies. What a step hands down is part of that step's work.
    """
    found = task
    for each in state.lineage(task):
        if each.role in VERIFYING and each.parent:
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


def shares_main(state: State, task: Task) -> bool:
    """Whether a task that writes may use the run's own worktree, which saves a checkout and a setup."""
    return not (task.graph and task.graph.kind == "best") and runs_alone(state, task)


def require_branch(flow: FlowBundle | None) -> None:
    """Refuse a flow that only a run with a branch can carry out."""
    for step in (step for each in flow.flows.values() for step in each.steps) if flow else ():
        if step.best_of > 1:
            raise UsageError(NEEDS_WORKTREES.format(step.step))


def contest(state: State, task: Task) -> Task | None:
    """The step with `best_of` that this task is an attempt of."""
    graph = state.graph_of(task)
    return state.tasks[task.parent] if graph and graph.kind == "best" and task.parent else None


def contending(state: State, task: Task) -> bool:
    """Whether it is an attempt of a step that has not chosen one yet."""
    step = contest(state, task)
    return step is not None and step.chosen is None


def in_merge_queue(state: State, task: Task) -> bool:
    """Whether it is a merge that may move the branch."""
    return task.role == "merge" and not contending(state, owner(state, task))

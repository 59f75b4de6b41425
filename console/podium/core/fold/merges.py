"""Events about worktrees and the merge queue."""

from podium.core import events as ev
from podium.core.fold import tally
from podium.core.fold.base import Handlers
from podium.core.state import Entry, State


def _opened(state: State, event: ev.WorktreeOpened) -> None:
    state.tasks[event.task].worktree = event


def _committed(state: State, event: ev.WorktreeCommitted) -> None:
    state.tasks[event.task].work = event


def _merge_started(state: State, event: ev.MergeStarted) -> None:
    assert state.branch is not None
    state.branch.moving = event


def _merge_finished(state: State, event: ev.MergeFinished) -> None:
    branch = state.branch
    assert branch is not None
    branch.moving = None
    branch.merges.append(event)
    # A replay snapshot may have dropped the task of a move that a later turn settles.
    task = state.tasks.get(event.task)
    if task:
        task.merge = event
    if event.outcome == "merged" and event.commit:
        branch.head = event.commit
        if task:
            task.commits.append(event.commit)
            task.work = None
            tally.merged(state, task, event)
            if task.worktree and task.worktree.seed and task.worktree.seed not in branch.seeds:
                branch.seeds.append(task.worktree.seed)


def _chosen(state: State, event: ev.AttemptChosen) -> None:
    step = state.tasks[event.task]
    step.chosen, state.tasks[event.attempt].probe = event, None
    text = f"Chose {state.tasks[event.attempt].step}. {event.why}"
    state.entries.append(Entry("info", event.seq, text, step.id))


HANDLERS: Handlers = {
    ev.WorktreeOpened: _opened,
    ev.WorktreeCommitted: _committed,
    ev.MergeStarted: _merge_started,
    ev.MergeFinished: _merge_finished,
    ev.AttemptChosen: _chosen,
}

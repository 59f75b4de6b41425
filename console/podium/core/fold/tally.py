"""Keeps each turn's `Tally` up to date, so that it is whole even in a trimmed replay snapshot."""

from collections.abc import Iterable

from podium.core import events as ev
from podium.core.known_checks import outcome_of_tests, ran_command, ran_tests
from podium.core.placement import contending, owner, worktree_name
from podium.core.state import MAIN_WORKTREE, Call, Checked, Spend, State, Tally, Task
from podium.core.text import one_line


def of(state: State, task: Task) -> Tally:
    *_, turn = state.lineage(task)
    turn.tally = turn.tally or Tally()
    return turn.tally


def spends(state: State, task: Task) -> tuple[Spend, ...]:
    """Every total that this task's spending counts towards."""
    return state.spend, task.spend, of(state, task).spend


def call_finished(state: State, call: Call, event: ev.CallFinished) -> None:
    task = state.tasks[call.task]
    # What is changed in a step's own worktree counts once it is merged.
    if worktree_name(state, task) in (None, MAIN_WORKTREE):
        _changed(of(state, task), event.changed)
    if task.role in ("check", "merge") and ran_command(call):
        _checked(state, task, call.arguments["command"], event.status == "done")
    elif ran_tests(call):
        _checked(state, task, call.arguments["command"], outcome_of_tests(call), reported=call.reported)


def answered(state: State, task: Task, event: ev.TaskAnswered) -> None:
    if task.role == "review":
        _checked(state, task, f"review by {task.doer}", event.ok)


def merged(state: State, task: Task, event: ev.MergeFinished) -> None:
    tally = of(state, task)
    tally.merged = True
    tally.files |= dict.fromkeys(event.files or task.changed)


def _changed(tally: Tally, paths: Iterable[str]) -> None:
    if fresh := dict.fromkeys(paths):
        tally.files |= fresh
        for check in tally.checks.values():
            check.stale |= not check.step


def _checked(state: State, task: Task, what: str, passed: bool | None, *, reported: bool = False) -> None:
    subject = owner(state, task)
    # A rival attempt that fails says nothing about the one that is chosen.
    if passed or not contending(state, subject):
        step, what = subject.step if subject.parent else "", one_line(what, 200)
        of(state, task).checks[f"{step} {what}"] = Checked(what, step, passed, reported)

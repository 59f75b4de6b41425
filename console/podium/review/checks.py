"""The checks and reviews that a run's work went through."""

from collections.abc import Collection
from dataclasses import dataclass

from podium.core.known_checks import outcome_of_tests
from podium.core.state import State


@dataclass(frozen=True)
class Check:
    step: str
    what: str
    """The command, or the kind of check."""
    passed: bool
    output: str


def checks(state: State, tasks: Collection[str] | None = None) -> list[Check]:
    """Those that reached a result, oldest first, for all tasks or for some."""
    found: list[tuple[int, Check]] = []
    for task in state.tasks.values():
        if task.role in ("check", "review") and task.outcome and (tasks is None or task.id in tasks):
            what = f"review by {task.doer}" if task.role == "review" else task.arguments["command"]
            step = state.tasks[task.parent or task.id].step
            found.append((task.outcome.seq, Check(step, what, task.outcome.ok, task.outcome.result)))
    latest = {
        (call.task, call.arguments["command"]): call
        for call in state.calls.values()
        if outcome_of_tests(call) is not None
    }
    for (name, command), call in latest.items():
        task = state.tasks[name]
        if task.role not in ("check", "merge") and (tasks is None or name in tasks):
            what = f"{command} ({'as reported' if call.reported else 'run'} by {call.agent})"
            found.append((call.seq, Check(task.step, what, call.status == "done", call.result)))
    for merge in state.branch.merges if state.branch else ():
        if tasks is not None and merge.task not in tasks:
            continue
        step = state.tasks[merge.task].step
        if merge.outcome == "conflicted":
            output = "\n".join(f"Conflict in {path}" for path in merge.conflicts)
            found.append((merge.seq, Check(step, "merge", False, output)))
        elif merge.call and merge.outcome != "abandoned":
            call = state.calls[merge.call]
            what = f"{call.arguments['command']} (on the merged result)"
            found.append((merge.seq, Check(step, what, merge.outcome != "failed", call.result)))
    return [check for _, check in sorted(found, key=lambda each: each[0])]

"""Checks, reviews and merges. A failure goes back to the executor, then to the debugger, then to a person."""

from podium.core import events as ev
from podium.core import placement
from podium.core.calls import SHELL, request_id
from podium.core.limits import REPAIRS
from podium.core.schedule.values import misfits
from podium.core.state import State, Task
from podium.core.steps import StepSpec
from podium.core.text import as_data, clip, counted

DEBUGGER = "debugger"
_EVIDENCE_CHARS = 12_000
_CHOICES = "Approve one more round, answer with advice, reject to fail it, or resolve done to accept."
_MERGE_CHOICES = "Approve one more round, answer with advice, or reject to fail it. Nothing of it is merged."


def advance(state: State, task: Task) -> list[ev.Event]:
    """The next move for a task that has answered; none when the answer stands."""
    if task.spec.fans_out:
        return []
    probe = state.tasks[task.probe] if task.probe else None
    if not probe and (errors := misfits(state, task)):
        return [_repair(task, errors)]
    if probe and probe.role == "merge":
        return [] if probe.end == "completed" else [_send_back(state, task, probe)]
    # A person may accept what fails its own check or review, but not what cannot be merged.
    if not (task.reply and task.reply.choice == "done") and (events := _examine(state, task, probe)):
        return events
    return [subtask(task, "merge", tool="merge")] if task.worktree and task.worktree.writes else []


def _repair(task: Task, errors: list[str]) -> ev.Event:
    """Send back an answer of the wrong shape, or fail the attempt once the repairs are used."""
    listed = "\n".join(f"- {error}" for error in errors)
    if task.kind == "agent" and task.repairs < REPAIRS:
        text = (
            f"Your answer does not fit its schema:\n{listed}\n"
            "Give the whole answer again, corrected, as JSON only. Do not repeat any work that is done."
        )
        return ev.TaskReopened(task=task.id, why="repair", text=text)
    after = f" after {counted(task.repairs, 'repair')}" if task.repairs else ""
    return ev.TaskAnswered(
        task=task.id, ok=False, result=f"The result does not fit its schema{after}:\n{listed}"
    )


def _examine(state: State, task: Task, probe: Task | None) -> list[ev.Event]:
    if probe and probe.role != "debug" and probe.end != "completed":
        return [_send_back(state, task, probe)]
    stage = probe.role if probe else "debug"
    contest = placement.contest(state, task)
    if contest and contest.chosen and not probe and task.outcome and task.outcome.seq < contest.chosen.seq:
        stage = "review" if contest.chosen.accepted else "check"
    if stage == "debug" and task.check:
        return [
            subtask(task, "check", tool=SHELL, arguments={"command": task.check}, timeout=task.spec.timeout)
        ]
    if stage != "review" and task.spec.review and not placement.contending(state, task):
        prompt = [
            "Review this work against its task. Check its claims where you can, then call `verdict`.",
            *_work(state, task),
        ]
        return [subtask(task, "review", agent=task.spec.review, task="\n\n".join(prompt))]
    return []


def note(state: State, task: Task) -> str:
    """The result with what verification adds to it; empty if that adds nothing."""
    assert task.outcome is not None
    if task.spec.result_schema is not None:
        return ""
    last = [state.tasks[name] for name in task.children[-4:]]
    fixes = [
        each for each in last if each.role == "debug" and each.outcome and each.outcome.seq > task.outcome.seq
    ]
    return f"{task.outcome.result}\n\nThen the debugger: {fixes[-1].result}" if fixes else ""


def _work(state: State, task: Task) -> list[str]:
    assert task.outcome is not None
    parts = [
        as_data("task", task.prompt or task.step),
        as_data("result", note(state, task) or task.outcome.result),
    ]
    changed = dict.fromkeys(path for each in state.subtree(task) for path in each.changed)
    return parts + ([f"Files changed: {clip(', '.join(changed), 4000)}"] if changed else [])


def subtask(owner: Task, role: ev.Role, **fields: object) -> ev.TaskOpened:
    spec = StepSpec.model_validate({"step": f"{owner.step}:{role}", **fields})
    return ev.TaskOpened(
        task=f"{owner.id}/{role}#{len(owner.children) + 1}", parent=owner.id, role=role, spec=spec
    )


def _send_back(state: State, task: Task, probe: Task) -> ev.Event:
    causes = {"check": f"The check `{task.check}` failed", "merge": "The work could not be merged"}
    what = causes.get(probe.role, f"{probe.doer} sent the result back")
    evidence = f"{what}:\n{as_data('evidence', clip(probe.result, _EVIDENCE_CHARS))}"
    if probe.outcome is None or probe.outcome.final:
        text = f"Its {probe.role} could not be made: {probe.result}"
        return ev.TaskAnswered(task=task.id, ok=False, result=text, final=True)
    if task.kind != "agent" or placement.contending(state, task):
        return ev.TaskAnswered(
            task=task.id, ok=False, result=f"{what}: {clip(probe.result, _EVIDENCE_CHARS)}"
        )
    rounds = state.limits.rework
    # Under `--until`, the run's budget is the only limit.
    if task.round >= rounds + task.extra_rounds and not (task.began and task.began.turn.until):
        merging = probe.role == "merge"
        return ev.RequestOpened(
            id=request_id(task),
            kind="limit",
            topic="merge" if merging else "rework",
            task=task.id,
            title=f"Step '{task.step}' still fails after {counted(task.round, 'round')} of rework",
            why=_MERGE_CHOICES if merging else _CHOICES,
            body=f"{what}:\n{clip(probe.result, _EVIDENCE_CHARS)}",
        )
    if task.round == rounds - 1 and rounds > 1 and task.agent != DEBUGGER:
        prompt = [
            f"{task.doer} could not get this work to pass. Find the cause and fix it.",
            *_work(state, task),
        ]
        return subtask(task, "debug", agent=DEBUGGER, task="\n\n".join([*prompt, evidence]))
    # The new result replaces the old, for later steps and as the commit's message.
    ask = "Fix it, then give your result again, for the whole task and not only this fix."
    return ev.TaskReopened(task=task.id, why="rework", text=f"{evidence}\n{ask}")

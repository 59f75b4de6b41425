"""Checks and reviews. A failure goes back to the executor, then to the debugger, then to a person."""

from podium.core import events as ev
from podium.core.calls import SHELL, request_id
from podium.core.state import State, Task
from podium.core.steps import StepSpec
from podium.core.text import as_data, clip, counted

DEBUGGER = "debugger"
_EVIDENCE_CHARS = 12_000


def advance(state: State, task: Task) -> list[ev.Event]:
    """The next move for a task that has answered; none when the answer stands."""
    if task.spec.for_each is not None or (task.reply and task.reply.choice == "done"):
        return []
    probe = state.tasks[task.probe] if task.probe else None
    if probe and probe.role != "debug" and probe.end != "completed":
        return [_send_back(state, task, probe)]
    stage = probe.role if probe else "debug"
    if stage == "debug" and task.check:
        return [
            _open(task, "check", tool=SHELL, arguments={"command": task.check}, timeout=task.spec.timeout)
        ]
    if stage != "review" and task.spec.review:
        prompt = [
            "Review this work against its task. Check its claims where you can, then call `verdict`.",
            *_work(state, task),
        ]
        return [_open(task, "review", agent=task.spec.review, task="\n\n".join(prompt))]
    return []


def note(state: State, task: Task) -> str:
    """The result with what verification adds to it; empty if that adds nothing."""
    assert task.outcome is not None
    last = [state.tasks[name] for name in task.children[-3:]]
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


def _open(owner: Task, role: ev.Role, **fields: object) -> ev.TaskOpened:
    spec = StepSpec.model_validate({"step": f"{owner.step}:{role}", **fields})
    return ev.TaskOpened(
        task=f"{owner.id}/{role}#{len(owner.children) + 1}", parent=owner.id, role=role, spec=spec
    )


def _send_back(state: State, task: Task, probe: Task) -> ev.Event:
    what = (
        f"The check `{task.check}` failed" if probe.role == "check" else f"{probe.doer} sent the result back"
    )
    evidence = f"{what}:\n{as_data('evidence', clip(probe.result, _EVIDENCE_CHARS))}"
    if probe.outcome is None or probe.outcome.final:
        text = f"Its {probe.role} could not be made: {probe.result}"
        return ev.TaskAnswered(task=task.id, ok=False, result=text, final=True)
    if task.kind != "agent":
        return ev.TaskAnswered(
            task=task.id, ok=False, result=f"{what}: {clip(probe.result, _EVIDENCE_CHARS)}"
        )
    rounds = state.limits.rework
    # Under `--until`, the run's budget is the only limit.
    if task.round >= rounds + task.extra_rounds and not (task.began and task.began.turn.until):
        return ev.RequestOpened(
            id=request_id(task),
            kind="limit",
            topic="rework",
            task=task.id,
            title=f"Step '{task.step}' still fails after {counted(task.round, 'round')} of rework",
            why="Approve one more round, answer with advice, reject to fail it, or resolve done to accept.",
            body=f"{what}:\n{clip(probe.result, _EVIDENCE_CHARS)}",
        )
    if task.round == rounds - 1 and rounds > 1 and task.agent != DEBUGGER:
        prompt = [
            f"{task.doer} could not get this work to pass. Find the cause and fix it.",
            *_work(state, task),
        ]
        return _open(task, "debug", agent=DEBUGGER, task="\n\n".join([*prompt, evidence]))
    return ev.TaskReopened(
        task=task.id, why="rework", text=f"{evidence}\nFix it, then give your result again."
    )

"""A step with `best_of`: its attempts wait once they pass their checks, and one is chosen to be merged."""

import re

from podium.core import events as ev
from podium.core.schedule import verify
from podium.core.state import State, Task
from podium.core.text import as_data, clip

_REVIEW_CHARS = 90_000
_NAMED = re.compile(r"(?i)attempt\W{0,3}(\d+)|\A\W*(\d+)\b")


def advance(state: State, step: Task, *, overruled: bool) -> list[ev.Event]:
    assert step.graph is not None
    attempts = [state.tasks[name] for name in step.graph.current.values()]
    if step.chosen:
        if step.open_children:
            return []
        winner = state.tasks[step.chosen.attempt]
        ok = winner.end == "completed"
        return [ev.TaskAnswered(task=step.id, ok=ok, result=winner.result, final=overruled and not ok)]
    passed = [attempt for attempt in attempts if not attempt.end]
    if not passed:
        causes = (f"{each.step} {each.end}: {clip(each.result, 2000)}" for each in attempts)
        text = "\n".join([f"None of the {len(attempts)} attempts passed.", *causes])
        return [ev.TaskAnswered(task=step.id, ok=False, result=text, final=overruled)]
    if step.open_children > len(passed) or not all(_waits(state, attempt) for attempt in passed):
        return []
    smallest = min(passed, key=_size)
    if len(passed) == 1:
        return [_choose(step, smallest, "It alone passed.")]
    if not step.spec.review:
        return [_choose(step, smallest, f"It has the smallest diff of the {len(passed)} that passed.")]
    review = state.tasks[step.probe] if step.probe else None
    if review is None:
        return [verify.subtask(step, "review", agent=step.spec.review, task=_brief(state, attempts, passed))]
    named = _NAMED.search(review.result)
    numbered = {str(attempts.index(attempt) + 1): attempt for attempt in passed}
    winner = numbered.get(named[1] or named[2], smallest) if named else smallest
    # A winner that was not accepted is reviewed by itself, and goes through the rounds of rework.
    why = f"{review.doer}: {clip(review.result, 2000)}"
    return [_choose(step, winner, why, accepted=review.end == "completed" and bool(named))]


def _waits(state: State, attempt: Task) -> bool:
    answered = attempt.outcome and attempt.outcome.ok and not attempt.open_children and not attempt.stop
    return bool(answered) and not verify.advance(state, attempt)


def _size(attempt: Task) -> tuple[bool, int]:
    """An attempt that changed nothing comes last, or doing nothing would always win."""
    lines = attempt.work.lines if attempt.work else 0
    return not lines, lines


def _choose(step: Task, attempt: Task, why: str, *, accepted: bool = False) -> ev.AttemptChosen:
    return ev.AttemptChosen(task=step.id, attempt=attempt.id, why=why, accepted=accepted)


def _brief(state: State, attempts: list[Task], passed: list[Task]) -> str:
    share = _REVIEW_CHARS // len(passed)
    parts = [
        "Several attempts at this task passed its checks. Your files do not hold their changes. Compare "
        "them, then call `verdict` and begin the feedback with the best one, as in 'Attempt 2: …'. "
        "Accept it, unless even the best needs more work.",
        as_data("task", passed[0].prompt or passed[0].step),
    ]
    for attempt in passed:
        assert attempt.outcome is not None
        trial = state.tasks[attempt.probe] if attempt.probe else None
        patch = trial.result if trial and trial.role == "merge" else ""
        text = f"{clip(attempt.outcome.result, share // 4)}\n\n{clip(patch, share) or 'It changed no file.'}"
        parts.append(as_data("step_result", text, attempt=str(attempts.index(attempt) + 1)))
    return "\n\n".join(parts)

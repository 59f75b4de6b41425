"""A review by an agent that has no `verdict` tool."""

import json
from contextlib import suppress

from podium.core import events as ev
from podium.core.state import Task
from podium.core.templates import parse_data

INSTRUCTION = (
    'You have no `verdict` tool. Reply with only this JSON: {"accept": true or false, "feedback": "why"}'
)
_TRIES = 50


def read(task: Task, text: str, *, ok: bool) -> ev.TaskAnswered:
    """The outcome of a review from its agent's answer. A review with no verdict is not tried again."""
    verdict = (parse_data(text) or _closing_object(text)) if ok else None
    if isinstance(verdict, dict) and isinstance(accepted := verdict.get("accept"), bool):
        feedback = str(verdict.get("feedback") or ("Accepted." if accepted else "Not accepted."))
        return ev.TaskAnswered(task=task.id, ok=accepted, result=feedback)
    return ev.TaskAnswered(task=task.id, ok=False, result=f"{task.doer} gave no verdict: {text}", final=True)


def _closing_object(text: str) -> object:
    """The JSON object that the text ends with. Agents often say something first."""
    at = len(text)
    for _ in range(_TRIES):
        if (at := text.rfind("{", 0, at)) < 0:
            break
        with suppress(ValueError, RecursionError):
            return json.loads(text[at:])
    return None

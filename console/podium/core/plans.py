"""Reading the plan that a model wrote."""

from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from podium.core import schemas
from podium.core.graph import flaws
from podium.core.limits import MAX_PLAN_STEPS
from podium.core.steps import StepSpec

KEYS = (
    "step",
    "agent",
    "task",
    "needs",
    "approve",
    "check",
    "review",
    "retries",
    "timeout",
    "exclusive",
    "best_of",
    "rivals",
    "schema",
)


class BadPlan(Exception):
    pass


def parse(arguments: dict[str, Any], finished: Collection[str] = ()) -> tuple[StepSpec, ...]:
    """`finished` names the steps that earlier plans completed, which this one may need."""
    given = arguments.get("steps")
    if not isinstance(given, list) or not all(isinstance(step, dict) for step in given):
        raise BadPlan('`steps` must be a list of objects like {"step": "id", "agent": "name", "task": "…"}.')
    steps = tuple(_step(number, step) for number, step in enumerate(given, 1))
    if found := flaws(steps, limit=MAX_PLAN_STEPS, finished=finished):
        raise BadPlan(" ".join(flaw.message for flaw in found[:10]))
    return steps


def _step(number: int, given: dict[str, Any]) -> StepSpec:
    fields = {key: value for key, value in given.items() if value not in (None, "")}
    if extra := [key for key in fields if key not in KEYS]:
        raise BadPlan(f"Step {number} has the unknown key '{extra[0]}'. A step may have: {', '.join(KEYS)}.")
    if missing := [key for key in KEYS[:3] if key not in fields]:
        raise BadPlan(f"Step {number} lacks '{missing[0]}'. Every step needs step, agent and task.")
    needs = fields.get("needs", [])
    fields["needs"] = [str(need) for need in (needs if isinstance(needs, list) else [needs])]
    fields["step"] = str(fields["step"])
    try:
        spec = StepSpec.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadPlan(f"Step {number}, '{first['loc'][0]}': {first['msg']}.") from error
    if isinstance(spec.approve, str):
        raise BadPlan(f"Step {number}, 'approve': it must be true or false.")
    if spec.result_schema is not None and (flaw := schemas.flaw(spec.result_schema)):
        raise BadPlan(f"Step {number}, 'schema': {flaw}")
    return spec

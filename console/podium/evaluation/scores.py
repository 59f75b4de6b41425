"""An evaluation's results as JSON, and their comparison with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from podium.core.errors import UsageError
from podium.evaluation.cases import Case
from podium.evaluation.trial import Trial
from podium_servers.shared.text_encoding import decode


class Earlier(BaseModel):
    """What is read of a case's result in a baseline."""

    name: str
    passed: bool
    pass_rate: float
    cost: float | None
    seconds: float


def read_baseline(path: Path) -> dict[str, Earlier]:
    advice = f"Make one with: podium eval … --json > {path}"
    try:
        found = TypeAdapter(list[Earlier]).validate_json(decode(path.read_bytes()).text)
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}. {advice}") from error
    except ValidationError as error:
        raise UsageError(f"{path} is not the output of `podium eval --json`. {advice}") from error
    return {each.name: each for each in found}


def score(case: Case, trials: Sequence[Trial], baseline: Mapping[str, Earlier] | None) -> dict[str, Any]:
    """A case passes if every trial does. `cost` and `seconds` are means."""
    shown = next((trial for trial in trials if not trial.passed), trials[0])
    costs = [trial.cost for trial in trials if trial.cost is not None]
    rate = fmean(trial.passed for trial in trials)
    result = {
        "name": case.name,
        "input": case.input,
        "passed": shown.passed,
        "pass_rate": rate,
        "why": shown.why,
        "run": shown.run,
        "answer": shown.answer,
        "cost": fmean(costs) if costs else None,
        "seconds": round(fmean(trial.seconds for trial in trials), 3),
        "trials": [asdict(trial) for trial in trials],
    }
    if baseline is None:
        return result
    if (before := baseline.get(case.name)) is None:
        return result | {"change": "new", "baseline": None}
    change = "regressed" if rate < before.pass_rate else "improved" if rate > before.pass_rate else "same"
    return result | {"change": change, "baseline": before.model_dump(exclude={"name"})}

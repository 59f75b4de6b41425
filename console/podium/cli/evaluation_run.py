"""Drives an evaluation, and prints its table."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from podium.cli import bootstrap, headless, output
from podium.core.text import counted, one_line
from podium.evaluation.cases import Case, read_cases
from podium.evaluation.scores import read_baseline, score
from podium.evaluation.trial import Setup, Trial, evaluate

Scored = dict[str, Any]
_FIGURES: dict[str, Callable[[float], str]] = {"cost": "${:.4f}".format, "seconds": "{:.1f}".format}


async def drive(path: str, setup: Setup, baseline: str | None, *, as_json: bool) -> int:
    """Returns the exit code."""
    cases = read_cases(Path(path))
    earlier = read_baseline(Path(baseline)) if baseline else None
    stopped = headless.stop_on_signal()
    work: asyncio.Future[Any] = asyncio.ensure_future(evaluate(bootstrap.workspace(), cases, setup, _report))
    await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
    if work.cancel():
        await asyncio.wait([work])
        output.error(f"Stopped: {stopped.result()} The model's replies so far are in the cache.")
        return 1
    scored = [score(case, trials, earlier) for case, trials in zip(cases, work.result(), strict=True)]
    if as_json:
        output.data(scored)
    else:
        columns = ("case", "passed", *["change"] * (earlier is not None), *_FIGURES, "run")
        output.listing([_row(each) for each in scored], columns, as_json=False, empty="")
    output.note(_totals(scored))
    return 0 if all(each["passed"] for each in scored) else 1


def _report(case: Case, trial: Trial) -> None:
    output.note(f"✓ {one_line(case.name)}" if trial.passed else f"✗ {one_line(case.name)}: {trial.why}")


def _row(scored: Scored) -> dict[str, Any]:
    trials, before = scored["trials"], scored.get("baseline")
    row = {
        "case": scored["name"],
        "passed": f"{sum(trial['passed'] for trial in trials)}/{len(trials)}",
        "change": scored.get("change"),
        "run": scored["run"],
    }
    for name, show in _FIGURES.items():
        values = [trial[name] for trial in trials if trial[name] is not None]
        spread = f" ({show(min(values))} to {show(max(values))})" if len(values) > 1 else ""
        was = f", was {show(before[name])}" if before and before[name] is not None else ""
        row[name] = f"{show(scored[name])}{spread}{was}" if values else None
    return row


def _totals(scored: Sequence[Scored]) -> str:
    trials = [trial for each in scored for trial in each["trials"]]
    calls, cached = (sum(trial[name] for trial in trials) for name in ("model_calls", "cached_calls"))
    lines = [
        f"{sum(each['passed'] for each in scored)} of {counted(len(scored), 'case')} passed. "
        f"{counted(calls, 'model call')}, {cached:,} from the cache."
    ]
    if compared := [each for each in scored if each.get("baseline")]:
        changes = [each["change"] for each in compared]
        parts = [f"{changes.count(change)} {change}" for change in ("regressed", "improved")]
        for name, show in _FIGURES.items():
            now = sum(each[name] or 0 for each in compared)
            if was := sum(each["baseline"][name] or 0 for each in compared):
                parts.append(f"{name} {show(now)} ({now / was - 1:+.0%})")
        lines.append(f"Against the baseline: {', '.join(parts)}.")
    return "\n".join(lines)

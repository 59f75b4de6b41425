"""Cost, failure rate and latency over many runs. It sums their stored tallies, so it folds almost none."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from podium.journal.base import Journal

Grouping = Literal["agent", "model", "flow"]
PERIODS = 14
_HOUR = 3600
_BARS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Figures:
    tasks: int
    failure_rate: float | None
    model_calls: int
    tokens: int
    cost: float | None
    """Of the calls whose price is known. None if there were none."""
    latency: float | None
    """The mean working time of a task, in seconds."""


@dataclass(frozen=True)
class Group:
    name: str
    total: Figures
    periods: dict[float, Figures]
    """The same for equal lengths of time, by their starts, oldest first."""


async def collect(
    journal: Journal, workspace: str | None, by: Grouping, since: float, now: float
) -> list[Group]:
    """One group for each agent, model or flow, the dearest first. `since` is rounded down to the hour."""
    stored = [text or await _fold(journal, run) for run, text in await journal.tallies(workspace, since)]
    earliest = since // _HOUR * _HOUR
    rows = [row for rows in json.loads(f"[{','.join(stored)}]") for row in rows if row[0] == by]
    start = earliest if since > 0 else min((row[2] for row in rows), default=now)
    length = _HOUR * max(1, math.ceil((now - start) / _HOUR / PERIODS))
    count = max(1, math.ceil((now - start) / length))
    grouped: dict[str, list[list[list[float]]]] = defaultdict(lambda: [[] for _ in range(count)])
    for _, name, hour, *values in rows:
        if hour >= start:
            grouped[name][min(int((hour - start) // length), count - 1)].append(values)
    groups = [
        Group(
            name,
            _figures([values for period in periods for values in period]),
            {start + index * length: _figures(period) for index, period in enumerate(periods)},
        )
        for name, periods in grouped.items()
    ]
    return sorted(groups, key=lambda group: (-(group.total.cost or 0), -group.total.tokens, group.name))


def plot(group: Group, figure: str) -> str:
    """One figure over time, as a line of bars. A period without a value is a dot."""
    values = [
        getattr(each, figure) if each.tasks or each.model_calls else None for each in group.periods.values()
    ]
    top = max(filter(None, values), default=1)
    return "".join("·" if value is None else _BARS[round(value / top * (len(_BARS) - 1))] for value in values)


def cells(figures: Figures) -> dict[str, str]:
    """The figures as text for a table."""
    rate, cost, latency = figures.failure_rate, figures.cost, figures.latency
    return {
        "tasks": f"{figures.tasks:,}",
        "failed": "-" if rate is None else f"{rate:.0%}",
        "calls": f"{figures.model_calls:,}",
        "tokens": f"{figures.tokens:,}",
        "cost": "-" if cost is None else f"${cost:.4f}",
        "latency": "-" if latency is None else f"{latency:.1f} s",
    }


def _figures(rows: list[list[float]]) -> Figures:
    tasks, failed, seconds, calls, tokens, cost, unpriced = map(sum, zip([0] * 7, *rows, strict=True))
    return Figures(
        tasks=int(tasks),
        failure_rate=round(failed / tasks, 4) if tasks else None,
        model_calls=int(calls),
        tokens=int(tokens),
        cost=round(cost, 8) if calls > unpriced else None,
        latency=round(seconds / tasks, 3) if tasks else None,
    )


async def _fold(journal: Journal, run: str) -> str:
    """The tally of a run that is still working, or that an earlier release stored."""
    from podium.core.tally import tally
    from podium.reports import summary

    return tally(await summary.load(journal, run))

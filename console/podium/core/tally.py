"""A run's work, added up by agent, model and flow for each hour. `podium stats` sums these across runs."""

import json
from collections import defaultdict

from podium.core.state import Exchange, State, Task

HOUR = 3600
_COLUMNS = ("tasks", "failed", "seconds", "model_calls", "tokens", "cost", "unpriced")


def tally(state: State) -> str:
    """A JSON array of rows: the grouping, the name, the hour's start, then a value for each of `_COLUMNS`.

    For an agent, `tasks` counts the tasks that it completed or failed. For a model it counts answered and
    failed requests, and for a flow its runs. What a fork copied is left to the original.
    """
    sums: dict[tuple[str, str, int], dict[str, float]] = defaultdict(lambda: dict.fromkeys(_COLUMNS, 0))
    born = state.forked.time if state.forked else 0.0

    def add(by: str, name: str, time: float, **values: float) -> None:
        if time > born:
            row = sums[by, name, int(time // HOUR) * HOUR]
            for column, value in values.items():
                row[column] += value

    for task in state.tasks.values():
        name = task.agent if task.kind == "agent" and task.role != "compact" else _flow(task)
        if name and task.ended and task.end in ("completed", "failed"):
            by, seconds = "agent" if task.kind == "agent" else "flow", task.clock.at(task.ended)
            add(by, name, task.ended, tasks=1, failed=task.end == "failed", seconds=seconds)
        if task.outside and (used := task.spend).model_calls:
            # Its usage is one sum, and what is unknown of it stays unpriced.
            spent = {"model_calls": used.model_calls, "tokens": used.tokens, "cost": used.cost or 0.0}
            spent["unpriced"] = used.model_calls * (used.cost is None)
            flows = {("flow", flow) for each in state.lineage(task) if (flow := _flow(each))}
            for by, name in {("agent", task.doer), ("model", task.doer), *flows}:
                add(by, name, task.ended or state.time, **spent)
    for exchange in state.exchanges.values():
        if (time := exchange.ended) is None:
            continue
        request, spent = exchange.request, _spent(exchange)
        seconds, failed = time - request.time, exchange.reply is None
        add("model", request.model, time, tasks=1, failed=failed, seconds=seconds, **spent)
        add("agent", exchange.agent, time, **spent)
        for flow in {name for each in state.lineage(state.tasks[request.task]) if (name := _flow(each))}:
            add("flow", flow, time, **spent)
    rows = [[*key, *(round(value, 8) for value in row.values())] for key, row in sums.items()]
    return json.dumps(rows, separators=(",", ":"))


def _flow(task: Task) -> str | None:
    return task.graph.name if task.graph and task.graph.kind == "flow" else None


def _spent(exchange: Exchange) -> dict[str, float]:
    if exchange.reply is None:
        return {}
    usage = exchange.reply.usage
    return {
        "model_calls": 1,
        "tokens": usage.tokens_in + usage.tokens_out,
        "cost": usage.cost or 0,
        "unpriced": usage.cost is None,
    }

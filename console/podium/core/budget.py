"""The limits that stop a run for a person, and how they are raised."""

import math

from podium.core import events as ev
from podium.core.calls import request_id
from podium.core.limits import REPEATS, Limits
from podium.core.messages import Usage
from podium.core.state import State, Task

RUN_WIDE = {"calls": "model calls", "tokens": "tokens", "cost": "dollars", "seconds": "seconds"}
LEAST_REPLY = 256
"""The smallest reply, in tokens, that the budgets must allow for a request to be sent."""


def over_budget(state: State, task: Task, wanted: Usage) -> ev.RequestOpened | None:
    """The request to open if one more model call would pass a limit. Calls in flight count as spent."""
    topic = _passed(state, [wanted, *_flying(state)])
    return run_limit(state, task, topic) if topic else None


def crowded(state: State, wanted: Usage) -> bool:
    """Whether a limit would be passed only because of calls in flight, which may use less than reserved."""
    return bool(_passed(state, [wanted, *_flying(state)])) and not _passed(state, [wanted])


def _flying(state: State) -> list[Usage]:
    names = filter(None, (state.tasks[each].exchange for each in state.working))
    return [state.exchanges[name].request.reserved or Usage() for name in names]


def reply_allowance(state: State, prompt: Usage, price_out: float | None) -> tuple[int, str] | None:
    """The most tokens for the next reply, and the budget that sets it. Running tasks share what is left."""
    needed, limits = _needed(state, [prompt, *_flying(state)]), state.limits
    left: dict[str, float] = {}
    if limits.tokens is not None:
        left["tokens"] = limits.tokens - needed["tokens"]
    if limits.cost is not None and price_out:
        left["cost"] = (limits.cost - needed["cost"]) / price_out
    sharing = max(1, len(state.working) - len(_flying(state)))
    return min(((max(LEAST_REPLY, int(n / sharing) - 1), topic) for topic, n in left.items()), default=None)


def shortfall(state: State) -> int:
    """The largest amount by which a provider's prompt count has exceeded our reservation."""
    if state.limits.tokens is None and state.limits.cost is None:
        return 0
    pairs = ((each.reply, each.request.reserved) for each in state.exchanges.values())
    return max([0, *(reply.usage.tokens_in - held.tokens_in for reply, held in pairs if reply and held)])


def _needed(state: State, held: list[Usage]) -> dict[str, float]:
    return {
        "calls": state.spend.model_calls + len(held),
        "tokens": state.spend.tokens + sum(usage.tokens_in + usage.tokens_out for usage in held),
        "cost": (state.spend.cost or 0.0) + sum(usage.cost or 0.0 for usage in held),
    }


def _passed(state: State, held: list[Usage]) -> str | None:
    for topic, amount in _needed(state, held).items():
        limit = getattr(state.limits, topic)
        if limit is not None and amount > limit:
            return topic
    return None


def run_limit(state: State, task: Task, topic: str) -> ev.RequestOpened:
    """The open request for this limit, or a new one."""
    limit = getattr(state.limits, topic)
    unit = RUN_WIDE[topic].removesuffix("s" if limit == 1 else "")
    short = "What is left would not cover another model call. " if topic in ("tokens", "cost") else ""
    return open_limit(state, topic) or ev.RequestOpened(
        id=request_id(task),
        kind="limit",
        topic=topic,
        task=task.id,
        title=f"The run has reached its limit of {limit:,.10g} {unit}",
        why=f"{short}Approve to raise it to {raised(state, topic):,.10g}, answer with a number, "
        "or reject to stop the run.",
    )


def open_limit(state: State, topic: str) -> ev.RequestOpened | None:
    return next((r for r in state.requests.values() if r.kind == "limit" and r.topic == topic), None)


def raised(state: State, topic: str) -> float:
    """Twice the limit, or twice what was spent, and enough for one more call."""
    spent = {
        "calls": state.spend.model_calls,
        "tokens": state.spend.tokens,
        "cost": state.spend.cost or 0,
        "seconds": int(state.clock.total),
    }[topic]
    floor = {"calls": 1, "tokens": 10_000, "cost": 0.1, "seconds": 1}[topic]
    return float(round(max(floor, 2 * max(getattr(state.limits, topic) or 0, spent)), 4))


def with_limit(limits: Limits, topic: str, value: float) -> Limits:
    return limits.model_copy(update={topic: int(value) if topic in ("calls", "tokens", "turns") else value})


def arrival_limit(state: State, root: Task) -> ev.RequestOpened | None:
    """The request to open if a served turn came back in a cycle, or through too many agents."""
    if root.approved or not (root.began and root.began.turn.origin and root.chain):
        return None
    *earlier, team = root.chain
    if team in earlier:
        title = "This task has come back in a cycle"
    elif len(earlier) > state.limits.hops:
        title = f"This task has passed the limit of {state.limits.hops} hops"
    else:
        return None
    return ev.RequestOpened(
        id=request_id(root),
        kind="limit",
        topic="hops",
        task=root.id,
        title=f"{title}: {' → '.join(root.chain)}",
        why="Approve to take it on all the same, or reject to fail it.",
        body=root.prompt,
    )


def task_limit(state: State, task: Task, max_turns: int | None) -> ev.RequestOpened | None:
    """The request to open if the task is going on too long, or in circles."""
    # A person who states a budget and no number of turns means the budget to govern.
    governed = "turns" not in state.stated and not state.stated.isdisjoint(RUN_WIDE)
    turns = max_turns or (math.inf if governed else state.limits.turns)
    if task.turns - task.extra_turns >= turns:
        topic, title = "turns", f"{task.doer} has taken {task.turns} turns without finishing"
    elif task.recent and _circling(task.recent):
        topic, title = "repeat", f"{task.doer} has made the same call {REPEATS} times with the same result"
    else:
        return None
    why = "Approve to let it go on, answer to give it advice, or reject to fail the task."
    return ev.RequestOpened(
        id=request_id(task), kind="limit", topic=topic, task=task.id, title=title, why=why
    )


def agent_cap(task: Task, max_tokens: float | None, max_cost: float | None) -> ev.RequestOpened | None:
    """The request to open if the task has spent what its agent may spend on one."""
    for topic, cap, spent, unit in (
        ("task_tokens", max_tokens, task.spend.tokens, "tokens"),
        ("task_cost", max_cost, task.spend.cost, "dollars"),
    ):
        if cap is not None and spent and spent - task.excused.get(topic, 0) >= max(cap, 1e-9):
            return ev.RequestOpened(
                id=request_id(task),
                kind="limit",
                topic=topic,
                task=task.id,
                title=f"{task.doer} has reached its cap of {cap:,.10g} {unit} for one task",
                why="Approve to let it spend as much again, answer to give it advice, "
                "or reject to fail the task.",
            )
    return None


def _circling(recent: list[str]) -> bool:
    """Whether the latest calls are one short sequence, repeated with the same results."""
    return any(recent[-size * REPEATS :] == recent[-size:] * REPEATS for size in (1, 2, 3))


def attempt_left(task: Task, now: float) -> float | None:
    """Seconds until the task's own timeout. A fan-out's timeout applies to each item instead."""
    if task.spec.timeout is None or task.spec.fans_out or task.outcome or not task.released:
        return None
    return task.spec.timeout - (task.clock.at(now) - task.attempt_began)


def task_left(state: State, task: Task, now: float) -> float:
    """Seconds until the first timeout that covers the task."""
    lefts = (attempt_left(each, now) for each in state.lineage(task))
    return min((left for left in lefts if left is not None), default=math.inf)


def run_left(state: State, now: float) -> float | None:
    return None if state.limits.seconds is None else state.limits.seconds - state.clock.at(now)

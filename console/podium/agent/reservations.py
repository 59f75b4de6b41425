"""Reserves tokens and cost from the run's budgets before each model call."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from podium.agent.task_context import Pause, TaskContext
from podium.core import budget
from podium.core import events as ev
from podium.core.messages import Usage
from podium.core.state import State
from podium.hooks import lifecycle
from podium.journal.waiting import until
from podium.models.types import ModelInfo

_CROWDED_SECONDS = 1.0


async def reserve(
    ctx: TaskContext, requested: ev.ModelRequested, info: ModelInfo, size: int, longest: int
) -> tuple[str, str]:
    """Journal the request. Return its id, and the budget that cuts its reply below `longest`, if any.

    Checking and reserving are one step, so parallel tasks cannot exceed a limit together.
    """
    limit: ev.RequestOpened | None = None
    state, topic, rate = ctx.state, "", info.rate(size)

    def held(reply: int) -> Usage:
        # At worst nothing is read from the provider's cache, and all is written to it.
        cost = size * max(rate.read, rate.cache_write or 0) + reply * rate.write if rate else None
        return Usage(tokens_in=size, tokens_out=reply, cost=cost)

    least = held(min(longest, budget.LEAST_REPLY))

    def decide(state: State) -> list[ev.Event]:
        nonlocal limit, topic
        if lifecycle.unscreened(ctx.hooks):
            raise lifecycle.Unscreened
        if limit := budget.over_budget(state, ctx.task, least):
            return [] if limit.id in state.requests or budget.crowded(state, least) else [limit]
        allowance = budget.reply_allowance(state, held(0), rate.write if rate else None)
        reply, topic = allowance if allowance and allowance[0] < longest else (longest, "")
        bounded = topic or (allowance and info.max_output is None)
        update = {"reserved": held(reply), "max_tokens": reply if bounded else None}
        return [requested.model_copy(update={"id": f"m{len(state.exchanges) + 1}", **update})]

    while not (recorded := await ctx.segment.record(decide)) and limit and limit.id not in state.requests:
        # Replies from other workers are seen only on the next attempt.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CROWDED_SECONDS):
                await until(ctx.segment.log, lambda: not budget.crowded(state, least))
    if limit:
        raise Pause(on=limit.id)
    assert isinstance(recorded[0], ev.ModelRequested)
    return recorded[0].id, topic


async def cut_short(ctx: TaskContext, discarded: ev.ModelReplied, topic: str) -> NoReturn:
    """Discard a reply that a budget truncated, and pause until a person raises the limit."""

    def decide(state: State) -> list[ev.Event]:
        limit = budget.run_limit(state, ctx.task, topic)
        return [discarded] if limit.id in state.requests else [discarded, limit]

    await ctx.segment.record(decide)
    limit = budget.open_limit(ctx.state, topic)
    raise Pause(on=limit.id if limit else None)

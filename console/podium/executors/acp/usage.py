"""Reads usage from the several places where agents report it."""

import math
from typing import Any

from acp import schema
from pydantic import ValidationError

from podium.core.messages import Usage


def counted(report: Any) -> Usage | None:
    """Token counts in the protocol's usual shape. None if there are none."""
    try:
        tokens = schema.Usage.model_validate(report)
    except ValidationError:
        return None
    return _usage(tokens) if tokens.total_tokens else None


def since(totals: Usage | None, update: schema.UsageUpdate) -> tuple[Usage, Usage] | None:
    """What a session's running totals have grown by, and the new totals.

    `used` is left out, as it is the size of the context and not what was spent.
    """
    old, cost = totals or Usage(), update.cost
    priced = cost and cost.currency.upper() == "USD" and 0 <= cost.amount < math.inf
    new = _usage(update.cumulative_usage) if update.cumulative_usage else old
    new = new.model_copy(update={"cost": cost.amount if cost and priced else old.cost})
    if new == old:
        return None
    # A total that has fallen was started afresh by a new process.
    restarted = new.tokens_in + new.tokens_out < old.tokens_in + old.tokens_out
    base, paid = Usage() if restarted else old, old.cost or 0.0
    growth = Usage(
        tokens_in=max(0, new.tokens_in - base.tokens_in),
        tokens_out=max(0, new.tokens_out - base.tokens_out),
        tokens_cached=max(0, new.tokens_cached - base.tokens_cached),
        cost=None if new.cost is None else new.cost - (paid if new.cost >= paid else 0.0),
    )
    return growth, new


def _usage(tokens: schema.Usage | schema.CumulativeUsage) -> Usage:
    written = min(tokens.output_tokens or 0, tokens.total_tokens)
    return Usage(
        tokens_in=tokens.total_tokens - written,
        tokens_out=written,
        tokens_cached=tokens.cached_read_tokens or 0,
    )

"""Budgets that a person can raise, and size limits that they cannot."""

from pydantic import ConfigDict, Field

from podium.core.record import Record

MAX_PLAN_STEPS = 200
MAX_FLOW_STEPS = 2_000
MAX_FAN_OUT = 2_000
MAX_PROMPT_CHARS = 2_000_000
INLINE_RESULT_CHARS = 24_000
"""A longer tool result is spilled to a blob, which the agent pages through."""
MAX_STEP_RESULT_CHARS = 1_000_000
REPAIRS = 2
"""How often an answer that does not fit its schema is sent back in one attempt."""
REPEATS = 4
"""This many identical calls with identical results, close together, stop a task for a person."""


class Limits(Record):
    model_config = ConfigDict(extra="forbid")

    parallel: int = Field(default=8, ge=1)
    """How many tasks work at once."""
    turns: int = Field(default=50, ge=1)
    """Model replies in one task. An agent's `max_turns` overrides it, and a stated budget lifts the
    default."""
    rework: int = Field(default=3, ge=0)
    """Rounds of checks and reviews of one step."""
    hops: int = Field(default=5, ge=0)
    """The depth of delegation."""
    calls: int = Field(default=500, ge=0)
    """Model replies in the whole run, summaries included."""
    tokens: int | None = Field(default=None, ge=0)
    """Tokens in and out, for the whole run."""
    cost: float | None = Field(default=None, ge=0)
    """US dollars for the whole run. Only models with a known price count, and you are warned of others."""
    seconds: float | None = Field(default=None, ge=0)
    """Seconds in which any part of the run worked. Work in hand is stopped at the limit."""
    stall: float = Field(default=600, gt=0)
    """Seconds without progress after which a task is shown as stalled. It is not stopped."""

"""The pieces in which every adapter streams a reply."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    """Counts as progress and as output. It is stored only if it is also in `ProviderItems`."""

    text: str


@dataclass(slots=True)
class ToolCallDelta:
    """More of the call at `index`. `name` and `arguments` are appended; the first `id` given is kept."""

    index: int
    id: str = ""
    name: str = ""
    arguments: str = ""
    provider: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class ProviderItems:
    """All that must be sent back to this model, such as signed reasoning. Replaces any earlier one."""

    fields: dict[str, Any]


@dataclass(slots=True)
class TokenUsage:
    """The totals so far, with 0 for unknown. `input` includes both cache counts. Replaces any earlier one."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None
    """US dollars, if the provider states what it billed."""


@dataclass(slots=True)
class Stop:
    reason: Literal["end", "length", "filtered"]
    detail: str = ""
    """The provider's reason for filtering."""


class KeepAlive:
    """A sign of life with nothing to show, such as a ping during hidden thinking. Extends the deadline."""


Delta = TextDelta | ReasoningDelta | ToolCallDelta | ProviderItems | TokenUsage | Stop | KeepAlive

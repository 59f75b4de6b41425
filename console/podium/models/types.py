"""The types of a model call: the request, the reply, and a model's limits and prices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from podium.core.messages import Message, ToolSpec, Usage
from podium.models.pricing import Rate

DEFAULT_WINDOW = 128_000


@dataclass(frozen=True)
class ModelRequest:
    model: str
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    last_resort: bool = True
    """False if a fallback model is configured. The request is then retried at most once."""
    response_schema: dict[str, Any] | None = None
    """A JSON schema that the reply's text must follow."""
    reasoning: str | None = None
    """One of `core.reasoning.LEVELS`. None leaves the provider's default."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """HTTP headers, which replace the adapter's own of the same name."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the request's JSON. `Models` adds the model's options to this and the two above."""
    schema: dict[str, Any] | None = None
    """A JSON Schema for the final answer. Ignored where the provider cannot enforce it beside tools."""


@dataclass(frozen=True)
class ModelReply:
    message: Message
    usage: Usage
    truncated: bool = False
    """The model stopped at its output limit."""


@dataclass(frozen=True)
class ModelInfo:
    name: str
    window: int = DEFAULT_WINDOW
    max_output: int | None = None
    native_tools: bool = True
    vision: bool = False
    small: bool = False
    """The model needs short prompts."""
    rates: tuple[Rate, ...] = ()
    """The usual prices, then any higher ones for long prompts. Empty if they are unknown."""

    def rate(self, prompt_tokens: int) -> Rate | None:
        return next((r for r in reversed(self.rates) if prompt_tokens > r.above or not r.above), None)


@dataclass(frozen=True)
class Watcher:
    """Callbacks for one request's progress. They run on the event loop and must not block."""

    text: Callable[[str], None] | None = None
    """More of the reply's text."""
    restart: Callable[[], None] | None = None
    """Discard the text so far: the attempt failed."""
    status: Callable[[str], None] | None = None
    """A line for a person: a retry countdown, a fallback, download progress."""
    thought: Callable[[str], None] | None = None
    """More of the model's reasoning."""


@dataclass(frozen=True)
class ModelConfig:
    env: Mapping[str, str] = field(repr=False)
    """The process environment merged with `.env`. Keys are read from here and never put in `os.environ`."""
    aliases: Mapping[str, str]
    options: Mapping[str, Mapping[str, Any]]
    """By model name or alias. Prices here are dollars for a million tokens."""
    cache: Path

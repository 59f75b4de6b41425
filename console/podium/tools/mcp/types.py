"""What the MCP client hands to the rest of Podium. Nothing here needs the `mcp` package."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from podium.core.errors import PodiumError

State = Literal["idle", "starting", "ready", "failed", "disabled", "needs sign-in"]


class NotSent(PodiumError):
    """The request certainly never reached the server, so it is safe to make again."""


class NeedsSignIn(NotSent):
    """The server refused the request until a person signs in."""


class OutcomeUnknown(PodiumError):
    """The request was sent and no answer came: its effect may or may not have happened."""


@dataclass(frozen=True)
class ToolInfo:
    name: str
    """`server__tool`: stable, distinct, and at most 64 characters that every provider accepts."""
    server: str
    original: str
    description: str
    schema: dict[str, Any]
    """As the server gave it. Arguments are validated against this one."""
    parameters: dict[str, Any]
    """The schema in the plain form that providers accept."""
    bundled: bool
    alias: str = ""
    """Another name of its server."""

    @property
    def full_name(self) -> str:
        """The name as a person would write it in a rule, before it was shortened or made safe."""
        return f"{self.alias or self.server}__{self.original}"


@dataclass(frozen=True)
class PromptArgument:
    name: str
    description: str = ""
    required: bool = False


@dataclass(frozen=True)
class PromptInfo:
    name: str
    server: str
    original: str
    description: str
    arguments: tuple[PromptArgument, ...]


@dataclass(frozen=True)
class ResourceInfo:
    uri: str
    server: str
    name: str
    description: str
    template: bool


@dataclass(frozen=True)
class ToolOutput:
    text: str
    is_error: bool = False
    images: tuple[tuple[str, bytes], ...] = ()
    """Pairs of media type and content."""
    output: str | None = None
    """What is meant for a program, if the text is not: structured content as JSON, or a command's stdout."""
    cut: str = ""
    """The words in the text which say that something was left out."""
    structured: str = ""
    """Structured content that the text does not repeat, as JSON. A model is shown it after the text."""


@dataclass(frozen=True)
class Form:
    """A server's question for a person: fields to fill in (`schema`), or a page to visit (`url`)."""

    message: str
    schema: dict[str, Any] | None = None
    url: str | None = None


@dataclass(frozen=True)
class FormReply:
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


@dataclass(frozen=True)
class NeedsInput:
    """A call that stopped for a person. Call again with `resume=(continuation, reply)`."""

    form: Form
    continuation: dict[str, Any]
    """Plain JSON, so that it survives a restart."""


@dataclass(frozen=True)
class ServerStatus:
    name: str
    source: str
    transport: str
    state: State
    detail: str = ""
    tools: tuple[str, ...] = ()
    log: tuple[str, ...] = ()


Progress = Callable[[str], None]
Elicit = Callable[[Form], Awaitable[FormReply]]

"""Messages to and from a model, in a provider-neutral form."""

from typing import Any, Literal

from podium.core.record import Record


class ToolSpec(Record):
    """A tool as a model is offered it."""

    name: str
    description: str = ""
    parameters: dict[str, Any]


class ToolCall(Record):
    id: str = ""
    """Podium's id, unique in the run. An adapter leaves it empty and the agent loop fills it in."""
    wire_id: str = ""
    """The provider's id, which may be absent or repeated."""
    name: str
    arguments: dict[str, Any] = {}
    error: str | None = None
    """Why the arguments could not be read. Such a call never runs; the model is told this."""
    provider: dict[str, Any] = {}
    """Fields that the provider wants back with this call, such as a thought signature."""


class Attachment(Record):
    """Content kept as a blob, so that it is stored once and can be erased."""

    kind: Literal["memory", "text", "image", "update"]
    blob: str
    label: str = ""
    media_type: str = "text/plain"


class Image(Record):
    media_type: str
    base64: str


class Message(Record):
    role: Literal["user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call: str = ""
    """On a tool message: our id of the call that it answers."""
    model: str = ""
    """On an assistant message: the model that wrote it."""
    provider: dict[str, Any] = {}
    """Reasoning, signatures and whatever else the provider wants back."""
    attachments: tuple[Attachment, ...] = ()
    """Expanded into `content` and `images` before the message is sent to a model."""
    images: tuple[Image, ...] = ()
    typed: bool = False
    """A person or a caller wrote it, so prompt hooks see it before a model does."""


class ChecklistItem(Record):
    text: str
    status: Literal["pending", "running", "done"] = "pending"


class Usage(Record):
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    cost: float | None = None
    """US dollars. None, never 0, when the price is unknown."""

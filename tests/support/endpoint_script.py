"""What a scripted endpoint is told to reply, and what it saw."""

import json
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any
    """A string is sent as it is, and None as null; anything else as JSON."""
    id: str | None = None
    """None: the endpoint makes a unique one. Empty: none is sent."""

    @property
    def text(self) -> str | None:
        raw = self.arguments is None or isinstance(self.arguments, str)
        return self.arguments if raw else json.dumps(self.arguments)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    """Sent signed where the format signs, and demanded back beside the calls."""
    usage: tuple[int, ...] | None = (100, 20)
    """Tokens in and out, and optionally how many of the first were cached. None sends no usage."""
    finish: str = ""
    """`stop`, `length`, `refusal` or (Gemini) `malformed`, in place of the natural finish reason."""
    interleaved: bool = False
    """Anthropic and Responses: think before each call, and put the text before the last call."""
    pings: int = 0
    """Streamed signs of life before any content."""
    delay: float = 0
    """Seconds before the first byte."""
    chunk: int = 0
    """Characters in each streamed piece of text or arguments. 0 sends each whole."""
    pause: float = 0
    """Seconds between streamed events."""
    numbering: str = "normal"
    """Of parallel calls, in the OpenAI format: zero, none, from_one, interleaved or repeat_head."""
    status: int = 200
    error: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    """After `after` events: hang (silence), drop (the connection), end (the body, tidily) or error."""
    after: int = 0
    """A negative number counts from the end."""
    raw: bytes | None = None
    """A body to send in place of all the above."""

    def using(self, **options) -> "Reply":
        return replace(self, **options)

    def pieces(self, text: str) -> list[str]:
        size = self.chunk or len(text) or 1
        return [text[start : start + size] for start in range(0, len(text), size)]

    @property
    def order(self) -> list["str | Call"]:
        """The reply's parts in order: "reasoning", "text" and each call."""
        think, text = ["reasoning"] * bool(self.reasoning), ["text"] * bool(self.text)
        if not self.interleaved:
            return [*think, *text, *self.calls]
        *first, last = self.calls
        return [*(part for call in first for part in (*think, call)), *think, *text, last]

    @property
    def tokens(self) -> tuple[int, int, int]:
        return (*(self.usage or (0, 0)), 0)[:3]


def say(text: str, **options) -> Reply:
    """A text reply. The options are `Reply`'s fields."""
    return Reply(text=text, **options)


def call(name: str, /, **arguments) -> Reply:
    """One tool call. For options, add `.using(delay=1)`."""
    return Reply(calls=(Call(name, arguments),))


def calls(*items: tuple, **options) -> Reply:
    """Parallel calls, each `(name, arguments)` or `(name, arguments, id)`."""
    return Reply(calls=tuple(Call(*item) for item in items), **options)


def refuse(status: int, error: str = "Scripted failure.", *, retry_after=None, **options) -> Reply:
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Reply(status=status, error=error, headers=headers, **options)


class Invalid(Exception):
    """A request that the real provider would answer with 400."""


def require(condition, complaint: str) -> None:
    if not condition:
        raise Invalid(complaint)


@dataclass
class Seen:
    """One request, in the same shape whatever its wire format."""

    format: str
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    size: int
    model: str = ""
    stream: bool = False
    system: str = ""
    messages: list[dict[str, Any]] = field(default_factory=list)
    """Without the system message. Shaped as OpenAI's, and `content` is always a string."""
    tools: list[str] = field(default_factory=list)
    images: int = 0
    refused: str = ""

    def texts(self, role: str) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == role]

    @property
    def user(self) -> str:
        return (self.texts("user") or [""])[-1]

    @property
    def first_user(self) -> str:
        return (self.texts("user") or [""])[0]

    @property
    def results(self) -> list[str]:
        return self.texts("tool")

    @property
    def last_role(self) -> str:
        return self.messages[-1]["role"] if self.messages else ""

    def add(self, role: str, content: str, made=(), answers: str = "") -> None:
        """Record a message; `made` holds the (id, name, arguments) of its calls."""
        message: dict[str, Any] = {"role": role, "content": content}
        if made:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
                for id_, name, given in made
            ]
        if role == "tool":
            message["tool_call_id"] = answers
        self.messages.append(message)

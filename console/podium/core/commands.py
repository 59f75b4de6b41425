"""What a front end can ask of a run. `apply` turns each into events, or refuses it."""

import json
from typing import Any, Literal

from podium.core.events import Choice, Turn
from podium.core.modes import Mode
from podium.core.record import Record


class Command(Record):
    type: str
    by: str = "user"
    key: str | None = None
    """An idempotency key: a repeated command takes effect once, and its events carry the key."""


class Say(Command):
    """A new turn. While another is under way, `when` says what to do with it."""

    type: str = "say"
    turn: Turn
    when: Literal["queue", "steer", "idle"] = "queue"
    """Follow the current turn; pass the text to its agent now; or refuse. An interrupted turn is replaced."""


class Decide(Command):
    type: str = "decide"
    choice: Choice
    id: str | None = None
    """None means the only request that this choice fits."""
    seq: int | None = None
    """The request's own seq, so that a later request with the same id is not decided unseen."""
    text: str = ""
    arguments: dict[str, Any] | None = None
    allow: Literal["once", "run", "always"] = "once"
    wide: bool = False
    """Allow by the request's `wide_rules`."""


class Steer(Command):
    type: str = "steer"
    task: str
    text: str


class Cancel(Command):
    """Cancel one task, or the current turn if none is named."""

    type: str = "cancel"
    task: str | None = None


class Retry(Command):
    """Try a task again, with another agent if one is named."""

    type: str = "retry"
    task: str
    agent: str | None = None
    text: str = ""


class Interrupt(Command):
    type: str = "interrupt"
    reason: str = "stopped by the user."


class Resume(Command):
    type: str = "resume"


class Configure(Command):
    type: str = "configure"
    model: str | None = None
    limits: dict[str, float] = {}
    patient: bool | None = None
    detached: bool | None = None
    reasoning: str | None = None
    mode: Mode | None = None
    approve_waiting: bool = False
    """Also approve the waiting calls that `mode` would not have asked about."""


_TYPES = {kind.model_fields["type"].default: kind for kind in Command.__subclasses__()}


def decode(text: str) -> Command:
    data = json.loads(text)
    return _TYPES[data["type"]].model_validate(data)

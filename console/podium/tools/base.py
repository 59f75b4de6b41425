"""The interface between the gate and a tool."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from podium.core import events as ev
from podium.core.messages import Attachment
from podium.core.policy import Verdict
from podium.core.state import Call
from podium.core.steps import StepSpec
from podium.tools.mcp.types import ToolOutput


class Refusal(Exception):
    """Ends a call, with this text as its result: denied if a `rule` is given, and failed otherwise."""

    def __init__(self, text: str, *, rule: str | None = None, events: Sequence[ev.Event] = ()) -> None:
        """`events` are recorded after the call's end, in the same transaction."""
        super().__init__(text)
        self.rule, self.events = rule, events


class NotStarted(Exception):
    """The call had no effect and stays open, so it will pass the gate again."""


@dataclass(slots=True)
class Inspection:
    """What a call would do, for the policy and for the person who approves it."""

    default: Literal["allow", "ask"]
    """What happens when no rule matches."""
    safety: ev.Safety = "repeatable"
    subject: str | None = None
    """The main argument, which rules' patterns match."""
    alias: str | None = None
    """Another name that rules may use for the tool."""
    secret: bool = False
    source: Verdict | None = None
    """The verdict on the file or server whose content the result reveals. It can only restrict the call."""
    hook: Verdict | None = None
    """What hooks say. Their "allow" stands in for the default, and so beats no rule."""
    may_write: bool = False
    """Whether it may change the working folder."""
    confined: bool = False
    """Whether it can change nothing but the workspace, so that `edit` mode runs it unasked."""
    access: tuple[str, ...] = ()
    """What the command asks for beyond the sandbox. It does not run without that."""
    implied: tuple[str, ...] = ()
    """What it seems to need too. If nobody can be asked, it runs without."""
    open_already: tuple[str, ...] = ()
    """The access that every command has here."""
    granted: tuple[str, ...] = ()
    """The access that the gate has granted."""
    title: str = ""
    note: str = ""
    view: Literal["text", "diff", "command", "plan", "json"] = "json"
    body: str = ""
    steps: tuple[StepSpec, ...] = ()
    change: ev.FileChange | None = None


@dataclass(slots=True)
class Result:
    """How a call ended. The gate turns it into `call.finished`."""

    output: ToolOutput
    cancelled: bool = False
    path: str | None = None
    """The file or folder that the call was about."""
    grants: tuple[ev.Grant, ...] = ()
    """The limits of the agent that reads the result."""
    loaded: tuple[str, ...] = ()
    """Tools to offer to the model from now on."""
    attachments: tuple[Attachment, ...] = ()
    snapshot: str | None = None
    changed: tuple[str, ...] = ()
    events: tuple[ev.Event, ...] = ()
    """Recorded in the same transaction, before `call.finished`."""


class Tool(ABC):
    """Something that the gate can call. A tool never records a call's start or end.

    The gate calls `inspect`, applies the policy, enters `ready`, records the start, calls `perform`, and
    records its result. Any method may raise `Refusal`; `ready` and `perform` may raise `NotStarted`.
    """

    @abstractmethod
    async def inspect(self, call: Call) -> Inspection:
        """Describe the call without any effect."""

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        """Hold what `perform` needs, such as a connection. Failing here leaves no doubt about the effect."""
        yield

    @abstractmethod
    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        """Have the effect. None leaves the call open: the tool has recorded a request or a subtask for it."""

    async def interrupted(self, call: Call, inspection: Inspection) -> Result | None:
        """Called after `perform` was cancelled. Returns the result, if it is known."""
        return None

    async def recover(self, call: Call) -> Result | None:
        """The result of a call that a crash cut short, if its effect is there.

        With None the call runs again, unless this opened a request. Only for calls that are safe to repeat.
        """
        return None

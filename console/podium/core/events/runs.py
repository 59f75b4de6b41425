"""Events about a whole run and its turns."""

from typing import Any, Literal

from podium.core.events.base import (
    Event,
    Grant,
)
from podium.core.limits import Limits
from podium.core.messages import Attachment
from podium.core.modes import Mode
from podium.core.record import Record
from podium.core.steps import FlowBundle


class BranchPoint(Record):
    """Where the branch of a run with worktrees starts."""

    base: str
    """The commit."""
    prefix: str = ""
    """The workspace's path inside the repository, ending in a slash. Empty at its top."""
    source: str | None = None
    """The branch that the user was on. None for a detached HEAD."""
    check: str | None = None
    """`[worktree] check` at the start. It still holds if the setting is later removed or loses trust."""


class RunStarted(Event):
    """A run begins, with its model and its limits."""

    type: str = "run.started"
    workspace: str
    model: str | None
    limits: Limits
    trace: str
    """The W3C trace id of the first turn, and of any later one that brings none."""
    caller: str | None = None
    """Who started it over A2A."""
    chain: tuple[str, ...] = ()
    """The agents that the work passed through before it reached this process."""
    stated: tuple[str, ...] = ()
    """The limits that a person set, as opposed to defaults."""
    patient: bool = False
    """The run waits out a provider's outage or usage limit, and is not interrupted by it."""
    detached: bool = False
    """The run belongs to no terminal, and any decision sets it going again."""
    branch: BranchPoint | None = None
    reasoning: str | None = None
    mode: Mode = "ask"
    scope: str | None = None
    """Whose memories it stores and recalls, beside recalling the workspace's."""
    task_memory: bool | None = None
    """Whether it stores and recalls task memories. None leaves that to each flow, and is yes outside one."""
    grant: Grant | None = None
    """The tools that the whole run is held to."""


class RunConfigured(Event):
    """The run's model, mode or limits change."""

    type: str = "run.configured"
    by: str | None = None
    """Who changed the mode or a limit."""
    model: str | None = None
    limits: Limits | None = None
    stated: tuple[str, ...] = ()
    patient: bool | None = None
    detached: bool | None = None
    reasoning: str | None = None
    mode: Mode | None = None


class RunInterrupted(Event):
    """The run stops, and can be resumed."""

    type: str = "run.interrupted"
    reason: str


class RunResumed(Event):
    """An interrupted run goes on."""

    type: str = "run.resumed"


class RunForked(Event):
    """This run is a copy of another up to here."""

    type: str = "run.forked"
    source: str
    at: int
    rejections: dict[str, str] = {}
    """The rejections that stand in the source, also those made after `at`. See `core.rejections`."""


class Origin(Record):
    """The A2A message that a turn came from."""

    context: str
    message: str
    span: str | None = None
    """The caller's span, within the turn's trace."""
    chain: tuple[str, ...] = ()
    """The agents that the work passed through, ending with the name that this team is served under."""


class Invocation(Record):
    """A command or a skill that a person started by name, as it was defined at that moment."""

    name: str
    kind: Literal["command", "skill"] = "command"
    template: str
    """The blob key of its text, with placeholders and shell lines. See `core.invocation`."""
    arguments: str = ""
    names: tuple[str, ...] = ()
    """Other names for the first arguments."""
    first: int = 0
    """The number after the `$` that stands for the first argument."""
    variables: dict[str, str] = {}
    allow: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()
    """These two are rules, which hold until the turn ends."""
    model: str | None = None
    reasoning: str | None = None


class Turn(Record):
    """What a person asked for: a message, a flow, or a summary of the conversation so far."""

    text: str = ""
    agent: str | None = None
    attachments: tuple[Attachment, ...] = ()
    flow: FlowBundle | None = None
    input: Any = None
    compact: bool = False
    trace: str | None = None
    origin: Origin | None = None
    until: str | None = None
    """A command that must exit 0 before the answer stands."""
    title: str | None = None
    """The name of the run that it starts, in place of its text."""
    result_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit."""
    one_of_many: bool = False
    """It is a batch's row or an evaluation's case, so a content filter fails it as it would a step."""
    invocation: Invocation | None = None


class TurnQueued(Event):
    """A message waits for the current turn to end."""

    type: str = "turn.queued"
    turn: Turn


class TurnStarted(Event):
    """A person's message or flow begins a turn."""

    type: str = "turn.started"
    task: str
    turn: Turn
    from_queue: bool = False


class CommandExpanded(Event):
    """The shell lines of the turn's command have run, and its text is ready for the agent."""

    type: str = "command.expanded"
    task: str
    text: Attachment
    model: str | None = None
    """The model that serves this turn, if the command names one that can."""


class Notice(Event):
    """A warning for the reader."""

    type: str = "notice"
    text: str
    level: Literal["info", "warning", "error"] = "info"
    task: str | None = None

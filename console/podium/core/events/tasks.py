"""Events about a task, whoever does it."""

from typing import Any, Literal

from podium.core.events.base import (
    End,
    Event,
    Grant,
    Role,
    Skip,
)
from podium.core.messages import Attachment, ChecklistItem, Usage
from podium.core.steps import FlowBundle, StepSpec


class TaskOpened(Event):
    """A task made by a call or by verification. The steps of a graph are opened with the graph."""

    type: str = "task.opened"
    task: str
    parent: str
    role: Role
    spec: StepSpec
    call: str | None = None
    flow: FlowBundle | None = None
    input: Any = None
    grant: Grant | None = None


class TaskReleased(Event):
    """A step's edges and condition allow it to run; its templates are filled in."""

    type: str = "task.released"
    task: str
    prompt: str = ""
    arguments: Any = None
    check: str | None = None
    items: list[Any] | None = None


class TaskStarted(Event):
    """A segment begins. It fences off any earlier one."""

    type: str = "task.started"
    task: str
    agent: str
    remote: bool = False
    outside: bool = False
    """The agent is a program that Podium speaks to over ACP."""
    worker: str | None = None
    site: str | None = None
    """Where that worker's files are."""


class TaskRouted(Event):
    """The tools, agents, skills and memories that were picked for a task, and why."""

    type: str = "task.routed"
    task: str
    system: str
    """The blob key of the system message."""
    tools: tuple[str, ...]
    listed: tuple[str, ...] = ()
    """The agents, skills, prompts and flows named in the system message, as `kind:name`."""
    why: dict[str, str] = {}
    """For each thing that search picked, the reason."""
    recalled: tuple[Attachment, ...] = ()
    sizes: dict[str, int] = {}
    """Characters in each part of the system message."""
    told: dict[str, str] = {}
    """A digest of each section of the system message, if that is new to the thread."""


class ContextUpdated(Event):
    """Something that the system message describes has changed."""

    type: str = "context.updated"
    task: str
    told: dict[str, str]
    """A digest of each section that the model is now given."""
    note: Attachment | None = None
    """The changed sections, which are appended to the thread."""
    system: str | None = None
    """The blob key of a whole new system message, after a summary."""


class ChecklistUpdated(Event):
    """An agent sets its checklist."""

    type: str = "checklist.updated"
    task: str
    items: tuple[ChecklistItem, ...]


class TaskPaused(Event):
    """A segment ends with the task unfinished."""

    type: str = "task.paused"
    task: str
    on: str | None = None
    """Another task's request that this one waits for too."""
    error: str | None = None
    """The error that stops it until the run is resumed."""
    died: float | None = None
    """When the segment's process was last heard of, if it died. Later time is not counted as work."""
    retry_at: float | None = None
    """When it tries again, if it waits out a provider's outage."""


class TaskStalled(Event):
    """A task has stopped making progress, or with no `reason`, has started again."""

    type: str = "task.stalled"
    task: str
    reason: str = ""


class TaskAnswered(Event):
    """The outcome of one attempt. Checks, reviews and retries may follow."""

    type: str = "task.answered"
    task: str
    ok: bool
    result: str
    final: bool = False
    """A person or a rule refused, so the step is not retried automatically."""


class TaskSteered(Event):
    """A message is sent to a task's agent."""

    type: str = "task.steered"
    task: str
    text: str
    by: str | None = None
    """None when Podium itself speaks."""
    attachments: tuple[Attachment, ...] = ()
    relay: bool = False
    """The steps that the task has handed out get it too."""


class TaskStopped(Event):
    """Asks a task and its descendants to stop. `then` takes effect once they have."""

    type: str = "task.stopped"
    task: str
    then: Literal["cancel", "fail", "retry"]
    text: str = ""
    agent: str | None = None
    by: str | None = None


class TaskReopened(Event):
    """A task is tried again, or sent back for rework."""

    type: str = "task.reopened"
    task: str
    why: Literal["retry", "rework", "repair", "person"]
    text: str = ""
    agent: str | None = None
    delay: float = 0.0
    """Seconds before the attempt may begin."""


class TimePassed(Event):
    """Tells the scheduler, which reads no clock, that a delay is over."""

    type: str = "time.passed"


class TaskFinished(Event):
    """A task ends."""

    type: str = "task.finished"
    task: str
    status: End
    result: str = ""
    skip: Skip | None = None


class LoopRepeated(Event):
    """A flow's loop goes round again."""

    type: str = "loop.repeated"
    task: str
    source: str
    entry: str
    steps: tuple[str, ...]


class RemoteUpdated(Event):
    """New facts about a task's A2A counterpart, merged into the earlier ones. See `core.remote`."""

    type: str = "remote.updated"
    task: str
    facts: dict[str, Any]


class OutsidePrompted(Event):
    """An outside agent is sent the message of its running call. See `core.outside`."""

    type: str = "outside.prompted"
    task: str
    session: str
    heard: int
    """How many of the thread's messages it has now been given."""
    preface: str = ""
    """What went before the message: its instructions, or what is known after an interruption."""


class OutsideReported(Event):
    """What an outside agent says, or says that it has spent."""

    type: str = "outside.reported"
    task: str
    text: str = ""
    usage: Usage | None = None
    totals: Usage | None = None
    """The session's running totals, if it reports those."""
    ended: bool = False
    """It has finished all that it was sent."""

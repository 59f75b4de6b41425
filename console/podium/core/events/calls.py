"""Events about tool calls, their hooks and jobs, and what waits for a person."""

from typing import Any, Literal

from podium.core.events.base import CallEnd, Choice, Event, FileChange, RequestKind, Safety
from podium.core.messages import Attachment
from podium.core.steps import StepSpec


class CallReported(Event):
    """An outside agent says that it makes this call, or wants to. Its result is its own word too."""

    type: str = "call.reported"
    call: str
    task: str
    tool: str
    arguments: dict[str, Any]


class CallRequested(Event):
    """A call that no model made: a tool step, a check, or a delegation to a remote agent."""

    type: str = "call.requested"
    call: str
    task: str
    tool: str
    arguments: dict[str, Any]


class CallCleared(Event):
    """A call may run without a person being asked."""

    type: str = "call.cleared"
    call: str
    by: str
    rule: str
    user: str = ""
    """The person whose `--yes` it was."""


class CallStarted(Event):
    """A call is about to take effect."""

    type: str = "call.started"
    call: str
    safety: Safety
    change: FileChange | None = None
    diff: str = ""
    snapshot: str | None = None


class CallWithdrawn(Event):
    """A started call was certainly not sent, so it may start again."""

    type: str = "call.withdrawn"
    call: str


class CallReturned(Event):
    """A call's effect is over, and hooks have yet to see its output. Recorded only if some will."""

    type: str = "call.returned"
    call: str
    status: CallEnd
    blob: str
    """The tool's own output. It is erased once the call has finished, if a hook replaced it."""
    attachments: tuple[Attachment, ...] = ()
    loaded: tuple[str, ...] = ()


class HookRan(Event):
    """One hook's verdict. No hook runs again for an occasion on which it has one."""

    type: str = "hook.ran"
    task: str
    point: str
    """Where it ran, by Claude Code's name for the event, such as PreToolUse."""
    occasion: str
    hook: str
    """A digest of the hook's definition."""
    name: str
    source: str
    call: str | None = None
    at: int | None = None
    """For a prompt, its index in the task's thread."""
    piece: int | None = None
    """The index of the prompt's attachment that it was about."""
    opening: bool = False
    """The prompt is the one that the task began with."""
    seconds: float = 0.0
    decision: Literal["allow", "ask", "block"] | None = None
    reason: str = ""
    error: str = ""
    """Why it gave no verdict of its own."""
    message: str = ""
    """For the person."""
    context: Attachment | None = None
    """For the model."""
    stop: str | None = None
    """Why the whole turn must end."""
    arguments: dict[str, Any] | None = None
    text: str | None = None
    """What replaces a prompt or an answer."""
    blob: str | None = None
    """What replaces a call's output or an attachment."""
    preamble: str = ""
    """Shell lines to run before each of the run's commands, from CLAUDE_ENV_FILE."""


class CallFinished(Event):
    """A call ends."""

    type: str = "call.finished"
    call: str
    status: CallEnd
    result: str
    blob: str | None = None
    """The whole result, when `result` is only its beginning."""
    output: str | None = None
    """For a flow, the data in the result, if that is not all of it: structured content, or stdout."""
    cut: str = ""
    """The tool's note that it left something out."""
    attachments: tuple[Attachment, ...] = ()
    rule: str | None = None
    """The rule that denied it."""
    loaded: tuple[str, ...] = ()
    """Tools to offer from now on."""
    snapshot: str | None = None
    changed: tuple[str, ...] = ()
    """The files that it changed, as far as is known."""


class JobStarted(Event):
    """A command goes on in the background after its call has finished."""

    type: str = "job.started"
    job: str
    call: str
    command_line: str


class JobEnded(Event):
    """A background job ends."""

    type: str = "job.ended"
    job: str
    outcome: str


class RequestOpened(Event):
    """Something waits for a person."""

    type: str = "request.opened"
    id: str
    kind: RequestKind
    task: str
    call: str | None = None
    topic: str = ""
    """For a limit, which one."""
    title: str
    why: str = ""
    view: Literal["text", "diff", "command", "plan", "json", "form"] = "text"
    body: str = ""
    steps: tuple[StepSpec, ...] = ()
    form: dict[str, Any] | None = None
    """A JSON Schema for the answer."""
    subject: str | None = None
    """The call's main argument, as rules see it."""
    rule: str | None = None
    """The rule that made it ask."""
    rules: tuple[str, ...] = ()
    """What allowing it for the run, or always, would save."""
    digest: str | None = None
    """A hash of the tool and arguments that the person is shown."""
    change: FileChange | None = None
    continuation: dict[str, Any] | None = None
    held: bool = False
    """An MCP call is held open for the answer."""
    wide_rules: tuple[str, ...] = ()
    """Like `rules`, for the whole program or folder."""
    access: tuple[str, ...] = ()
    """What approving it opens in the sandbox: git, network or host."""
    needs_person: bool = False
    """`--yes` does not answer it."""
    edit_mode_allows: bool = False
    data: dict[str, Any] | None = None
    """For a checkpoint, the data that is being approved, which a person may edit."""
    sources: dict[str, str] = {}
    """Where each part of `data` comes from. See `core.checkpoints`."""

    @property
    def approvable(self) -> bool:
        """Whether it asks for consent. A question, a limit or an unknown outcome needs more than that."""
        return self.kind in ("approval", "checkpoint")


class RequestAnswered(Event):
    """Who decided what about a request."""

    type: str = "request.answered"
    id: str
    choice: Choice
    by: str
    text: str = ""
    arguments: dict[str, Any] | None = None
    """Edited arguments, or a filled-in form."""
    rule: str | None = None
    """The rule that decided, when no person did."""
    allow: tuple[str, ...] = ()
    """Rules that hold for the rest of the run."""
    user: str = ""
    """The person whose `--yes` it was."""

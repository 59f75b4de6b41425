"""The journal's events, named by subject and phase.

Stored events are read by every later release: add fields with defaults, and never change a field's meaning
without raising VERSION and upgrading old events in `codec`.
"""

from typing import Any, Literal

from podium.core.limits import Limits
from podium.core.messages import Attachment, ChecklistItem, Message, Usage
from podium.core.modes import Mode
from podium.core.record import Record
from podium.core.steps import FlowBundle, StepSpec

VERSION = 1

Role = Literal[
    "turn", "compact", "plan", "flow", "step", "delegate", "check", "review", "debug", "setup", "merge"
]
End = Literal["completed", "failed", "skipped", "cancelled"]
Skip = Literal["condition", "branch", "blocked"]
CallEnd = Literal["done", "failed", "rejected", "denied", "cancelled", "unknown"]
Safety = Literal["repeatable", "file", "effect"]
"""What to do with a call that started and never finished: run it again, compare hashes, or ask a person."""
RequestKind = Literal["approval", "checkpoint", "question", "unknown_outcome", "limit"]
Choice = Literal["approve", "reject", "answer", "done", "retry", "fail"]


class Event(Record):
    """The base of all events. Its common fields are filled in when it is appended."""

    type: str
    v: int = VERSION
    run: str = ""
    seq: int = 0
    time: float = 0.0
    command: str | None = None
    """The submitted command that caused this, so that it is never applied twice."""


class Grant(Record):
    """The tools of an agent that delegated: its callee gets none beyond them."""

    tools: tuple[str, ...] | None
    denied: tuple[str, ...] = ()


class FileChange(Record):
    path: str
    before: str
    after: str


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


class CallReported(Event):
    """An outside agent says that it makes this call, or wants to. Its result is its own word too."""

    type: str = "call.reported"
    call: str
    task: str
    tool: str
    arguments: dict[str, Any]


class ModelRequested(Event):
    """A model call begins. Its two blobs and the thread at this point give the whole request."""

    type: str = "model.requested"
    id: str
    task: str
    model: str
    system: str
    tools: str | None = None
    text: str | None = None
    """A blob sent in place of the thread, when asking for a summary."""
    temperature: float | None = None
    window: int = 0
    reserved: Usage | None = None
    """Reserved from the budgets until the reply gives the real usage."""
    max_tokens: int | None = None
    """Set when a budget allows less than the model could write."""


class ModelReplied(Event):
    """A model's reply, with its tool calls."""

    type: str = "model.replied"
    id: str
    task: str
    message: Message
    usage: Usage
    discarded: bool = False
    """A budget truncated the reply. It is paid for, but not used."""
    cut: bool = False
    """The answer stopped at the model's output limit. The next reply, if any, continues it."""


class ModelFailed(Event):
    """A model call fails."""

    type: str = "model.failed"
    id: str
    task: str
    error: str
    code: str = "model_error"
    """The kind of failure, for logs and traces, which carry no text."""


class HistoryMasked(Event):
    """Long tool output in the thread's first `upto` messages is no longer sent."""

    type: str = "history.masked"
    task: str
    upto: int


class HistoryCompacted(Event):
    """A summary takes the place of earlier messages."""

    type: str = "history.compacted"
    task: str
    upto: int
    summary: str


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


class WorktreeOpened(Event):
    """A task is given the worktree that it, and the tasks that verify it, work in."""

    type: str = "worktree.opened"
    task: str
    name: str
    """The folder's name: `main` for the run's own worktree, which steps that run alone share."""
    writes: bool = True
    """False for a task that only reads, and so has nothing to merge."""
    seed: str | None = None
    """A commit of the unmerged work in the run's own worktree, which this one starts with."""


class WorktreeCommitted(Event):
    """A task's work as one commit, which is not on the branch."""

    type: str = "worktree.committed"
    task: str
    commit: str
    base: str
    """The commit to compare it with."""
    lines: int = 0
    """For an attempt of `best_of`, the lines added and removed."""


class MergeStarted(Event):
    """The branch is about to move from `onto` to `commit`. After a crash, the ref says whether it did."""

    type: str = "merge.started"
    task: str
    commit: str
    onto: str
    call: str | None = None
    """The call that ran the check."""


class MergeFinished(Event):
    """How a merge ended."""

    type: str = "merge.finished"
    task: str
    outcome: Literal["merged", "unchanged", "conflicted", "failed", "abandoned"]
    """`failed` is a failed check, and `abandoned` a move that a crash prevented."""
    onto: str
    commit: str | None = None
    """The merged result, whose one parent is `onto`. It is on the branch only if the outcome is `merged`."""
    conflicts: tuple[str, ...] = ()
    call: str | None = None
    """The call that ran the check."""
    files: tuple[str, ...] = ()
    """Those that it changed on the branch, if known."""


class AttemptChosen(Event):
    """One attempt of a step with `best_of` goes on to be merged."""

    type: str = "attempt.chosen"
    task: str
    attempt: str
    why: str
    accepted: bool = False
    """The step's reviewer has accepted it."""


class FilesRestored(Event):
    """An undo put files back."""

    type: str = "files.restored"
    at: int
    paths: tuple[str, ...]
    by: str


class ChangesApplied(Event):
    """Work on the run's branch was merged into the user's checkout."""

    type: str = "changes.applied"
    commit: str
    """The branch's head at the time."""
    files: dict[str, str]
    """The version of each file that was brought in, as git's "MODE OBJECT". Empty for a deletion."""
    whole: bool
    """With this and earlier ones, nothing up to `commit` is left to apply."""
    by: str


class ChangesDropped(Event):
    """In review, some changes of a run with no branch were taken out of the workspace's files."""

    type: str = "changes.dropped"
    paths: tuple[str, ...]
    before: str
    after: str
    """The snapshots of those files."""
    by: str


class BranchDiscarded(Event):
    """The run's branch was removed."""

    type: str = "branch.discarded"
    commit: str
    """The branch's last head."""
    by: str


class Notice(Event):
    """A warning for the reader."""

    type: str = "notice"
    text: str
    level: Literal["info", "warning", "error"] = "info"
    task: str | None = None

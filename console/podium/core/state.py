"""A run's state, built from its events. Only the fold changes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from podium.core import events as ev
from podium.core.graph import Shape
from podium.core.limits import Limits
from podium.core.messages import Attachment, Message, Usage
from podium.core.modes import Mode
from podium.core.steps import FlowBundle, StepSpec

MAIN_THREAD = "main"
MAIN_WORKTREE = "main"
BLOCKED_PROMPT = "[A hook blocked this message.]"

TaskStatus = Literal["pending", "running", "waiting", "completed", "failed", "skipped", "cancelled"]
CallStatus = Literal["waiting", "running", "done", "failed", "rejected", "denied", "cancelled", "unknown"]


def branch_name(run: str) -> str:
    return f"podium/{run}"


@dataclass(slots=True)
class Branch:
    """The branch of a run with worktrees. Its name is `State.branch_name`."""

    start: ev.BranchPoint
    head: str
    """The commit of the latest merge, or else the base."""
    merges: list[ev.MergeFinished] = field(default_factory=list)
    """Every try at merging, oldest first."""
    moving: ev.MergeStarted | None = None
    seeds: list[str] = field(default_factory=list)
    """The seeds of worktrees that were merged. The branch holds their changes, but not as ancestors."""

    @property
    def base(self) -> str:
        return self.start.base


@dataclass(slots=True)
class Clock:
    """Time spent working. It does not advance while only a person is awaited."""

    total: float = 0.0
    since: float = 0.0
    running: int = 0

    def at(self, now: float) -> float:
        return self.total + (max(0.0, now - self.since) if self.running else 0.0)

    def shift(self, change: int, now: float) -> None:
        self.total, self.since = self.at(now), now
        self.running += change


@dataclass(slots=True)
class Spend:
    model_calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    cost: float | None = None
    unpriced: int = 0
    """Calls to models with no known price, which `cost` leaves out."""
    unmetered: int = 0
    """Tasks whose outside agent has reported no tokens, so that their usage is unknown."""

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out

    @property
    def cached_share(self) -> str:
        """How much of the input providers read from their caches, for display. Empty if none."""
        return (
            f"{self.tokens_cached / self.tokens_in:.0%} cached"
            if self.tokens_cached and self.tokens_in
            else ""
        )


@dataclass(slots=True)
class Checked:
    """The latest result of a check, a review, or a test that an agent ran."""

    what: str
    step: str
    """Empty if it was about the turn's own work."""
    passed: bool | None
    """None if the command hides its tests' exit code."""
    reported: bool = False
    stale: bool = False
    """It was about the turn's own work, and files have changed since."""


@dataclass(slots=True)
class Tally:
    """What a turn has changed, checked and cost."""

    files: dict[str, None] = field(default_factory=dict)
    merged: bool = False
    """Some of its work reached the run's branch."""
    checks: dict[str, Checked] = field(default_factory=dict)
    spend: Spend = field(default_factory=Spend)
    steps: int = 0
    """The steps of its plans and flows, and its single delegations."""
    seq: int = 0
    """The event that last ended it."""


@dataclass
class Graph:
    """The steps under a plan, a flow or a fan-out, or the attempts of a step with `best_of`."""

    name: str
    kind: Literal["plan", "flow", "each", "best"]
    steps: tuple[StepSpec, ...]
    bundle: FlowBundle | None = None
    input: Any = None
    implied: set[str] = field(default_factory=set)
    """Manual reviews that the flow named without defining."""
    current: dict[str, str] = field(default_factory=dict)
    """Each step's latest visit."""
    results: dict[str, str] = field(default_factory=dict)
    """Each step's latest visit that ran to an end. A plan also sees the steps that earlier plans finished."""
    visits: dict[str, int] = field(default_factory=dict)
    passes: dict[str, int] = field(default_factory=dict)
    """For the first step of a loop that repeated: its visits since the loop was last entered."""
    opened: dict[str, int] = field(default_factory=dict)
    """When each step's latest visit was opened. Equal for the steps of one pass."""
    last: str | None = None
    """The task that completed most recently."""

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.steps)


@dataclass(slots=True)
class Task:
    id: str
    number: int
    role: ev.Role
    spec: StepSpec
    parent: str | None = None
    thread: str = ""
    agent: str | None = None
    """The requested name or capability, then the chosen agent once a segment starts."""
    remote: bool = False
    outside: bool = False
    worker: str | None = None
    site: str | None = None
    wrote: bool = False
    """It has begun a call that may change the files at its site."""
    chain: tuple[str, ...] = ()
    """The agents that handed this work down, outermost first."""
    grants: tuple[ev.Grant, ...] = ()
    call: str | None = None
    """The call that opened it and awaits its result."""
    graph: Graph | None = None
    item: tuple[int, Any] | None = None
    looped_from: str | None = None
    began: ev.TurnStarted | None = None
    tally: Tally | None = None
    """These two are set on a turn's own task."""
    expansion: ev.CommandExpanded | None = None

    released: bool = False
    prompt: str = ""
    arguments: Any = None
    check: str | None = None
    approved: bool = False
    """Its checkpoint was passed."""
    edits: dict[str, Any] = field(default_factory=dict)
    """The `arguments` or `items` that were approved at its checkpoint, with any edits."""
    edited: bool = False
    """A person replaced its result, at a later step's checkpoint."""
    rejection: str = ""
    """Who rejected it or one of its calls, and why, if nobody has approved that since."""
    begun: bool = False
    """A segment has started on it or on a descendant."""
    opening: int = 0
    """The index of its prompt in its thread."""
    route: ev.TaskRouted | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    """See `RemoteUpdated`."""

    segment: int = 0
    working: bool = False
    busy: int = 0
    """The number of segments running on it or its descendants."""
    stalled: str | None = None
    waits_on: str | None = None
    stop: ev.TaskStopped | None = None
    exchange: str | None = None
    """The model call in flight."""
    calls: list[str] = field(default_factory=list)
    """The calls of its latest reply."""
    answering: bool = False
    """The results of `calls` are not in the thread yet."""
    cut: str | None = None
    """Its latest reply, if that was cut off."""
    parts: tuple[str, ...] = ()
    """Earlier truncated replies that the current reply continues."""
    inbox: list[Message] = field(default_factory=list)
    relayed: list[Message] = field(default_factory=list)
    """What the user has said that it has not read yet, for the steps that start under it meanwhile."""
    requests: list[str] = field(default_factory=list)
    asked: int = 0
    reply: ev.RequestAnswered | None = None
    """The answer to its latest request that belonged to no call."""
    children: list[str] = field(default_factory=list)
    open_children: int = 0
    probe: str | None = None
    """The latest check, review or debugging of the current answer."""
    turns: int = 0
    extra_turns: int = 0
    recent: list[str] = field(default_factory=list)
    """Fingerprints of its latest calls and their results."""
    attempt: int = 1
    due: float = 0.0
    """The time before which this attempt must not begin."""
    outages: int = 0
    """The tries in a row that met a provider's outage."""
    outage_began: float = 0.0
    idle: str = ""
    """Why it is shown as stalled, if it is."""
    excused: dict[str, float] = field(default_factory=dict)
    """What it had spent when a person last let it pass each of its agent's caps."""
    repairs: int = 0
    """How often, in this round, its answer went back for not fitting its schema."""
    round: int = 0
    extra_rounds: int = 0

    outcome: ev.TaskAnswered | None = None
    end: ev.End | None = None
    skip: ev.Skip | None = None
    result: str = ""
    spend: Spend = field(default_factory=Spend)
    clock: Clock = field(default_factory=Clock)
    attempt_began: float = 0.0
    """The clock's reading when the current attempt began."""
    started: float | None = None
    ended: float | None = None
    changed: list[str] = field(default_factory=list)
    clash: str | None = None
    """A file that another running task changed too."""
    worktree: ev.WorktreeOpened | None = None
    work: ev.WorktreeCommitted | None = None
    """Its latest work that did not reach the branch."""
    merge: ev.MergeFinished | None = None
    """Its latest try at merging."""
    commits: list[str] = field(default_factory=list)
    """Its commits on the run's branch. Each has one parent."""
    chosen: ev.AttemptChosen | None = None

    @property
    def step(self) -> str:
        return self.spec.step

    @property
    def kind(self) -> Literal["graph", "tool", "agent", "checkpoint"]:
        if self.graph or self.spec.flow or self.spec.fans_out:
            return "graph"
        return "tool" if self.spec.tool else "agent" if self.spec.agent else "checkpoint"

    @property
    def doer(self) -> str:
        """Who or what does it, for display."""
        return self.agent or self.spec.tool or self.spec.flow or (self.graph.kind if self.graph else "you")

    @property
    def status(self) -> TaskStatus:
        if self.end:
            return self.end
        if self.requests or self.waits_on:
            return "waiting"
        return "running" if self.working or self.open_children or self.outcome else "pending"


@dataclass(slots=True)
class Decision:
    action: Literal["allowed", "approved", "edited", "rejected", "denied"]
    by: str
    rule: str | None
    time: float


@dataclass(slots=True)
class Call:
    id: str
    task: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    seq: int
    error: str | None = None
    phase: Literal["new", "asked", "cleared", "started", "doubted", "ended"] = "new"
    decision: Decision | None = None
    request: ev.RequestOpened | None = None
    """The latest request about it."""
    reply: ev.RequestAnswered | None = None
    change: ev.FileChange | None = None
    """The change that was approved, then the one that was made."""
    start: ev.CallStarted | None = None
    finish: ev.CallFinished | None = None
    child: str | None = None
    reported: bool = False
    """An outside agent makes it, and Podium has only that agent's word for it."""
    position: int = 0
    """For a reported call, how many of its thread's messages came before it."""
    returned: ev.CallReturned | None = None
    hooks: list[ev.HookRan] = field(default_factory=list)
    proposed: dict[str, Any] | None = None
    """The arguments before a hook changed them."""
    edits: int = 0
    """How often a person has changed the arguments."""

    @property
    def status(self) -> CallStatus:
        if self.finish:
            return self.finish.status
        return "running" if self.phase == "started" else "unknown" if self.phase == "doubted" else "waiting"

    @property
    def result(self) -> str:
        return self.finish.result if self.finish else ""

    @property
    def seconds(self) -> float | None:
        return self.finish.time - self.start.time if self.start and self.finish else None


@dataclass(slots=True)
class Conversation:
    """A thread as an outside agent knows it."""

    agent: str
    session: str
    heard: int
    prompted: int
    """The seq of its latest prompt."""
    unfinished: int | None
    """The seq of the first prompt since it last finished one, if any."""
    totals: Usage | None = None


@dataclass(slots=True)
class Thread:
    """Stored history. A model is sent `summary` in place of the first `cut` messages."""

    messages: list[Message] = field(default_factory=list)
    cut: int = 0
    summary: str = ""
    tools: list[str] = field(default_factory=list)
    listed: tuple[str, ...] = ()
    measured: int = 0
    """Prompt tokens that the provider counted last time; 0 after compaction."""
    masked: int = 0
    """Long tool output in this many leading messages is replaced by a note."""
    sent: int = 0
    """How many messages the latest request held. These must not change."""
    system: str = ""
    """The blob key of the system message."""
    told: dict[str, str] = field(default_factory=dict)
    """A digest of each prompt section as the model last saw it. Empty when a new system message is due."""
    conversation: Conversation | None = None


@dataclass(slots=True)
class Exchange:
    """One model call."""

    request: ev.ModelRequested
    agent: str
    thread: str
    cut: int
    upto: int
    summary: str
    reply: ev.ModelReplied | None = None
    error: str | None = None
    ended: float | None = None
    masked: int = 0


@dataclass(slots=True)
class Entry:
    """One block of the conversation."""

    kind: Literal["user", "assistant", "result", "route", "recall", "info", "warning", "error"]
    seq: int
    text: str
    task: str | None = None
    agent: str | None = None
    attachments: tuple[Attachment, ...] = ()


@dataclass(slots=True)
class State:
    id: str = ""
    seq: int = 0
    time: float = 0.0
    began: ev.RunStarted | None = None
    forked: ev.RunForked | None = None
    ancestors: list[str] = field(default_factory=list)
    """The runs that this one descends from by forking."""
    title: str = ""
    model: str | None = None
    reasoning: str | None = None
    mode: Mode = "ask"
    limits: Limits = field(default_factory=Limits.model_construct)
    interrupted: str | None = None
    resumed: int = 0
    """The event at which it was last resumed."""
    stated: set[str] = field(default_factory=set)
    patient: bool = False
    detached: bool = False
    """See `RunStarted` for these three."""
    site: str | None = None
    """Where the run's files are; see `file_affinity`."""
    branch: Branch | None = None
    trace: str = ""
    turns: list[str] = field(default_factory=list)
    queued: list[ev.Turn] = field(default_factory=list)
    tasks: dict[str, Task] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    exchanges: dict[str, Exchange] = field(default_factory=dict)
    threads: dict[str, Thread] = field(default_factory=dict)
    checklists: dict[str, ev.ChecklistUpdated] = field(default_factory=dict)
    """The latest of each thread."""
    entries: list[Entry] = field(default_factory=list)
    requests: dict[str, ev.RequestOpened] = field(default_factory=dict)
    """The approval queue, oldest first."""
    jobs: dict[str, ev.JobStarted] = field(default_factory=dict)
    """The background jobs that are running."""
    hooks: dict[str, list[ev.HookRan]] = field(default_factory=dict)
    """The verdicts on each occasion."""
    rules: list[str] = field(default_factory=list)
    rejections: dict[str, str] = field(default_factory=dict)
    """See `core.rejections`."""
    commands: set[str] = field(default_factory=set)
    decisions: list[tuple[ev.Event, ev.RequestOpened | None]] = field(default_factory=list)
    """Each event in which a person or a rule decided something, with the request that it answered."""
    restores: list[ev.FilesRestored] = field(default_factory=list)
    applied: list[ev.ChangesApplied] = field(default_factory=list)
    discarded: ev.BranchDiscarded | None = None
    spend: Spend = field(default_factory=Spend)
    clock: Clock = field(default_factory=Clock)

    # Ordered sets of task ids, which keep scheduling independent of the size of the run.
    awake: dict[str, None] = field(default_factory=dict)
    """Unfinished tasks that the scheduler must look at."""
    unstarted: dict[str, None] = field(default_factory=dict)
    """Tasks that are waiting only for a slot."""
    working: dict[str, None] = field(default_factory=dict)
    exclusive: dict[str, None] = field(default_factory=dict)
    writers: dict[str, str] = field(default_factory=dict)
    """The task that last changed each file."""

    @property
    def root(self) -> Task | None:
        """The latest turn."""
        return self.tasks[self.turns[-1]] if self.turns else None

    @property
    def branch_name(self) -> str | None:
        return branch_name(self.id) if self.branch else None

    @property
    def unapplied(self) -> bool:
        """Whether its branch holds work that was neither applied whole nor discarded."""
        if self.branch is None or self.discarded or self.branch.head == self.branch.base:
            return False
        return not any(each.whole and each.commit == self.branch.head for each in self.applied)

    @property
    def answer(self) -> str:
        turns = (self.tasks[name] for name in reversed(self.turns))
        return next((task.result for task in turns if task.role != "compact"), "")

    def lineage(self, task: Task) -> Iterator[Task]:
        """The task, then its ancestors."""
        yield task
        while task.parent:
            task = self.tasks[task.parent]
            yield task

    def subtree(self, task: Task) -> Iterator[Task]:
        """The task, then its descendants, in the order they were opened."""
        yield task
        for child in task.children:
            yield from self.subtree(self.tasks[child])

    def graph_of(self, task: Task) -> Graph | None:
        """The graph that the task is a step of."""
        return self.tasks[task.parent].graph if task.parent and task.role == "step" else None

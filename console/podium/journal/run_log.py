"""`RunLog` appends a run's events to the journal and keeps its state up to date."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from podium.core import codec
from podium.core import events as ev
from podium.core.fold import fold
from podium.core.notifications import notifications
from podium.core.schedule import bookkeeping, run_status
from podium.core.state import State
from podium.core.tally import tally
from podium.core.text import clean, redact
from podium.journal.base import Batch, Damaged, Journal, Row, RunInfo
from podium.journal.redaction import redact_json
from podium.journal.state_snapshots import Snapshotter

Decider = Callable[[State], Sequence[ev.Event]]
Listener = Callable[[Sequence[ev.Event]], None]

_PREVIEW_SECONDS = 0.05


@dataclass(slots=True)
class Preview:
    """What a task is doing right now. It is never stored."""

    text: str = ""
    """The reply so far."""
    status: str = ""
    """A retry countdown, a download, or a tool's progress."""
    output: str = ""
    """The latest output of the command that is running."""
    thought: str = ""
    """The model's reasoning so far."""


@dataclass(slots=True)
class _Pending:
    decide: Decider
    done: "asyncio.Future[list[ev.Event]]"
    events: list[ev.Event] = field(default_factory=list)
    error: Exception | None = None


def replay(rows: Iterable[Row], state: State) -> list[ev.Event]:
    """Fold stored rows into `state`, and return them as events."""
    events = []
    for seq, line in rows:
        events.append(codec.decode(line))
        try:
            fold(state, events[-1])
        except (LookupError, ValueError, AssertionError, AttributeError) as error:
            raise Damaged(f"The run is damaged: event {seq} does not follow from those before it.") from error
    return events


def describe(state: State) -> RunInfo:
    began, spend = state.began, state.spend
    assert began is not None
    return RunInfo(
        id=state.id,
        workspace=began.workspace,
        title=state.title,
        status=run_status(state),
        model=state.model,
        started=(state.forked or began).time,
        updated=state.time,
        events=state.seq,
        model_calls=spend.model_calls,
        tokens=spend.tokens,
        cost=spend.cost,
        caller=began.caller,
    )


class RunLog:
    """Appends are decided against the latest state, one after another, and committed in groups.

    Whatever follows from the state alone joins the same transaction, so a stored run is always settled.
    After a failed append the state is ahead of the journal, and the log refuses all further use.
    """

    def __init__(
        self, journal: Journal, run: str, *, epoch: int | None = None, secrets: Collection[str] = ()
    ) -> None:
        self.journal, self.run, self.epoch, self.secrets = journal, run, epoch, secrets
        self.state = State(id=run)
        self.previews: dict[str, Preview] = {}
        self.failure: Exception | None = None
        self.authored: set[int] = set()
        """During a notification, the seqs of the events that this process wrote."""
        self.notifies: Callable[[State], bool] = lambda _: False
        """Whether to store notifications with the events that cause them."""
        self.notified: Callable[[State], None] = lambda _: None
        """Called after some were stored."""
        self._listeners: list[Listener] = []
        self._queue: list[_Pending] = []
        self._writer: asyncio.Task[None] | None = None
        self._staged: dict[str, bytes] = {}
        self._systems: dict[str, str] = {}
        self._kept: set[str] = set()
        self._snapshotter = Snapshotter()
        self._flash: asyncio.TimerHandle | None = None

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """`listener` gets each committed group of events; an empty one means new previews or `failure`."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def notify(self, events: Sequence[ev.Event] = ()) -> None:
        for listener in list(self._listeners):
            listener(events)

    def preview(self, task: str) -> Preview:
        """Return the task's preview for editing. Listeners are notified shortly, in one batch."""
        if self._flash is None:
            self._flash = asyncio.get_running_loop().call_later(_PREVIEW_SECONDS, self._show_previews)
        return self.previews.setdefault(task, Preview())

    def _show_previews(self) -> None:
        self._flash = None
        self.notify()

    def apply_rows(self, rows: list[Row]) -> None:
        """Fold rows that were read from the journal, and notify listeners."""
        if events := self._take([row for row in rows if row[0] > self.state.seq]):
            self.notify(events)

    def _take(self, rows: list[Row]) -> list[ev.Event]:
        events = replay(rows, self.state)
        for event in events if self.previews else ():
            if isinstance(event, ev.ModelReplied | ev.ModelFailed | ev.TaskPaused | ev.TaskAnswered):
                self.previews.pop(event.task, None)
        return events

    async def catch_up(self) -> None:
        self.apply_rows(await self.journal.read(self.run, self.state.seq))

    def redact(self, text: str) -> str:
        return redact(text, self.secrets)

    def redact_json(self, line: str) -> str:
        return redact_json(line, self.secrets)

    def put_blob(self, content: str | bytes) -> str:
        """Store a blob with the next append, and return its key."""
        data = clean(content).encode() if isinstance(content, str) else content
        key = hashlib.sha256(data).hexdigest()
        if key not in self._kept:
            self._kept.add(key)
            self._staged[key] = self.redact(data.decode()).encode() if isinstance(content, str) else data
        return key

    def hand_over_blobs(self) -> dict[str, bytes]:
        """Remove and return the blobs that await an append, for a process that follows the run to store."""
        staged, self._staged = self._staged, {}
        self._kept -= staged.keys()
        return staged

    async def system(self, key: str) -> str:
        """Load a system message. It is cached, as many requests share it and it is never erased."""
        if key not in self._systems:
            self._systems[key] = (await self.blob(key) or b"").decode()
        return self._systems[key]

    async def blob(self, key: str) -> bytes | None:
        return self._staged[key] if key in self._staged else await self.journal.blob(self.run, key)

    async def create(self, decide: Decider) -> None:
        """Store a new run. `decide` gives its first events, after any that `state` holds already."""
        events: list[ev.Event] = []
        rows = self._stamp(decide(self.state), events) + self._settle(events)
        told = self._notifications(events)
        await self.journal.create(
            Batch(rows, describe(self.state), self._staged, notifications=told, tally=self._tally())
        )
        self._staged = {}
        if told:
            self.notified(self.state)

    def _notifications(self, events: Sequence[ev.Event]) -> list[tuple[int, str, float]]:
        own = [event for event in events if event.seq in self.authored] if self.notifies(self.state) else []
        return [(seq, json.dumps(body), body["time"]) for seq, body in notifications(self.state, own)]

    async def append(self, *events: ev.Event) -> list[ev.Event]:
        return await self.record(lambda _: events)

    def record(self, decide: Decider) -> "asyncio.Future[list[ev.Event]]":
        """Append what `decide` returns. The result is ready once committed; cancelling it stops nothing."""
        pending = _Pending(decide, asyncio.get_running_loop().create_future())
        self._queue.append(pending)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return pending.done

    async def flush(self) -> None:
        while self._writer and not self._writer.done():
            await asyncio.shield(self._writer)

    async def _write(self) -> None:
        while self._queue:
            group, self._queue = self._queue, []
            committed: list[ev.Event] = []
            if self.failure is None:
                try:
                    await self._commit(group, committed)
                except Exception as error:
                    self.failure, committed = error, []
            for pending in (each for each in group if not each.done.done()):
                if problem := self.failure or pending.error:
                    pending.done.set_exception(problem)
                else:
                    pending.done.set_result(pending.events)
            if committed or self.failure:
                self.notify(committed)
            self.authored.clear()

    async def _commit(self, group: list[_Pending], committed: list[ev.Event]) -> None:
        def build(missed: list[Row]) -> Batch:
            committed.extend(self._take([row for row in missed if row[0] > self.state.seq]))
            rows: list[Row] = []
            for pending in group:
                try:
                    decided = pending.decide(self.state)
                except Exception as error:
                    pending.error = error
                    continue
                rows += self._stamp(decided, pending.events)
                committed.extend(pending.events)
                if any(not isinstance(event, _INERT) for event in decided) or not decided:
                    rows += self._settle(committed)
            durable = any(self._is_durable(event) for event in committed)
            snapshots = self._snapshotter.due(self.state) if rows else {}
            told[:] = self._notifications(committed)
            return Batch(rows, describe(self.state), staged, durable, snapshots, told, self._tally())

        staged, told = dict(self._staged), list[tuple[int, str, float]]()
        await self.journal.append(self.run, self.epoch, self.state.seq, build)
        for key in staged:
            del self._staged[key]
        if told:
            self.notified(self.state)

    def _tally(self) -> str:
        return "" if self.state.working or run_status(self.state) == "running" else tally(self.state)

    def _stamp(self, events: Iterable[ev.Event], into: list[ev.Event] | None = None) -> list[Row]:
        """Fold each event in the form that will be read back, so that live state and replay cannot differ."""
        rows = []
        for event in events:
            envelope = {
                "run": self.run,
                "seq": self.state.seq + 1,
                "time": max(round(time.time(), 6), self.state.time),
            }
            rows.append(
                (self.state.seq + 1, self.redact_json(codec.encode(event.model_copy(update=envelope))))
            )
            self.authored.add(rows[-1][0])
            stored = self._take(rows[-1:])
            if into is not None:
                into += stored
        return rows

    def _settle(self, into: list[ev.Event] | None = None) -> list[Row]:
        rows = []
        while events := bookkeeping(self.state):
            rows += self._stamp(events, into)
        return rows

    def _is_durable(self, event: ev.Event) -> bool:
        if isinstance(event, ev.CallStarted | ev.CallReturned | ev.CallFinished):
            start = self.state.calls[event.call].start
            return start is not None and start.safety != "repeatable"
        if isinstance(event, ev.RemoteUpdated):
            return self.state.tasks[event.task].remote
        return isinstance(event, ev.RequestAnswered)


_INERT = (
    ev.TaskRouted,
    ev.ContextUpdated,
    ev.ChecklistUpdated,
    ev.ModelRequested,
    ev.ModelReplied,
    ev.OutsidePrompted,
    ev.OutsideReported,
    ev.CallReported,
    ev.CallCleared,
    ev.CallStarted,
    ev.CallReturned,
    ev.CallFinished,
    ev.HookRan,
    ev.Notice,
)
"""Events that the scheduler need not react to until their segment ends."""

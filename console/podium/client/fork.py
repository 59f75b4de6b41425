"""Copies a run up to an event, as a new run. The original is only read."""

import asyncio
import re
import time
from collections.abc import Iterable
from contextlib import suppress

from podium.client import turn_input
from podium.client.session import Session
from podium.core import codec, commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import UsageError
from podium.core.memory_scope import scope_of
from podium.core.recovery import recovery
from podium.core.schedule import bookkeeping, run_status
from podium.core.state import State
from podium.drivers import command_handling
from podium.journal.base import Batch, Row
from podium.journal.run_log import RunLog, describe, replay
from podium.journal.seeking import fold_rows
from podium.workspace.workspace import Workspace
from podium.worktrees.branch import RunBranch

_BLOB_KEY = re.compile(r'"([0-9a-f]{64})"')
_FORKED = "it was forked here, and has not been resumed."


async def fork(
    session: Session,
    run: str,
    at: int | None = None,
    *,
    message: str | None = None,
    model: str | None = None,
) -> str:
    """Copy the run up to event `at`, or whole, and return the copy's id. Nothing runs until it is resumed.

    A `message` replaces the one at `at`, or else whatever was under way there.
    """
    journal, runtime = session.journal, session.runtime
    await command_handling.check_drivable(journal, run, str(runtime.workspace.root))
    total = (await journal.info(run)).events
    at = total if at is None else at
    if not 1 <= at <= total:
        raise UsageError(f"Run {run} has events 1 to {total}. `podium events {run}` lists them.")
    turn = None if message is None else await turn_input.parse(runtime, message)
    log = RunLog(journal, command_handling.new_run_id(), secrets=runtime.secrets)
    stored = await journal.read(run)
    say = commands.Say(turn=turn.turn) if turn else None
    rows, snapshots = await asyncio.to_thread(_copy, log, run, stored, at, say, model)

    keys = {key for _, line in rows for key in _BLOB_KEY.findall(line)}
    blobs = {key: data for key, data in (await journal.blobs(run)).items() if key in keys}
    for content in turn.blobs if turn else ():
        key = log.put_blob(content)
        blobs[key] = await log.blob(key) or b""
    await asyncio.to_thread(lambda: runtime.environment.snapshots.share(run, log.run))
    if branch := log.state.branch:
        await asyncio.to_thread(_branch_off, runtime.workspace, log.run, branch.head)
    await journal.create(Batch(rows, describe(log.state), blobs, True, snapshots))
    return log.run


def _branch_off(workspace: Workspace, run: str, head: str) -> None:
    """Make the fork's branch now, so that its commits outlast the original's branch."""
    branch = RunBranch(workspace, run)
    if not branch.git.commit_id(head):
        raise UsageError("This run's commits are no longer in the repository, so it cannot be forked.")
    branch.head(head)


def changed_files(rows: Iterable[Row]) -> bool:
    """Whether any of these stored events ends a call that may have changed files."""
    events = (codec.decode(line) for _, line in rows)
    return any(isinstance(event, ev.CallFinished) and event.snapshot for event in events)


def _copy(
    log: RunLog, source: str, stored: list[Row], at: int, say: commands.Say | None, model: str | None
) -> tuple[list[Row], dict[int, bytes]]:
    state = log.state
    events = [codec.decode(line) for _, line in stored[: at + 1]]
    last, following = events[at - 1], next(iter(events[at:]), None)
    if say and isinstance(last, ev.TurnStarted):
        at -= 1
        say = commands.Say(turn=say.turn.model_copy(update={"agent": say.turn.agent or last.turn.agent}))
    elif at == 1 and not say:
        raise UsageError("Nothing had been asked by event 1. Give a message, or fork at a later event.")
    rows = [(event.seq, codec.encode(_reassigned(event, log.run))) for event in events[:at]]
    snapshots = fold_rows(rows, state)

    def add(more: Iterable[ev.Event]) -> None:
        for event in more:
            envelope = {"run": log.run, "seq": state.seq + 1, "time": max(round(time.time(), 6), state.time)}
            rows.append((state.seq + 1, log.redact_json(codec.encode(event.model_copy(update=envelope)))))
            replay(rows[-1:], state)

    def settle() -> None:
        while decided := bookkeeping(state):
            add(decided)

    if following and _inseparable(state, last, following):
        rows.append((following.seq, codec.encode(_reassigned(following, log.run))))
        replay(rows[-1:], state)
    # Before the fork's own event moves the clock, so that the time since is not counted as work.
    lost = [event for event in recovery(state) if not isinstance(event, ev.RunInterrupted)]
    add([*lost, ev.RunForked(source=source, at=at, rejections=_rejections(stored))])
    add(apply(state, commands.Configure(model=model)))
    settle()
    if say:
        add(apply(state, commands.Interrupt(reason="it was forked here, with another message.")))
        add(apply(state, command_handling.traced(say)))
        settle()
    if run_status(state) == "running":
        add(apply(state, commands.Interrupt(reason=_FORKED)))
    return rows, snapshots


def _rejections(stored: list[Row]) -> dict[str, str]:
    """The rejections that stand at the end of the original, or of as much of it as can be read."""
    whole = State()
    with suppress(UsageError):
        replay(stored, whole)
    return whole.rejections


def _reassigned(event: ev.Event, run: str) -> ev.Event:
    """The event under the fork's id, without the A2A caller that started the original."""
    update: dict[str, object] = {"run": run}
    if isinstance(event, ev.RunStarted):
        update |= {"caller": None, "chain": (), "scope": scope_of(event)}
    elif isinstance(event, ev.TurnStarted | ev.TurnQueued):
        update["turn"] = event.turn.model_copy(update={"origin": None})
    return event.model_copy(update=update)


def _inseparable(state: State, last: ev.Event, following: ev.Event) -> bool:
    """Whether one decision wrote both events, so that the scheduler would not derive the second again."""
    if isinstance(last, ev.TaskFinished):
        return bool(state.tasks[last.task].call) and isinstance(following, ev.CallFinished | ev.TaskSteered)
    consequence = isinstance(following, ev.TaskStopped | ev.RunConfigured | ev.TaskSteered)
    return isinstance(last, ev.RequestAnswered) and consequence and last.id not in state.calls

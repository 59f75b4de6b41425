"""Puts the workspace's files back as they were at a point in a run."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from podium.client.effects import Effects, effects, has_effect, named
from podium.client.session import Session
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.state import State
from podium.drivers import command_handling
from podium.drivers.base import Driver
from podium.journal.run_log import replay
from podium.undo.snapshots import Selection, TooLarge, UndoPlan

_NAMED_COPIES = 20


@dataclass(frozen=True, slots=True)
class Point:
    seq: int
    kind: Literal["message", "request", "call", "end"]
    text: str


@dataclass(frozen=True, slots=True)
class Undo:
    at: int
    plan: UndoPlan
    lasting: list[str]
    """The later effects that cannot be undone."""


class Past:
    """A run's history, read once: the points to go back to, and the undo for each."""

    def __init__(self, driver: Driver, state: State, events: list[ev.Event]) -> None:
        self._driver, self.state, self._events = driver, state, events
        self._taken: dict[tuple[str, ...], str] = {}

    @classmethod
    async def read(cls, session: Session, run: str) -> "Past":
        driver = session.driver
        await command_handling.check_drivable(driver.journal, run, str(driver.runtime.workspace.root))
        state = State(id=run)
        return cls(driver, state, await asyncio.to_thread(replay, await driver.journal.read(run), state))

    def points(self) -> list[Point]:
        """The places worth going back to, oldest first."""
        found = {self.state.seq: Point(self.state.seq, "end", "now")}
        for call in self.state.calls.values():
            if call.start and has_effect(call, call.start) and not call.request:
                found.setdefault(call.seq, Point(call.seq, "call", f"before {named(call)}"))
        for event in self._events:
            if isinstance(event, ev.TurnStarted):
                text = event.turn.text or self.state.tasks[event.task].prompt or "/compact"
                found[event.seq] = Point(event.seq, "message", text)
            elif isinstance(event, ev.RequestOpened):
                found[event.seq] = Point(event.seq, "request", event.title)
        return [found[seq] for seq in sorted(found)]

    async def undo(self, at: int = 0, only: Sequence[str] = (), keep: Sequence[str] = ()) -> Undo:
        """What undoing every call that ended after event `at` would do. Changes nothing.

        It covers `only` some paths, if any are given, and leaves those in `keep` as they are.
        """
        state, environment = self.state, self._driver.runtime.environment
        if state.branch:
            raise UsageError(
                f"Run {state.id} worked on the branch {state.branch_name}, not in your checkout, so there is "
                f"nothing to undo. `podium discard {state.id}` removes the branch. What you applied from it "
                f"is reversed by `podium diff {state.id} | git apply -R`."
            )
        if not 0 <= at <= state.seq:
            raise UsageError(
                f"Run {state.id} has events 1 to {state.seq}. `podium events {state.id}` lists them."
            )
        selection = Selection(relative(environment.root, only), relative(environment.root, keep))

        def decide() -> Undo:
            found = self.effects(at=at)
            plan = environment.snapshots.plan(found.spans, selection)
            return Undo(at, plan, [*plan.unrecoverable, *dict.fromkeys(found.lasting)])

        return await asyncio.to_thread(decide)

    def effects(self, *, at: int = 0, tasks: set[str] | None = None) -> Effects:
        """See `effects.effects`. It blocks."""
        return effects(self.state, self._events, self._present, at=at, tasks=tasks)

    def _present(self, only: Sequence[str] | None) -> str:
        if (key := tuple(only or ())) not in self._taken:
            try:
                self._taken[key] = self._driver.runtime.environment.snapshots.take(self.state.id, only)
            except TooLarge:
                return ""
        return self._taken[key]

    async def restore(self, undo: Undo, by: str = "user") -> Path | None:
        """Restore the files, and return the folder that keeps what was deleted or overwritten.

        Refuses, changing nothing, if the run is working or the files are not as the diff showed them.
        """
        driver, run = self._driver, self.state.id
        await driver.amend(run)
        if (fresh := await driver.journal.read(run, self.state.seq)) and any(
            line.startswith('{"type":"call.') for _, line in fresh
        ):
            raise UsageError(f"Run {run} has done more since the diff was shown. Look at it again.")
        kept = await asyncio.to_thread(driver.runtime.environment.snapshots.apply, undo.plan, run)
        if paths := tuple(change.path for change in undo.plan.changes):
            await driver.amend(run, ev.FilesRestored(at=undo.at, paths=paths, by=by))
        return kept


def relative(root: Path, paths: Sequence[str]) -> tuple[str, ...]:
    """Paths as a person typed them, made relative to the workspace."""
    found = []
    for path in paths:
        full = Path(os.path.normpath(root / path))
        if not full.is_relative_to(root):
            full = full.parent.resolve() / full.name
        if not path or not full.is_relative_to(root):
            raise UsageError(f"{path!r} is not in the workspace {root}. Give a path inside it.")
        found.append(full.relative_to(root).as_posix())
    return tuple(found)


def describe_copies(undo: Undo, kept: Path | None) -> list[str]:
    """Lines that say where the files that an undo deleted or overwrote are kept."""
    if kept is None:
        return []
    doubted = (change.path for change in undo.plan.changes if change.doubt)
    named = [f"{path} as it was: {kept / path}" for path in doubted if os.path.isfile(kept / path)]
    return [f"What that deleted or overwrote is kept in {kept}", *named[:_NAMED_COPIES]]

"""Puts the workspace's files back as they were at a point in a run."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from podium.client.session import Session
from podium.core import events as ev
from podium.core.calls import SHELL
from podium.core.errors import UsageError
from podium.core.state import Call, State
from podium.core.text import one_line
from podium.drivers import command_handling
from podium.drivers.base import Driver
from podium.journal.run_log import replay
from podium.undo.snapshots import UndoPlan

_MAIN_ARGUMENTS = ("path", "command", "sql", "url")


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
            if call.start and _has_effect(call, call.start) and not call.request:
                found.setdefault(call.seq, Point(call.seq, "call", f"before {_named(call)}"))
        for event in self._events:
            if isinstance(event, ev.TurnStarted):
                text = event.turn.text or self.state.tasks[event.task].prompt or "/compact"
                found[event.seq] = Point(event.seq, "message", text)
            elif isinstance(event, ev.RequestOpened):
                found[event.seq] = Point(event.seq, "request", event.title)
        return [found[seq] for seq in sorted(found)]

    async def undo(self, at: int = 0) -> Undo:
        """What undoing every call that ended after event `at` would do. Changes nothing."""
        state = self.state
        if not 0 <= at <= state.seq:
            raise UsageError(
                f"Run {state.id} has events 1 to {state.seq}. `podium events {state.id}` lists them."
            )
        spans, lasting = self._effects(at)
        plan = await asyncio.to_thread(lambda: self._driver.runtime.environment.snapshots.plan(spans))
        return Undo(at, plan, [*plan.unrecoverable, *dict.fromkeys(lasting)])

    def _effects(self, at: int) -> tuple[list[tuple[str, str]], list[str]]:
        spans, lasting = [], []
        begun: dict[str, ev.CallStarted] = {}
        cut: list[ev.CallStarted] = []
        for event in self._events:
            if isinstance(event, ev.CallStarted) and _has_effect(self.state.calls[event.call], event):
                cut += [begun[event.call]] if event.call in begun and event.safety == "effect" else []
                begun[event.call] = event
            elif isinstance(event, ev.CallWithdrawn):
                begun.pop(event.call, None)
            elif isinstance(event, ev.TaskStarted) and event.remote and event.seq > at:
                lasting.append(f"{event.agent} is a remote agent: whatever it did stays done")
            elif isinstance(event, ev.CallFinished):
                call, start = self.state.calls[event.call], begun.pop(event.call, None)
                if event.seq > at and call.tool == "remember" and event.status == "done":
                    lasting.append(f"{_named(call)}: it stays in memory; `podium memory forget` removes it")
                if start is None or event.seq <= at:
                    continue
                if start.snapshot and event.snapshot:
                    spans.append((start.seq, start.snapshot, event.snapshot))
                    lasting += _beyond_files(call)
                elif start.snapshot:
                    cut.append(start)
                else:
                    lasting.append(f"{_named(call)}: no snapshot was taken, so its changes are not known")
        for start in (*cut, *begun.values()):
            if start.seq > at:
                lasting.append(
                    f"{_named(self.state.calls[start.call])}: cut short, so its changes are not known"
                )
        return [(before, after) for _, before, after in sorted(spans)], lasting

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


def _has_effect(call: Call, start: ev.CallStarted) -> bool:
    return "__" in call.tool and bool(start.snapshot or start.safety != "repeatable")


def _beyond_files(call: Call) -> list[str]:
    if call.tool == SHELL:
        return ["whatever commands did outside the workspace, in .git, or to ignored files"]
    own = call.tool.startswith("files__")
    return [] if own else [f"{_named(call)}: any effect other than on the workspace's files"]


def _named(call: Call) -> str:
    given = next((call.arguments[name] for name in _MAIN_ARGUMENTS if name in call.arguments), "")
    return one_line(f"{call.tool} {given}", 70) + f" ({call.id})"

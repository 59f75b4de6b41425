"""A stored run's state at any event, at a cost that does not grow with the run."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from podium.core import codec
from podium.core.errors import PodiumError
from podium.core.events import Event
from podium.core.state import State
from podium.journal import state_snapshots
from podium.journal.base import Damaged, Journal, Row
from podium.journal.run_log import replay

_PAGE = 400
"""Events folded before the event loop gets a turn."""


def fold_rows(
    rows: Iterable[Row], state: State, snapshotter: state_snapshots.Snapshotter | None = None
) -> dict[int, bytes]:
    """Fold stored rows into `state`, and return the snapshots that fell due."""
    snapshotter, due = snapshotter or state_snapshots.Snapshotter(), dict[int, bytes]()
    for row in rows:
        replay((row,), state)
        due |= snapshotter.due(state)
    return due


class Seeker:
    def __init__(self, journal: Journal, run: str) -> None:
        self.journal, self.run = journal, run
        self.index = journal.index
        self.state = State(id=run)
        """Changed in place when moving on; replaced when going back or jumping."""
        self.trimmed = False
        """The state came from a snapshot, so it lacks older history."""
        self.event: Event | None = None
        """The last event folded into `state`."""
        self._whole = State(id=run)
        self._busy = asyncio.Lock()

    async def seek(self, seq: int) -> State:
        """The state once event `seq` has happened, or at the run's end if it has fewer."""
        async with self._busy:
            state, trimmed = self.state, self.trimmed
            if seq < state.seq:
                state, trimmed = State(id=self.run), False
            near = await self.index.snapshot(self.run, seq) if seq > state.seq + 1 else None
            if near and near[0] > state.seq and (found := state_snapshots.decode(near[1])):
                state, trimmed = found, True
            try:
                await self._advance(state, seq)
            except Damaged:
                if not trimmed:
                    raise
                state, trimmed = State(id=self.run), False
                await self._advance(state, seq)
            self.state, self.trimmed = state, trimmed
            return state

    async def _advance(self, state: State, seq: int) -> None:
        far = seq - state.seq > state_snapshots.FIRST
        snapshotter, made = state_snapshots.Snapshotter(state.seq), dict[int, bytes]()
        # From one event back, so that the event itself is known when a snapshot falls right on it.
        while rows := await self.journal.read(self.run, max(state.seq - 1, 0), min(seq, state.seq + _PAGE)):
            fresh = [row for row in rows if row[0] > state.seq]
            if far:
                made |= fold_rows(fresh, state, snapshotter)
            else:
                replay(fresh, state)
            if state.seq == seq or not fresh:
                self.event = codec.decode(rows[-1][1])
                break
        if made:
            # A journal that cannot be written can still be replayed.
            with suppress(PodiumError):
                await self.index.keep(self.run, made)

    async def whole(self) -> State:
        """The present state with nothing trimmed. This does fold from the start."""
        if not self.trimmed:
            return self.state
        seq = self.state.seq
        state = self._whole if self._whole.seq <= seq else State(id=self.run)
        self._whole = State(id=self.run)
        while rows := await self.journal.read(self.run, state.seq, min(seq, state.seq + _PAGE)):
            replay(rows, state)
        self._whole = state
        return state

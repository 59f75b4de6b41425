"""The index for seeking in a run: state snapshots, and markers on events that replay jumps to."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol

from podium.journal.base import Journal, Row

Kind = Literal["request", "error", "turn"]
KINDS: tuple[Kind, ...] = ("request", "error", "turn")

_TYPE = re.compile(r'\{"type":"([a-z.]+)"')
# Quotes inside run text are escaped, so these can only match an event's own fields.
_SIGNS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "request.opened": ("request", ("",)),
    "turn.started": ("turn", ("",)),
    "model.failed": ("error", ("",)),
    "run.interrupted": ("error", ("",)),
    "notice": ("error", ('"level":"error"',)),
    "task.answered": ("error", ('"ok":false',)),
    "task.finished": ("error", ('"status":"failed","result"',)),
    "call.finished": ("error", ('"status":"failed"', '"status":"denied"', '"status":"unknown"')),
}
_PAGE = 5_000


def among(rows: Iterable[Row]) -> list[tuple[Kind, int]]:
    found = []
    for seq, line in rows:
        named = _TYPE.match(line)
        sign = _SIGNS.get(named[1]) if named else None
        if sign and any(part in line for part in sign[1]):
            found.append((sign[0], seq))
    return found


class Index(Protocol):
    """A journal's optional `index`. `ScannedIndex` is used for a journal without one."""

    async def snapshot(self, run: str, upto: int) -> tuple[int, bytes] | None:
        """The latest snapshot at or before `upto`."""

    async def keep(self, run: str, snapshots: Mapping[int, bytes]) -> None: ...

    async def nearest(self, run: str, kind: Kind, seq: int, direction: int) -> int | None:
        """The first marker after `seq`; with a negative `direction`, the last before it."""

    async def occupied(self, run: str, kind: Kind, bounds: Sequence[int]) -> set[int]:
        """Each `i` for which a marker is past `bounds[i]` and not past `bounds[i + 1]`."""


class ScannedIndex:
    """An in-memory index of one run, built by reading the run once."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._read = 0
        self._snapshots: dict[int, bytes] = {}
        self._markers: dict[Kind, list[int]] = {kind: [] for kind in KINDS}

    async def snapshot(self, run: str, upto: int) -> tuple[int, bytes] | None:
        return max((each for each in self._snapshots.items() if each[0] <= upto), default=None)

    async def keep(self, run: str, snapshots: Mapping[int, bytes]) -> None:
        self._snapshots |= snapshots

    async def _of(self, run: str, kind: Kind) -> list[int]:
        while rows := await self._journal.read(run, self._read, self._read + _PAGE):
            for found, seq in among(row for row in rows if row[0] > self._read):
                self._markers[found].append(seq)
            self._read = max(self._read, rows[-1][0])
        return self._markers[kind]

    async def nearest(self, run: str, kind: Kind, seq: int, direction: int) -> int | None:
        known = await self._of(run, kind)
        at = bisect_right(known, seq) if direction > 0 else bisect_right(known, seq - 1) - 1
        return known[at] if 0 <= at < len(known) else None

    async def occupied(self, run: str, kind: Kind, bounds: Sequence[int]) -> set[int]:
        known = await self._of(run, kind)
        counts = [bisect_right(known, bound) for bound in bounds]
        return {at for at in range(len(bounds) - 1) if counts[at + 1] > counts[at]}

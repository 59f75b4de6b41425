"""The index for seeking in a run: state snapshots, and markers on events that replay jumps to."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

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


def markers(rows: Iterable[tuple[int, str]]) -> list[tuple[Kind, int]]:
    """The kind and seq of each stored event that replay can jump to."""
    found = []
    for seq, line in rows:
        named = _TYPE.match(line)
        sign = _SIGNS.get(named[1]) if named else None
        if sign and any(part in line for part in sign[1]):
            found.append((sign[0], seq))
    return found


@dataclass(frozen=True)
class SeekIndex:
    """Queries the index, in SQL that SQLite and Postgres both accept."""

    rows: Callable[..., Awaitable[list[Any]]]
    """Runs a statement with the values of $1, $2 and so on."""
    keep: Callable[[str, Mapping[int, bytes]], Awaitable[None]]
    """Replaces a run's snapshots in the range of those given, unless the run has been deleted."""

    async def snapshot(self, run: str, upto: int) -> tuple[int, bytes] | None:
        """The latest snapshot at or before `upto`."""
        sql = "SELECT seq, data FROM waypoints WHERE run = $1 AND seq <= $2 ORDER BY seq DESC LIMIT 1"
        return next(((seq, data) for seq, data in await self.rows(sql, run, upto)), None)

    async def nearest(self, run: str, kind: Kind, seq: int, direction: int) -> int | None:
        """The first marker after `seq`; with a negative `direction`, the last before it."""
        pick, side = ("min", ">") if direction > 0 else ("max", "<")
        sql = f"SELECT {pick}(seq) FROM landmarks WHERE run = $1 AND kind = $2 AND seq {side} $3"
        found: int | None = (await self.rows(sql, run, kind, seq))[0][0]
        return found

    async def occupied(self, run: str, kind: Kind, bounds: Sequence[int]) -> set[int]:
        """Each `i` for which a marker is past `bounds[i]` and not past `bounds[i + 1]`."""
        spans = ", ".join(f"({at}, {low:d}, {high:d})" for at, (low, high) in enumerate(pairwise(bounds)))
        sql = (
            f"SELECT column1 FROM (VALUES {spans}) AS spans WHERE EXISTS "
            "(SELECT 1 FROM landmarks WHERE run = $1 AND kind = $2 AND seq > column2 AND seq <= column3)"
        )
        return {row[0] for row in await self.rows(sql, run, kind)} if spans else set()

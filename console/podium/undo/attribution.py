"""Decides whose each change was.

A file tool's snapshots cover only its file, so its change is certain. A command's cover the whole workspace,
and also show what other calls and the user did while it ran.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from podium.undo import history
from podium.undo.history import Move, same
from podium.undo.store import ABSENT, FOLDER, Snapshot, Store

Ends = tuple[Snapshot, Snapshot]


class Span(NamedTuple):
    """The snapshots around one call."""

    before: str
    after: str
    label: str = "a command"
    command: str = ""
    cut: bool = False
    """The call never finished, so `after` was taken at some later time."""


def changes(store: Store, spans: Sequence[Span], running: Collection[str] = ()) -> dict[str, list[Move]]:
    """The calls' changes to each path, without those that other calls are known to have made.

    `running` holds the first snapshots of other calls that have not finished.
    """
    found = history.moves(store, [span[:2] for span in spans])
    own = [(store.snapshot(span.before), store.snapshot(span.after), span) for span in spans]
    commands = [each for each in own if not (each[0].partial or each[1].partial)]
    writes = _writes(store, (each[:2] for each in own))
    known = {first.seq for first, _, _ in own}
    # A call that works in another folder has its snapshots in another store.
    unfinished = [snapshot.seq for snapshot in map(store.find, running) if snapshot]
    overlaps: dict[tuple[int, int], _Overlap] = {}
    for path, moves in found.items():
        judged: list[Move | None] = []
        for move in moves:
            if (window := (move.start, move.end)) not in overlaps:
                during = [each for each in commands if each[0].seq < move.end and each[1].seq > move.start]
                others = [ends for ends in store.calls(*window, unfinished) if ends[0].seq not in known]
                overlaps[window] = _Overlap(store, during, others if during else [])
            certain = _explains(_during(writes.get(path, []), move), move)
            judged.append(move if certain else overlaps[window].judge(path, move))
        found[path] = [move for move in judged if move]
    return {path: moves for path, moves in found.items() if moves}


class _Overlap:
    """The commands that ran in one stretch of time, and the other calls that ran beside them."""

    def __init__(
        self, store: Store, commands: list[tuple[Snapshot, Snapshot, Span]], others: list[Ends]
    ) -> None:
        self._store, self._commands = store, commands
        self._writes = _writes(store, others)
        self._shared = [
            (max(first, other[0]), min(last, other[1]))
            for first, last, _ in commands
            for other in others
            if not other[0].partial and other[0].seq < last.seq and other[1].seq > first.seq
        ]

    def judge(self, path: str, move: Move) -> Move | None:
        """The move with its doubts, or None if it was another call's."""
        writes = self._writes.get(path, [])
        if writes and _explains(writes, move):
            return None
        suspects = [span for first, last, span in self._commands if self._differs(path, (first, last))]
        if not suspects or {move.before.kind, move.after.kind} <= {FOLDER, ABSENT}:
            return move
        named = [span for span in suspects if _names(span.command, path)]
        span = (named or suspects)[0]
        if any(not (same(each.after, move.before) or same(each.before, move.after)) for each in writes):
            return move._replace(doubt=f"another run or step also wrote it while {span.label} ran", own=False)
        if span.cut:
            doubt = f"it changed after {span.label} was cut short, so the change may be yours"
            return move._replace(doubt=doubt, own=bool(named))
        if any(self._differs(path, ends) for ends in self._shared):
            doubt = f"it changed while {span.label} ran beside a command of another run or step"
            return move._replace(doubt=doubt, own=bool(named), shared=True)
        return move._replace(doubt=f"it changed while {span.label} ran, so the change may be yours")

    def _differs(self, path: str, ends: Ends) -> bool:
        move = history.move_of(self._store, *ends, path)
        return not same(move.before, move.after)


def _writes(store: Store, calls: Iterable[Ends]) -> dict[str, list[Move]]:
    """What the file tools among these calls changed, in order."""
    found: dict[str, list[Move]] = {}
    for first, last in sorted(calls):
        for path in store.tree(first.tree).entries if first.partial else ():
            if not path.startswith("/") and (not last.partial or path in store.tree(last.tree).entries):
                move = history.move_of(store, first, last, path)
                found.setdefault(path, []).extend([] if same(move.before, move.after) else [move])
    return found


def _during(writes: list[Move], move: Move) -> list[Move]:
    return [each for each in writes if each.start < move.end and each.end > move.start]


def _explains(writes: list[Move], move: Move) -> bool:
    state = move.before
    for each in writes:
        state = each.after if same(each.before, state) else state
    return same(state, move.after)


def _names(command: str, path: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])", command))

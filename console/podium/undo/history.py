"""What each path went through during a set of calls, from the snapshots around them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from podium.core.errors import UsageError
from podium.undo.store import FILE, FOLDER, LINK, NOTHING, SKIPPED_FOLDER, Entry, Snapshot, Store

UNSEEN = Entry("unseen")
"""A path inside a folder that was skipped."""


class Move(NamedTuple):
    """A path's state before and after a span of overlapping calls."""

    start: int
    end: int
    before: Entry
    after: Entry
    doubt: str = ""
    """Why the change may not be these calls' own."""
    own: bool = True
    """Whether it counts as theirs all the same."""
    shared: bool = False
    """Another call's command was running when it happened."""


def same(one: Entry, other: Entry) -> bool:
    if one.kind == other.kind == FOLDER:
        return one.mode == other.mode
    if one.kind == other.kind and one.kind in (FILE, LINK):
        return (one.ref, one.mode) == (other.ref, other.mode)
    return one == other or (one.stamp != "" and one.stamp == other.stamp)


def moves(store: Store, spans: Sequence[tuple[str, str]]) -> dict[str, list[Move]]:
    """The paths that the calls changed, each with its changes in order."""
    whole: list[tuple[Snapshot, Snapshot]] = []
    named: dict[str, list[Move]] = defaultdict(list)
    for names in spans:
        first, last = map(store.snapshot, names)
        if first.seq > last.seq:
            raise UsageError(
                f"Snapshot {first.id} is later than {last.id}. Give each pair as (before, after)."
            )
        if not (first.partial or last.partial):
            whole.append((first, last))
            continue
        covered = [set(store.tree(end.tree).entries) for end in (first, last) if end.partial]
        for path in set.intersection(*covered):
            named[path].append(move_of(store, first, last, path))
    stretches = _stretches(whole)
    found: dict[str, list[Move]] = defaultdict(list)
    for first, last in stretches:
        for path, before, after in _compare(store, "", Entry(FOLDER, first.tree), Entry(FOLDER, last.tree)):
            found[path].append(Move(first.seq, last.seq, before, after))
    for path, own in named.items():
        around = [] if path.startswith("/") else [move_of(store, *ends, path) for ends in stretches]
        found[path] = _joined([*own, *(move for move in around if not move.before == move.after == UNSEEN)])
    return {path: changes for path, changes in found.items() if changes}


def _stretches(spans: Iterable[tuple[Snapshot, Snapshot]]) -> list[tuple[Snapshot, Snapshot]]:
    """Overlapping calls count as one: each saw the other's work half done."""
    joined: list[tuple[Snapshot, Snapshot]] = []
    for first, last in sorted(spans):
        if joined and first.seq < joined[-1][1].seq:
            joined[-1] = (joined[-1][0], max(joined[-1][1], last))
        else:
            joined.append((first, last))
    return joined


def _joined(changes: Sequence[Move]) -> list[Move]:
    # A whole snapshot has only the stamp of an ignored file; a partial one may have its content too.
    stored = {entry.stamp: entry for move in changes for entry in move[2:4] if entry.kind in (FILE, LINK)}

    def filled(entry: Entry) -> Entry:
        return entry if entry.kind in (FILE, LINK) else stored.get(entry.stamp, entry)

    joined: list[Move] = []
    for move in sorted(changes):
        if not joined or move.start >= joined[-1].end:
            joined.append(move._replace(before=filled(move.before), after=filled(move.after)))
        elif move.end > joined[-1].end:
            joined[-1] = joined[-1]._replace(end=move.end, after=filled(move.after))
    return [move for move in joined if not same(move.before, move.after)]


def move_of(store: Store, first: Snapshot, last: Snapshot, path: str) -> Move:
    return Move(first.seq, last.seq, _find(store, first, path), _find(store, last, path))


def _find(store: Store, snapshot: Snapshot, path: str) -> Entry:
    if snapshot.partial:
        return store.tree(snapshot.tree).entries[path]
    entry = Entry(FOLDER, snapshot.tree)
    for name in path.split("/"):
        entry = _child(store, entry, name)
    return entry


def _child(store: Store, folder: Entry, name: str) -> Entry:
    if folder.kind == FOLDER:
        return store.tree(folder.ref).entries.get(name, NOTHING)
    return UNSEEN if folder.kind in (SKIPPED_FOLDER, UNSEEN.kind) else NOTHING


def _compare(store: Store, prefix: str, old: Entry, new: Entry) -> Iterator[tuple[str, Entry, Entry]]:
    """The differences inside a folder, of which either side may be no folder at all."""
    if old[:2] == new[:2] or old.kind == SKIPPED_FOLDER:
        return
    for name in {name for side in (old, new) if side.kind == FOLDER for name in store.tree(side.ref).entries}:
        before, after = _child(store, old, name), _child(store, new, name)
        if not same(before, after):
            yield prefix + name, before, after
        yield from _compare(store, f"{prefix}{name}/", before, after)

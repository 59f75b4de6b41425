"""Snapshots taken around tool calls, and the undo that is built from them. Every method blocks."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from podium.core.errors import PodiumError, UsageError
from podium.core.text import suggest
from podium.storage.paths import Paths
from podium.undo import attribution
from podium.undo.attribution import Span
from podium.undo.history import Move, same
from podium.undo.plan import Selection, UndoPlan, decide, describe, within
from podium.undo.restore import restore, set_aside
from podium.undo.scan import Bounds, Scan, TooLarge
from podium.undo.store import FOLDER, SKIPPED_FOLDER, Store, digest, transaction, vacuum

__all__ = ["Bounds", "Selection", "Snapshots", "Span", "TooLarge", "UndoPlan"]

T = TypeVar("T")


class Snapshots:
    def __init__(
        self,
        paths: Paths,
        hidden: Sequence[Path] = (),
        bounds: Bounds | None = None,
        secrets: Collection[str] = (),
        readable: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """`hidden` paths, and files with a secret, are never stored. Diffs show only `readable` files."""
        self._readable = readable
        self._secrets = tuple(secret.encode(errors="replace") for secret in secrets)
        self._paths = paths
        self._root = paths.root
        self._bounds = bounds or Bounds()
        own = ((self._root / path).resolve() for path in (paths.data, paths.config, paths.cache, *hidden))
        self._hidden = frozenset(str(path) for path in own if not self._root.is_relative_to(path))
        # SQLite's own lock would do, but its waiters poll.
        self._lock = threading.Lock()

    def begin(self, run: str, only: Sequence[str] | None = None) -> str:
        """Take the snapshot before a call, of the whole workspace or `only` some paths, and return its id."""
        return self._take(run, only, lambda store, seq: store.begin_call(seq))

    def end(self, run: str, before: str, only: Sequence[str] | None = None) -> str:
        """Take the snapshot after the call that `begin` gave `before` for."""
        return self._take(run, only, lambda store, seq: store.end_call(store.snapshot(before).seq, seq))

    def take(self, run: str, only: Sequence[str] | None = None) -> str:
        """Take a snapshot that belongs to no call. Ids are never equal, even if the files are."""
        return self._take(run, only, lambda store, seq: None)

    def _take(self, run: str, only: Sequence[str] | None, note: Callable[[Store, int], None]) -> str:
        with self._store() as store:
            started = time.time_ns()
            tree = self._scan(store).paths(only) if only is not None else self._whole(store, Scan.whole)
            if tree is not None:
                snapshot = store.add(run, tree, only is not None, started)
                note(store, snapshot.seq)
                return snapshot.id
            error = _too_large(store.refusal(started))
        raise error

    def check_size(self) -> None:
        """Raise `TooLarge` if that is known, or if listing a workspace that has no snapshot shows it."""
        with self._store() as store:
            started = time.time_ns()
            if not store.latest():
                self._whole(store, Scan.listing)
            reason = store.refusal(started)
        if reason:
            raise _too_large(reason)

    def _scan(self, store: Store) -> Scan:
        return Scan(self._root, self._hidden, self._bounds, store, self._secrets)

    def _whole(self, store: Store, read: Callable[[Scan], T]) -> T | None:
        """None if the workspace is too large, which the store then remembers."""
        if store.refusal(time.time_ns()):
            return None
        try:
            with store.attempt():
                return read(self._scan(store))
        except TooLarge as error:
            store.refuse(str(error), time.time_ns() + int(self._bounds.retry_seconds * 1e9))
            return None
        except OSError as error:
            raise PodiumError(
                f"Cannot read the workspace {self._root}: {error.strerror}. Check that it is there."
            ) from error

    def changed(self, span: Span, running: Collection[str] = ()) -> dict[str, Move]:
        """The files and links that a call changed. `running` holds the first snapshots of other calls."""
        with self._store() as store:
            found = attribution.changes(store, [span], running)
        folders = (FOLDER, SKIPPED_FOLDER)
        return {
            path: move
            for path, (move, *_) in sorted(found.items())
            if any(end.stamp and end.kind not in folders for end in (move.before, move.after))
        }

    @contextmanager
    def history(self, spans: Sequence[Span]) -> Iterator[tuple[dict[str, list[Move]], Store]]:
        """What the calls did to each path, and the store that holds the contents."""
        with self._store() as store:
            yield attribution.changes(store, spans), store

    def plan(self, spans: Sequence[Span], selection: Selection | None = None) -> UndoPlan:
        """What undoing these calls would do. Changes nothing."""
        selection = selection or Selection()
        with self.history(spans) as (moves, store):
            for name in (*selection.only, *selection.keep):
                if not any(within(path, name) for path in moves):
                    raise UsageError(
                        f"The run did not change {name!r}.{suggest(name, moves)} "
                        "Without paths, undo lists what it changed."
                    )
            plan = decide(self._root, moves, self._bounds.file_bytes, selection)
            plan.changes = describe(self._root, plan.steps, store, self._readable)
        plan.spans = tuple(spans)
        return plan

    def apply(self, plan: UndoPlan, run: str) -> Path | None:
        """Returns the folder that keeps the files it deleted or overwrote, if there were any."""
        with self.history(plan.spans) as (moves, store):
            fresh = decide(self._root, moves, self._bounds.file_bytes, plan.selection)
            if fresh.conflicts:
                listed = "".join(f"\n  {conflict}" for conflict in fresh.conflicts[:20])
                more = f"\n  and {len(fresh.conflicts) - 20} more" * (len(fresh.conflicts) > 20)
                raise UsageError(
                    f"Undo would overwrite your own edits, so nothing was changed:{listed}{more}\n"
                    "Save those edits elsewhere and revert them, or go back to a later point."
                )
            for path, step in fresh.steps.items():
                if path not in plan.steps or not same(plan.steps[path].now, step.now):
                    raise UsageError(
                        f"{path!r} changed after the diff was shown, so nothing was changed. Undo again."
                    )
            kept = set_aside(
                self._root, fresh.steps, self._backup_folder(run), self._bounds.file_bytes, self._secrets
            )
            restore(self._root, fresh.steps, store.get)
        return kept

    def share(self, run: str, other_run: str) -> None:
        """Keep the snapshots that `run` has so far for as long as `other_run` exists."""
        for file in self._files_of([run]):
            with self._store(file) as store:
                store.share(run, other_run)

    def drop(self, *runs: str) -> int:
        """Erase what only these runs used, in whichever folders they ran. Returns the bytes freed."""
        freed = 0
        for folder in map(self._backup_folder, runs):
            freed += sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file())
            shutil.rmtree(folder, ignore_errors=True)
        for file in self._files_of(runs):
            size = file.stat().st_size
            with self._store(file) as store:
                store.drop(runs)
            # secure_delete misses the copies that SQLite leaves when it rebalances pages.
            with self._lock:
                vacuum(file)
            freed += max(0, size - file.stat().st_size)
        return freed

    def _backup_folder(self, run: str) -> Path:
        return self._paths.folder("undone") / run

    def _own_file(self) -> Path:
        return self._paths.folder("snapshots") / f"{digest(os.fsencode(self._root))[:24]}.db"

    def _files_of(self, runs: Sequence[str]) -> list[Path]:
        own, found = self._own_file(), []
        for file in own.parent.glob("*.db"):
            # Another workspace's damaged store is reported there.
            with suppress(*[PodiumError] * (file != own)), self._store(file) as store:
                found += [file] * any(map(store.has_run, runs))
        return found

    @contextmanager
    def _store(self, file: Path | None = None) -> Iterator[Store]:
        with self._lock, transaction(file or self._own_file()) as store:
            yield store


def _too_large(reason: str) -> TooLarge:
    return TooLarge(
        f"The workspace is too large to snapshot: {reason}. Changes made by commands cannot be undone. "
        "List its bulky folders in .gitignore, or work in a smaller folder."
    )

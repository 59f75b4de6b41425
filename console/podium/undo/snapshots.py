"""Snapshots taken around tool calls, and the undo that is built from them. Every method blocks."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from podium.core.errors import PodiumError, UsageError
from podium.storage.paths import Paths
from podium.undo import history
from podium.undo.plan import UndoPlan, decide, describe
from podium.undo.restore import restore, set_aside
from podium.undo.scan import Bounds, Scan, TooLarge
from podium.undo.store import FOLDER, SKIPPED_FOLDER, Store, digest, transaction, vacuum

__all__ = ["Bounds", "Snapshots", "TooLarge", "UndoPlan"]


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

    def take(self, run: str, only: Sequence[str] | None = None) -> str:
        """Take a snapshot and return its id. Ids are never equal, so compare snapshots with `changed`."""
        with self._store() as store:
            started = time.time_ns()
            scan = Scan(self._root, self._hidden, self._bounds, store, self._secrets)
            if only is not None:
                return store.add(run, scan.paths(only), True, started).id
            reason = store.refusal(started)
            if not reason:
                try:
                    with store.attempt():
                        return store.add(run, scan.whole(), False, started).id
                except TooLarge as error:
                    reason = str(error)
                    store.refuse(reason, time.time_ns() + int(self._bounds.retry_seconds * 1e9))
                except OSError as error:
                    raise PodiumError(
                        f"Cannot read the workspace {self._root}: {error.strerror}. Check that it is there."
                    ) from error
        raise TooLarge(
            f"The workspace is too large to snapshot: {reason}. Changes made by commands cannot be undone. "
            "List its bulky folders in .gitignore, or work in a smaller folder."
        )

    def changed(self, before: str, after: str) -> list[str]:
        """The files and links that differ between two snapshots."""
        with self._store() as store:
            found = history.moves(store, [(before, after)])
        folders = (FOLDER, SKIPPED_FOLDER)
        return sorted(
            path
            for path, (move, *_) in found.items()
            if any(end.stamp and end.kind not in folders for end in (move.before, move.after))
        )

    def plan(self, spans: Sequence[tuple[str, str]]) -> UndoPlan:
        """What undoing the calls with these (before, after) snapshots would do. Changes nothing."""
        with self._store() as store:
            plan = decide(self._root, history.moves(store, spans), self._bounds.file_bytes)
            plan.changes = describe(self._root, plan.steps, store, self._readable)
        plan.spans = tuple(spans)
        return plan

    def apply(self, plan: UndoPlan, run: str) -> Path | None:
        """Returns the folder that keeps the files it deleted or overwrote, if there were any."""
        with self._store() as store:
            fresh = decide(self._root, history.moves(store, plan.spans), self._bounds.file_bytes)
            if fresh.conflicts:
                listed = "".join(f"\n  {conflict}" for conflict in fresh.conflicts[:20])
                more = f"\n  and {len(fresh.conflicts) - 20} more" * (len(fresh.conflicts) > 20)
                raise UsageError(
                    f"Undo would overwrite your own edits, so nothing was changed:{listed}{more}\n"
                    "Save those edits elsewhere and revert them, or go back to a later point."
                )
            for path, step in fresh.steps.items():
                if path not in plan.steps or not history.same(plan.steps[path].now, step.now):
                    raise UsageError(
                        f"{path!r} changed after the diff was shown, so nothing was changed. Undo again."
                    )
            kept = set_aside(
                self._root, fresh.steps, self._backup_folder(run), self._bounds.file_bytes, self._secrets
            )
            restore(self._root, fresh.steps, store)
        return kept

    def share(self, run: str, other_run: str) -> None:
        """Keep the snapshots that `run` has so far for as long as `other_run` exists."""
        if file := self._file_of(run):
            with self._store(file) as store:
                store.share(run, other_run)

    def drop(self, run: str) -> None:
        """Erase what only this run used, in whichever workspace it ran."""
        shutil.rmtree(self._backup_folder(run), ignore_errors=True)
        while file := self._file_of(run):
            with self._store(file) as store:
                store.drop(run)
            # secure_delete misses the copies that SQLite leaves when it rebalances pages.
            with self._lock:
                vacuum(file)

    def _backup_folder(self, run: str) -> Path:
        return self._paths.folder("undone") / run

    def _own_file(self) -> Path:
        return self._paths.folder("snapshots") / f"{digest(os.fsencode(self._root))[:24]}.db"

    def _file_of(self, run: str) -> Path | None:
        own = self._own_file()
        if own.exists():
            with self._store(own) as store:
                if store.has_run(run):
                    return own
        for file in set(own.parent.glob("*.db")) - {own}:
            # Another workspace's damaged store is reported there.
            with suppress(PodiumError), self._store(file) as store:
                if store.has_run(run):
                    return file
        return None

    @contextmanager
    def _store(self, file: Path | None = None) -> Iterator[Store]:
        with self._lock, transaction(file or self._own_file()) as store:
            yield store

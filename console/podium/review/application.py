"""Works out what bringing a branch's changes into the user's checkout would write."""

import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from podium.core.events import BranchPoint
from podium.review import checkout, patch, sources
from podium.review.checkout import Change, Merge
from podium.review.patch import FileDiff
from podium.review.versions import Conflict, Edit, Version, alike
from podium.worktrees.git import Git


class Application:
    """The merge of the `chosen` paths of `files`, without the `dropped` parts. Only `write` changes anything.

    `earlier` names the versions that were applied before. Paths are relative to `git.folder`.
    """

    def __init__(
        self,
        git: Git,
        start: BranchPoint,
        files: Sequence[FileDiff],
        dropped: Collection[str],
        chosen: Collection[str],
        earlier: Mapping[str, str],
    ) -> None:
        self._git, self._start = git.at(Path(git("rev-parse", "--show-toplevel"))), start
        self._merge = Merge(git, self._git.folder)
        edits, full = _edits(files, dropped), _edits(files, ())
        for path in earlier.keys() - edits.keys():
            # It was applied once, and the run has since put it back as it was.
            original = self._original(path)
            edits[path] = full[path] = Edit(original, original)
        versions = sources.load(git, earlier.values())
        # Git may have collected the version from an earlier partial apply.
        applied = {path: versions.get(name) for path, name in earlier.items() if not name or name in versions}
        wanted = {path: edit for path, edit in edits.items() if path in chosen}
        self._merge.add(self._following_moves(self._changes(wanted, applied)))
        before = {path: edit.old for path, edit in edits.items()} | applied
        self._new = {path: edit.new for path, edit in wanted.items() if not alike(before[path], edit.new)}
        after = before | self._new
        self.whole = all(alike(after[path], edit.new) for path, edit in full.items())
        """Whether nothing will be left to apply."""
        self.conflicts = {self._from_workspace(path): why for path, why in self._merge.conflicts.items()}
        self.paths = [self._from_workspace(path) for path in self._merge.paths]

    def write(self) -> dict[str, str]:
        """Returns the names of the versions that are newly applied, for a later `earlier`."""
        names = sources.name_versions(self._git, self._new)
        self._merge.write()
        return names

    def _changes(self, wanted: Mapping[str, Edit], applied: Mapping[str, Version | None]) -> list[Change]:
        """Each starts from the version last applied, unless the user has taken that out again."""
        git = self._git
        edits = checkout.as_checked_out(git, {self._from_top(path): edit for path, edit in wanted.items()})
        again = {self._from_top(path): Edit(applied[path], None) for path in applied.keys() & wanted.keys()}
        for path, (last, _) in checkout.as_checked_out(git, again).items():
            if not self._holds(path, edits[path].old):
                edits[path] = Edit(last, edits[path].new)
        return [Change(file.old_path, file.path, file.old, file.new) for file in patch.diff(git, edits)]

    def _following_moves(self, changes: list[Change]) -> list[Change]:
        """Send an edit of a file that the user has renamed to its new path."""
        edited = (
            each.source for each in changes if each.base and each.target and each.source == each.destination
        )
        missing = {path for path in edited if self._holds(path, None)}
        moved = checkout.moved_since(self._git, self._start.base) if missing else {}
        taken = {change.destination for change in changes}
        moved = {old: new for old, new in moved.items() if old in missing and new not in taken}
        return [Change(to, to, *each[2:]) if (to := moved.get(each.source)) else each for each in changes]

    def _holds(self, path: str, version: Version | None) -> bool:
        try:
            return alike(self._merge.current(path), version)
        except Conflict:
            return False

    def _original(self, path: str) -> Version | None:
        named = f":(literal){self._from_top(path)}"
        entry = self._git("ls-tree", "--format=%(objectmode) %(objectname)", self._start.base, named)
        return None if entry.startswith("040000") else sources.load(self._git, [entry]).get(entry)

    def _from_top(self, path: str) -> str:
        return posixpath.normpath(self._start.prefix + path)

    def _from_workspace(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self._start.prefix}")


def _edits(files: Iterable[FileDiff], dropped: Collection[str]) -> dict[str, Edit]:
    found: dict[str, Edit] = {}
    for file in files:
        found |= {file.path: Edit(None, None), file.old_path: Edit(file.old, None)}
        path, version = file.without(dropped)
        found[path] = Edit(found[path].old, version)
    return found

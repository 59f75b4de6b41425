"""Merges changes three ways into the files of a folder. Git's index and refs are never written."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from podium.review.sources import name_versions
from podium.review.versions import Conflict, Edit, Version, merge
from podium.undo import scan
from podium.undo.plan import Step, blocker, will_be_empty
from podium.undo.restore import restore
from podium.undo.store import ABSENT, FILE, FOLDER, LINK, NOTHING, Entry, digest
from podium.worktrees.git import Git

_CONVERTING = ("filter", "ident", "working-tree-encoding", "eol")


class Change(NamedTuple):
    """The change from `base` at one path to `target` at the same path or another."""

    source: str
    destination: str
    base: Version | None
    target: Version | None


@dataclass
class Merge:
    """What merging changes into the files under `root` would write. Nothing is written before `write`."""

    git: Git
    root: Path
    steps: dict[str, Step] = field(default_factory=dict)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Why, by path."""
    _contents: dict[str, bytes] = field(default_factory=dict)
    _seen: dict[str, tuple[Entry, Version | None]] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        """The files and links that change."""
        kinds = {path: {step.now.kind, step.target.kind} for path, step in self.steps.items()}
        return sorted(path for path in kinds if kinds[path] & {FILE, LINK})

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            try:
                self._add(change)
            except Conflict as conflict:
                self.conflicts[change.destination] = str(conflict)
        self._settle_folders()

    def write(self) -> None:
        """Each file is replaced whole. After a crash, the same merge finishes the rest."""
        restore(self.root, self.steps, self._contents.__getitem__)

    def current(self, path: str) -> Version | None:
        """The file or link at a path. Raises `Conflict` if there is something that cannot be read."""
        if path not in self._seen:
            entry, version = scan.look(self.root, path, sys.maxsize), None
            if entry.kind == FILE:
                version = Version(scan.read(self.root / path, sys.maxsize), stat.S_IFREG | entry.mode)
            elif entry.kind == LINK:
                version = Version(os.fsencode(entry.ref), stat.S_IFLNK)
            elif entry.kind not in (FOLDER, ABSENT):
                raise Conflict(f"it is {entry.ref}")
            self._seen[path] = entry, version
        return self._seen[path][1]

    def _add(self, change: Change) -> None:
        source, destination, base, target = change
        if any(part.lower() == ".git" for part in destination.split("/")):
            raise Conflict("it is inside git's own folder")
        ours, there = self.current(source), self.current(destination)
        # With nothing at the source, the file may have been moved already.
        merged = merge(self.git, base, ours or there, target)
        if ours and there and source != destination:
            merged = merge(self.git, None, there, merged)
        if source != destination and ours:
            self._set(source, None)
        self._set(destination, merged)

    def _set(self, path: str, version: Version | None) -> None:
        now, current = self._seen[path]
        if version == current:
            return
        if version is None:
            self.steps.setdefault(path, Step(now, NOTHING))
        elif version.is_link:
            self.steps[path] = Step(now, Entry(LINK, os.fsdecode(version.data)))
        else:
            self._contents[key := digest(version.data)] = version.data
            self.steps[path] = Step(now, Entry(FILE, key, stat.S_IMODE(version.mode)))

    def _settle_folders(self) -> None:
        """Remove the folders that become empty, and find what stands in the way of the new files."""
        written = [path for path, step in self.steps.items() if step.target.kind != ABSENT]
        needed = {*written, *_folders(written)}
        # Also above files that are gone already, as a killed merge may have left their folders.
        for folder in sorted(_folders(self._seen) - needed, reverse=True):
            now = scan.look(self.root, folder, -1)
            spared = now.kind != FOLDER or self.git.folder.is_relative_to(self.root / folder)
            if not spared and will_be_empty(self.steps, self.root, folder):
                self.steps[folder] = Step(now, NOTHING)
        for path in written:
            if self.steps[path].now.kind == FOLDER and not will_be_empty(self.steps, self.root, path):
                self.conflicts[path] = "there is a folder of that name, which holds other files"
            elif above := blocker(self.steps, self.root, path):
                self.conflicts[path] = f"{above} is not a folder"


def _folders(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}


def as_checked_out(git: Git, edits: Mapping[str, Edit]) -> dict[str, Edit]:
    """The versions as git would write them in `git.folder`, after filters such as LFS."""
    request = b"".join(os.fsencode(path) + b"\0" for path in edits)
    fields = git("check-attr", "-z", "--stdin", *_CONVERTING, stdin=request).split("\0")
    attributes = zip(fields[::3], fields[2::3], strict=False)
    converted = {path for path, value in attributes if value not in ("unspecified", "unset", "lf")}
    if git("config", "--type=bool-or-str", "core.autocrlf", ok=(0, 1)) == "true":
        converted.update(edits)

    def convert(path: str, version: Version | None) -> Version | None:
        if version is None or version.is_link or path not in converted:
            return version
        name = name_versions(git, {path: version})[path].split()[1]
        return version._replace(data=git.run("cat-file", "--filters", f"--path={path}", name).stdout)

    return {path: Edit(convert(path, old), convert(path, new)) for path, (old, new) in edits.items()}


def moved_since(git: Git, commit: str) -> dict[str, str]:
    """The new path of each file that has been renamed since a commit, in later commits or in the index."""
    fields = git("diff-index", "-z", "-M", "--diff-filter=R", "--name-status", commit).split("\0")
    return dict(zip(fields[1::3], fields[2::3], strict=False))

"""Versions of files, and the three-way merge of one file."""

import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from podium.worktrees.git import Git

_MANY_CONFLICTS = 127


class Version(NamedTuple):
    """A file's content, or a link's target. Where there is no file, None stands in its place."""

    data: bytes
    mode: int = stat.S_IFREG | 0o644

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def git_mode(self) -> str:
        return "120000" if self.is_link else "100755" if self.mode & stat.S_IXUSR else "100644"


class Edit(NamedTuple):
    old: Version | None
    new: Version | None


class Conflict(Exception):
    """Two changes to a file cannot both stand. The message says why, to the owner of "ours"."""


def alike(one: Version | None, other: Version | None) -> bool:
    """Whether git would see no difference."""
    if one is None or other is None:
        return one is other
    return (one.git_mode, one.data) == (other.git_mode, other.data)


def merge(git: Git, base: Version | None, ours: Version | None, theirs: Version | None) -> Version | None:
    """`ours`, with the change from `base` to `theirs` made to it. Raises `Conflict`."""
    if alike(base, theirs) or alike(ours, theirs):
        return ours
    if ours is None and base is None:
        return theirs
    if ours is None:
        raise Conflict("it has been deleted or moved")
    if base is None:
        raise Conflict("there is already a file of that name, with other content")
    base, theirs = _with_line_ends(ours, base, theirs)
    if theirs is None or theirs.is_link or base.is_link or ours.is_link:
        if not alike(base, ours):
            raise Conflict(f"it has been edited, and would be {'replaced' if theirs else 'deleted'}")
        return theirs
    mode = ours.mode
    if theirs.git_mode != base.git_mode:
        mode = mode | (mode & 0o444) >> 2 if theirs.mode & stat.S_IXUSR else mode & ~0o111
    return Version(_merge_content(git, base.data, ours.data, theirs.data), mode)


def _with_line_ends(ours: Version, base: Version, theirs: Version | None) -> tuple[Version, Version | None]:
    """Convert the others to CRLF if only `ours` has it, as in a checkout with `core.autocrlf`."""
    ends = ours.data.count(b"\n")
    others = base.data + (theirs.data if theirs else b"")
    if not ends or ours.data.count(b"\r\n") != ends or b"\r" in others or b"\0" in others:
        return base, theirs

    def converted(version: Version) -> Version:
        return version._replace(data=version.data.replace(b"\n", b"\r\n"))

    return converted(base), theirs and converted(theirs)


def _merge_content(git: Git, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    if base == ours:
        return theirs
    if theirs in (base, ours):
        return ours
    if any(b"\0" in data[:8000] for data in (base, ours, theirs)):
        raise Conflict("it has been edited, and binary files cannot be merged")
    with tempfile.TemporaryDirectory(prefix="podium-merge-") as folder:
        for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(data)
        # Its exit code is the number of conflicts.
        done = git.at(Path(folder)).run(
            "merge-file", "--stdout", "ours", "base", "theirs", ok=range(_MANY_CONFLICTS + 1)
        )
    if done.returncode:
        raise Conflict("the same lines have been edited")
    return done.stdout


def combine(git: Git, edits: list[Edit]) -> tuple[Edit, bool]:
    """Successive edits of one file as one edit, and whether it holds nothing else.

    What others changed between two of them is made to the old version too, so that it does not show.
    """
    (old, new), pure = edits[0], True
    for edit in edits[1:]:
        try:
            old = merge(git, new, old, edit.old)
        except Conflict:
            pure = False
        new = edit.new
    return Edit(old, new), pure

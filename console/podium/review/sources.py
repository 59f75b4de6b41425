"""Reads each file's edits, oldest first, from commits or from undo's snapshots."""

import io
import os
import posixpath
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from podium.core.errors import UsageError
from podium.review.versions import Edit, Version
from podium.undo.snapshots import Snapshots, Span
from podium.undo.store import ABSENT, FILE, FOLDER, LINK, SKIPPED_FOLDER, Entry, Store
from podium.worktrees.git import Git

_SUBMODULE = "160000"


@dataclass
class Edits:
    by_path: dict[str, list[Edit]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Lines of "path: why", for changes that are left out or in doubt."""


def from_commits(git: Git, ranges: Sequence[tuple[str, str]], prefix: str) -> Edits:
    """The edits between each pair of commits. `prefix` is the workspace's path in the repository."""
    found, rows = Edits(), []
    for old, new in ranges:
        if not (git.commit_id(old) and git.commit_id(new)):
            raise UsageError(
                "This run's commits are no longer in the repository, so there is nothing to show."
            )
        fields = git("diff-tree", "-r", "-z", "--no-renames", "--no-relative", old, new).split("\0")
        for modes, name in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old_id, new_id, _ = modes[1:].split()
            path = posixpath.relpath(f"/{name}", f"/{prefix}")
            if _SUBMODULE in (old_mode, new_mode):
                found.notes.append(f"{path}: a submodule, which is left out")
            else:
                rows.append((path, f"{old_mode} {old_id}", f"{new_mode} {new_id}"))
    versions = load(git, (entry for _, *entries in rows for entry in entries))
    for path, old, new in rows:
        found.by_path.setdefault(path, []).append(Edit(versions.get(old), versions.get(new)))
    return found


def load(git: Git, entries: Iterable[str]) -> dict[str, Version]:
    """The version for each "MODE OBJECT" that the repository has."""
    wanted, found = sorted({entry for entry in entries if entry.strip("0 ")}), {}
    request = "".join(f"{entry.split()[1]}\n" for entry in wanted).encode()
    output = io.BytesIO(git.run("cat-file", "--batch", stdin=request).stdout)
    for entry in wanted:
        if (size := output.readline().split()[-1]).isdigit():
            found[entry] = Version(output.read(int(size)), int(entry.split()[0], 8))
            output.read(1)
    return found


def name_versions(git: Git, versions: Mapping[str, Version | None]) -> dict[str, str]:
    """Store each version in the repository, and return its "MODE OBJECT", or nothing for None."""
    kept = [(path, version) for path, version in versions.items() if version]
    stream = b"".join(
        b"blob\nmark :%d\ndata %d\n%s\nget-mark :%d\n" % (mark, len(version.data), version.data, mark)
        for mark, (_, version) in enumerate(kept, 1)
    )
    names = git("fast-import", "--quiet", stdin=stream).split()
    stored = {path: f"{version.git_mode} {name}" for (path, version), name in zip(kept, names, strict=True)}
    return dict.fromkeys(versions, "") | stored


def from_snapshots(snapshots: Snapshots, spans: Sequence[Span]) -> Edits:
    found = Edits()
    with snapshots.history(spans) as (history, store):
        for path, moves in sorted(history.items()):
            found.notes += [f"{path}: left out, as {move.doubt}" for move in moves if not move.own][:1]
            ends = [end for move in moves if move.own for end in (move.before, move.after)]
            if unstored := [end for end in ends if end.kind not in (FILE, LINK, FOLDER, ABSENT)]:
                # Ignored folders come and go with every build.
                if unstored[0].kind != SKIPPED_FOLDER or path == ".git":
                    found.notes.append(f"{path}: changed, but not stored ({unstored[0].ref or 'ignored'})")
            elif ends:
                versions = [_version(store, end) for end in (ends[0], *_gaps(ends), ends[-1])]
                found.by_path[path] = list(map(Edit, versions[::2], versions[1::2]))
    return found


def _gaps(ends: list[Entry]) -> list[Entry]:
    """The versions on both sides of each change between two calls. The others need not be read."""
    pairs = zip(ends[1:-1:2], ends[2::2], strict=True)
    return [end for after, before in pairs if after[:3] != before[:3] for end in (after, before)]


def _version(store: Store, entry: Entry) -> Version | None:
    if entry.kind == LINK:
        return Version(os.fsencode(entry.ref), stat.S_IFLNK)
    return Version(store.get(entry.ref), stat.S_IFREG | entry.mode) if entry.kind == FILE else None

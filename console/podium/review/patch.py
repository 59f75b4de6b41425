"""Edits as a git patch, in files and hunks. Git makes it in a scratch repository, so no other is needed."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from podium.review.checks import Check
from podium.review.versions import Edit, Version, alike
from podium.worktrees.git import Git

_FILE = re.compile(rb"^(?=diff --git )", re.M)
_HUNK = re.compile(rb"^(?=@@ -)", re.M)
_RANGES = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)")
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_BINARY = b"\nGIT binary patch\n"


@dataclass(frozen=True)
class Hunk:
    key: str
    """Depends on the file and the lines, not on their position, so it outlasts edits elsewhere."""
    header: bytes
    old_start: int
    old_count: int
    new_start: int
    lines: tuple[bytes, ...]
    """Each has its sign first, and a line end unless the file lacks one there."""


@dataclass
class FileDiff:
    """One file's change. Paths are relative to the workspace."""

    path: str
    old_path: str
    old: Version | None
    new: Version | None
    patch: bytes = b""
    hunks: list[Hunk] = field(default_factory=list)
    hidden: str = ""
    """Why its content is not shown. It then has no patch and no hunks."""

    @property
    def status(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.new else "deleted"
        return "modified" if self.path == self.old_path else "renamed"

    @property
    def binary(self) -> bool:
        return _BINARY in self.patch

    @cached_property
    def counts(self) -> tuple[int, int]:
        """Lines added and removed."""
        signs = Counter(line[:1] for hunk in self.hunks for line in hunk.lines)
        return signs[b"+"], signs[b"-"]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """A key for each part that can be dropped: the hunks, then whatever no hunk holds."""
        keys = tuple(hunk.key for hunk in self.hunks)
        old_mode, new_mode = (each.git_mode if each else "" for each in (self.old, self.new))
        if keys and self.path == self.old_path and (old_mode == new_mode or "" in (old_mode, new_mode)):
            return keys
        content = self.new.data if self.new and not keys else b""
        return (*keys, _key(self.path, os.fsencode(self.old_path + new_mode), content))

    def without(self, dropped: Collection[str]) -> tuple[str, Version | None]:
        """The file's path and version once the parts with these keys are left out."""
        if not any(key in dropped for key in self.keys):
            return self.path, self.new
        kept = [hunk for hunk in self.hunks if hunk.key not in dropped]
        rest_kept = len(self.keys) > len(self.hunks) and self.keys[-1] not in dropped
        if self.old is None or self.new is None or not (kept or rest_kept):
            return self.old_path, self.old
        lines = _LINE.findall(self.old.data)
        for hunk in reversed(kept):
            at = hunk.old_start - bool(hunk.old_count)
            lines[at : at + hunk.old_count] = [line[1:] for line in hunk.lines if line[:1] != b"-"]
        path, version = (self.path, self.new) if rest_kept else (self.old_path, self.old)
        return path, version._replace(data=b"".join(lines))

    def readable_patch(self) -> str:
        """The patch as text, without the encoded content of a binary file."""
        head, binary, _ = self.patch.partition(_BINARY)
        return (head + b"\nBinary file\n" * bool(binary)).decode(errors="backslashreplace")


@dataclass
class Diff:
    files: list[FileDiff]
    checks: list[Check]
    notes: list[str]
    """What the files leave out, or may wrongly include."""

    @cached_property
    def keys(self) -> set[str]:
        return {key for file in self.files for key in file.keys}


def diff(git: Git, edits: Mapping[str, Edit], prefix: str = "", hashes: str = "sha1") -> list[FileDiff]:
    """The edits by file, with renames found.

    The patches suit a repository that uses those `hashes`, and holds the workspace at `prefix`.
    """
    edits = {path: edit for path, edit in edits.items() if not alike(*edit)}
    if not edits:
        return []
    names = {os.fsencode(os.path.normpath(prefix + path)): path for path in edits}
    stream = (
        part for side in (0, 1) for part in _commit(side, {n: edits[p][side] for n, p in names.items()})
    )
    with tempfile.TemporaryDirectory(prefix="podium-diff-") as folder:
        plain = {
            "PATH": git.env.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        scratch = Git(Path(folder), plain)
        scratch("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
        scratch("config", "core.quotePath", "false")
        scratch("fast-import", "--quiet", stdin=b"".join(stream))
        output = scratch.run("diff-tree", "-r", "-z", "-M", "--raw", "--patch", "--binary", "0", "1").stdout
    listing, _, text = output.partition(b"\0\0")
    fields, patches, files = iter(listing.split(b"\0")), iter(_FILE.split(text)[1:]), []
    for modes in fields:
        letter, old_path = modes.split()[-1][:1], names[next(fields)]
        path = names[next(fields)] if letter == b"R" else old_path
        # A file that becomes a link, or the reverse, is written as a deletion and an addition.
        patch = next(patches) + (next(patches) if letter == b"T" else b"")
        hunks = [] if letter == b"T" else list(_hunks(path, patch))
        files.append(FileDiff(path, old_path, edits[old_path].old, edits[path].new, patch, hunks))
    return files


def _commit(name: int, files: Mapping[bytes, Version | None]) -> Iterator[bytes]:
    yield b"commit refs/heads/%d\ncommitter podium <> 0 +0000\ndata 0\n" % name
    for path, version in files.items():
        if version:
            quoted = re.sub(rb'["\\\n]', lambda found: b"\\%03o" % ord(found[0]), path)
            yield b'M %s inline "%s"\ndata %d\n' % (version.git_mode.encode(), quoted, len(version.data))
            yield version.data
            yield b"\n"


def _hunks(path: str, patch: bytes) -> Iterator[Hunk]:
    seen: Counter[bytes] = Counter()
    for text in _HUNK.split(patch)[1:]:
        header, _, body = text.partition(b"\n")
        ranges, lines = _RANGES.match(header), list[bytes]()
        assert ranges is not None
        for line in _LINE.findall(body):
            lines.append(lines.pop()[:-1] if line.startswith(b"\\") else line)
        seen[body] += 1
        key = _key(path, b"%d" % seen[body], body)
        yield Hunk(key, header, int(ranges[1]), int(ranges[2] or 1), int(ranges[3]), tuple(lines))


def _key(path: str, *parts: bytes) -> str:
    return hashlib.sha256(b"\0".join((os.fsencode(path), *parts))).hexdigest()[:20]

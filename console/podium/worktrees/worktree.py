"""One worktree of a run. Its HEAD is detached, and whatever differs from HEAD is work in progress."""

import glob
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from podium.core.errors import PodiumError
from podium.worktrees.branch import RunBranch, locked
from podium.worktrees.git import Git
from podium.worktrees.repository import delete_folder, worktree_records

_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_EMBEDDED = re.compile(r"adding embedded git repository: (.*)")


class Uncommittable(PodiumError):
    """The files cannot become a commit as they are. Whoever changed them can fix that."""


class Work(NamedTuple):
    commit: str
    tree: str
    base: str
    """The worktree's HEAD. It equals `commit` if nothing has changed."""


@dataclass
class Notes:
    """What must be known about a worktree after a crash. It is kept in a file beside the folder."""

    set_up: bool = False
    checkout: list[str] | None = None
    """The tree and HEAD to put the files at before anything else is done with them."""
    conflicts: list[str] = field(default_factory=list)
    """Files that were given conflict markers."""
    head: str = ""
    """The commit of the branch that it last caught up with."""
    holder: str | None = None
    """The task whose work the changes since `entry` are."""
    entry: str = ""


class Worktree:
    """Use it inside `with worktree.locked()`. Every method blocks, and is safe to repeat after a crash."""

    def __init__(self, branch: RunBranch, name: str) -> None:
        self.branch, self.name, self.folder = branch, name, branch.folder / name
        self.notes = Notes()
        self._notes_file = branch.folder / f"{name}.json"
        self._git = branch.git.at(self.folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        plain = self._git
        try:
            with locked(plain, self.branch.folder / f"{self.name}.lock") as self._git:
                self.notes = Notes(**json.loads(self._notes_file.read_bytes())) if self.exists() else Notes()
                if self.exists():
                    record = self.folder / (self.folder / ".git").read_text().removeprefix("gitdir: ").strip()
                    for name in ("index.lock", "HEAD.lock"):
                        (record / name).unlink(missing_ok=True)
                yield
        finally:
            self._git = plain

    def exists(self) -> bool:
        """Whether it was made to the end."""
        return self._notes_file.exists() and (self.folder / ".git").exists()

    def save_notes(self) -> None:
        fresh = self._notes_file.with_suffix(".new")
        fresh.write_text(json.dumps(asdict(self.notes)))
        fresh.replace(self._notes_file)

    def create(self, commit: str, copy: Sequence[str], prefix: str) -> None:
        """Check out `commit`, and copy in the ignored files that `copy` names in the user's workspace."""
        self.remove()
        with self.branch.exclusive() as git:
            git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.folder), commit)
        self._git("read-tree", "-u", "--reset", commit)
        (self.folder / prefix).mkdir(parents=True, exist_ok=True)
        if (self.folder / ".gitmodules").exists():
            _clone_submodules(self._git, Path(self.branch.git("rev-parse", "--show-toplevel")))
        if copy:
            _copy_ignored(self.branch.git, self.folder / prefix, copy)
        self.notes = Notes()
        self.save_notes()

    def remove(self) -> None:
        self._notes_file.unlink(missing_ok=True)
        delete_folder(self.folder)
        with self.branch.exclusive():
            for record in worktree_records(self.branch.git_folder, self.folder):
                delete_folder(record)

    def commit(self) -> Work:
        """All that git does not ignore, as a commit on HEAD. HEAD does not move."""
        git = self._git
        added = git.run("add", "--all", ok=(0, 1, 128))
        said = added.stderr.decode(errors="replace").strip()
        if nested := _EMBEDDED.findall(said):
            git("update-index", "--force-remove", "--", *nested)
            raise Uncommittable(
                f"{nested[0]} is a git repository of its own, so its files cannot be committed. "
                "Copy them to a folder without .git, and add this one to .gitignore."
            )
        if added.returncode:
            raise Uncommittable(f"git cannot add the files: {said}")
        tree = git("write-tree")
        base, before = git("rev-parse", "HEAD", "HEAD^{tree}").split()
        return Work(base if tree == before else self.branch.commit(tree, base), tree, base)

    def unresolved(self) -> list[str]:
        """The files that still have the markers of a conflict."""
        paths = ((name, self.folder / name) for name in self.notes.conflicts)
        return [name for name, path in paths if path.is_file() and _MARKER.search(path.read_bytes())]

    def changed_submodules(self) -> list[str]:
        if not (self.folder / ".gitmodules").exists():
            return []
        cloned = (path for path in _submodules(self._git) if (self.folder / path / ".git").exists())
        return [path for path in cloned if self._git.at(self.folder / path)("status", "--porcelain")]

    def check_out(self, tree: str, head: str, conflicts: Sequence[str] = (), *, again: bool = False) -> None:
        """Put the files at `tree`, and HEAD at `head`. Ignored files stay. Commit the work first.

        With `again`, the next `restore` does so once more, which removes what a check leaves behind.
        """
        self.notes.checkout = [tree, head]
        self.notes.conflicts = list(dict.fromkeys((*self.unresolved(), *conflicts)))
        self.save_notes()
        self._git("read-tree", "-u", "--reset", tree)
        self.move_head(head)
        if not again:
            self.notes.checkout = None
            self.save_notes()

    def move_head(self, commit: str) -> None:
        self._git("update-ref", "--no-deref", "HEAD", commit)

    def restore(self) -> None:
        """Finish a checkout that a crash cut short, or undo what a check did to the files."""
        if self.notes.checkout:
            tree, head = self.notes.checkout
            self._git("read-tree", "-u", "--reset", tree)
            self._git("clean", "--quiet", "--force", "-d")
            self.move_head(head)
            self.notes.checkout = None
            self.save_notes()


def _submodules(git: Git) -> dict[str, str]:
    rows = (row.split("\t", 1) for row in git("ls-files", "--stage", "-z").split("\0") if row[:6] == "160000")
    return {path: fields.split()[1] for fields, path in rows}


def _clone_submodules(git: Git, source: Path) -> None:
    """Clone each submodule that the user has checked out from their copy, which needs no network."""
    for path, commit in _submodules(git).items():
        if (source / path / ".git").exists():
            git("clone", "--quiet", "--no-checkout", "--", str(source / path), path)
            inner = git.at(git.folder / path)
            inner("checkout", "--quiet", "--detach", commit)
            _clone_submodules(inner, source / path)


def _copy_ignored(git: Git, target: Path, patterns: Sequence[str]) -> None:
    """A file that git does not ignore is left out, since it would end up in a commit."""
    cleaned = (pattern.replace("\\", "/").strip("/") for pattern in patterns)
    names = [
        os.path.normpath(name)
        for pattern in cleaned
        for name in glob.glob(pattern, root_dir=git.folder, recursive=True, include_hidden=True)
    ]
    inside = b"\0".join(os.fsencode(name) for name in names if name.split("/")[0] not in (".", ".."))
    for name in filter(None, git("check-ignore", "-z", "--stdin", stdin=inside, ok=(0, 1)).split("\0")):
        source, copy = git.folder / name, target / name
        # A link on the branch must not lead the copy out of the worktree.
        if not copy.resolve().is_relative_to(target.resolve()):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            if source.is_dir():
                shutil.copytree(source, copy, symlinks=True)
            else:
                shutil.copy2(source, copy)

"""A run's branch, and making commits for it without any checkout."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from podium.core.errors import PodiumError
from podium.core.state import branch_name
from podium.storage.paths import private_folder
from podium.workspace.workspace import Workspace
from podium.worktrees.git import Git
from podium.worktrees.repository import checkout, git_folder, kept_refs, run_folder

_SEEDS = 20


class Merged(NamedTuple):
    tree: str
    """With conflict markers, if there are conflicts."""
    conflicts: tuple[str, ...] = ()
    messages: str = ""


@contextmanager
def locked(git: Git, path: Path) -> Iterator[Git]:
    """Hold a file lock. The git that this yields holds it too, even if Podium is killed meanwhile."""
    private_folder(path.parent)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield replace(git, locks=(*git.locks, lock.fileno()))


class RunBranch:
    """The ref is the truth about the branch. It moves only from the commit that a merge was made on."""

    def __init__(self, workspace: Workspace, run: str) -> None:
        self.run, self.name = run, branch_name(run)
        self.git, self.folder = checkout(workspace), run_folder(workspace, run)
        self.git_folder = git_folder(workspace)
        self._ref = f"refs/heads/{self.name}"

    @contextmanager
    def exclusive(self) -> Iterator[Git]:
        """For changing the ref or the list of worktrees: git fails on a worktree that is half added."""
        with locked(self.git, self.folder.parent / "lock") as git:
            yield git

    def head(self, recorded: str) -> str:
        """The branch's commit. A branch that is missing, as in a new run or a fork, is made at `recorded`."""
        with self.exclusive() as git:
            if not (found := git.commit_id(self._ref)):
                self._update(git, recorded, "")
            return found or recorded

    def move(self, commit: str, onto: str) -> bool:
        """Move the branch to `commit`. False if it is no longer at `onto`."""
        with self.exclusive() as git:
            found, _, place = git(
                "for-each-ref", "--format=%(objectname) %(worktreepath)", self._ref
            ).partition(" ")
            if place:
                raise PodiumError(
                    f"{self.name} is checked out in {place}, and a merge would change that checkout. "
                    f"Run `git switch --detach` there, then resume."
                )
            if found == onto:
                self._update(git, commit, onto)
            return found == onto

    def holds(self, commit: str) -> bool:
        """Whether a commit is on the branch."""
        with self.exclusive() as git:
            return not git.run("merge-base", "--is-ancestor", commit, self._ref, ok=(0, 1, 128)).returncode

    def keep(self, name: str, commit: str) -> None:
        """Protect a commit that is not on the branch from git's garbage collection."""
        with self.exclusive() as git:
            self._update(git, commit, ref=kept_refs(self.run) + name)

    def _update(self, git: Git, *values: str, ref: str | None = None) -> None:
        # Only Podium writes these refs, and it holds the lock, so a lock file is left from a crash.
        (self.git_folder / f"{ref or self._ref}.lock").unlink(missing_ok=True)
        git("update-ref", "-m", "podium", ref or self._ref, *values)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, *parents: str, message: str = "Work in progress") -> str:
        """A commit under the user's own identity."""
        links = (word for parent in dict.fromkeys(parents) for word in ("-p", parent))
        return self.git("commit-tree", tree, *links, stdin=message.encode(errors="replace"))

    def merge(self, work: str, head: str, seeds: Sequence[str]) -> Merged:
        """Merge `work` with `head` in memory. `seeds` are commits whose changes `head` already holds."""
        ours = self.commit(f"{head}^{{tree}}", head, *seeds[-_SEEDS:]) if seeds else head
        done = self.git("merge-tree", "--write-tree", "--name-only", "-z", ours, work, ok=(0, 1))
        listed, _, notes = done.partition("\0\0")
        tree, *conflicts = listed.rstrip("\0").split("\0")
        messages = (note for note in notes.split("\0") if note.startswith("CONFLICT") and note.endswith("\n"))
        return Merged(tree, tuple(conflicts), "".join(messages))

    def changes(self, base: str, commit: str) -> dict[str, int]:
        """The lines added and removed in each changed file. A binary file counts as one."""
        rows = self.git("diff-tree", "-r", "--numstat", "-z", base, commit).split("\0")
        fields = (row.split("\t", 2) for row in rows if row)
        return {path: 1 if added == "-" else int(added) + int(removed) for added, removed, path in fields}

    def patch(self, base: str, commit: str, paths: Sequence[str]) -> str:
        specs = (f":(top,literal){path}" for path in paths)
        return self.git.run("diff-tree", "-p", base, commit, "--", *specs).stdout.decode(errors="replace")

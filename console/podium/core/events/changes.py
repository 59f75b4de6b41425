"""Events about worktrees, merges and the user's files."""

from typing import Literal

from podium.core.events.base import (
    Event,
)


class WorktreeOpened(Event):
    """A task is given the worktree that it, and the tasks that verify it, work in."""

    type: str = "worktree.opened"
    task: str
    name: str
    """The folder's name: `main` for the run's own worktree, which steps that run alone share."""
    writes: bool = True
    """False for a task that only reads, and so has nothing to merge."""
    seed: str | None = None
    """A commit of the unmerged work in the run's own worktree, which this one starts with."""


class WorktreeCommitted(Event):
    """A task's work as one commit, which is not on the branch."""

    type: str = "worktree.committed"
    task: str
    commit: str
    base: str
    """The commit to compare it with."""
    lines: int = 0
    """For an attempt of `best_of`, the lines added and removed."""


class MergeStarted(Event):
    """The branch is about to move from `onto` to `commit`. After a crash, the ref says whether it did."""

    type: str = "merge.started"
    task: str
    commit: str
    onto: str
    call: str | None = None
    """The call that ran the check."""


class MergeFinished(Event):
    """How a merge ended."""

    type: str = "merge.finished"
    task: str
    outcome: Literal["merged", "unchanged", "conflicted", "failed", "abandoned"]
    """`failed` is a failed check, and `abandoned` a move that a crash prevented."""
    onto: str
    commit: str | None = None
    """The merged result, whose one parent is `onto`. It is on the branch only if the outcome is `merged`."""
    conflicts: tuple[str, ...] = ()
    call: str | None = None
    """The call that ran the check."""
    files: tuple[str, ...] = ()
    """Those that it changed on the branch, if known."""


class AttemptChosen(Event):
    """One attempt of a step with `best_of` goes on to be merged."""

    type: str = "attempt.chosen"
    task: str
    attempt: str
    why: str
    accepted: bool = False
    """The step's reviewer has accepted it."""


class FilesRestored(Event):
    """An undo put files back."""

    type: str = "files.restored"
    at: int
    paths: tuple[str, ...]
    by: str


class ChangesApplied(Event):
    """Work on the run's branch was merged into the user's checkout."""

    type: str = "changes.applied"
    commit: str
    """The branch's head at the time."""
    files: dict[str, str]
    """The version of each file that was brought in, as git's "MODE OBJECT". Empty for a deletion."""
    whole: bool
    """With this and earlier ones, nothing up to `commit` is left to apply."""
    by: str


class ChangesDropped(Event):
    """In review, some changes of a run with no branch were taken out of the workspace's files."""

    type: str = "changes.dropped"
    paths: tuple[str, ...]
    before: str
    after: str
    """The snapshots of those files."""
    by: str


class BranchDiscarded(Event):
    """The run's branch was removed."""

    type: str = "branch.discarded"
    commit: str
    """The branch's last head."""
    by: str

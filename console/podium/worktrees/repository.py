"""The user's repository: whether a run can branch from it, and removing what a run left in it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.core.record import once_each
from podium.core.state import branch_name
from podium.core.text import counted
from podium.journal.factory import Cluster
from podium.workspace.workspace import Workspace
from podium.worktrees.git import Git, GitError

_OLDEST_GIT = (2, 38)
"""The first with `merge-tree --write-tree`."""


def checkout(workspace: Workspace) -> Git:
    """Git in the user's own folder."""
    return Git(workspace.root, workspace.process_env)


def worktrees_folder(workspace: Workspace) -> Path:
    """Podium's data folder holds them, but on a cluster the repository is all that the workers share."""
    if Cluster.find(workspace.root, workspace.env):
        with suppress(PodiumError):
            return git_folder(workspace) / "podium"
    return workspace.paths.data / "worktrees"


def run_folder(workspace: Workspace, run: str) -> Path:
    """The folder that holds a run's worktrees."""
    return worktrees_folder(workspace) / run


def kept_refs(run: str) -> str:
    """The prefix of the refs that keep a run's unmerged commits from git's garbage collection."""
    return f"refs/podium/{run}/"


def branch_point(workspace: Workspace) -> tuple[ev.BranchPoint, list[str]]:
    """Where a new run's branch starts, and what to tell the user. Raises `UsageError` if it cannot."""
    git = checkout(workspace)
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise UsageError(f"--worktree needs git 2.38 or later, and this is {version}. Upgrade git.")
    try:
        top = Path(git("rev-parse", "--show-toplevel"))
    except GitError as error:
        raise UsageError(
            f"--worktree needs a git repository. Run `git init` and commit, or drop --worktree. ({error})"
        ) from error
    if not (base := git.commit_id("HEAD")):
        raise UsageError("--worktree starts from a commit, and this repository has no commits. Make one.")
    prefix = git("rev-parse", "--show-prefix")
    if prefix and not git("ls-tree", base):
        raise UsageError(f"No file in {prefix} is committed, so a worktree would lack it. Commit the folder.")
    _check_setup(git.at(top))
    source = git("symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1)) or None
    notes = []
    if changed := git("status", "--porcelain", "--no-renames", "--", ".").splitlines():
        notes.append(
            f"Your uncommitted changes ({counted(len(changed), 'path')}) stay in your checkout, and the run "
            "does not see them. Commit them first if it should."
        )
    if (top / ".gitmodules").exists():
        notes.append("Submodules are checked out for reading. Changes inside them cannot be merged.")
    check = workspace.settings.worktree.check
    return ev.BranchPoint(base=base, prefix=prefix, source=source, check=check), notes


def _check_setup(git: Git) -> None:
    try:
        git("var", "GIT_COMMITTER_IDENT")
    except GitError as error:
        raise UsageError(
            "--worktree commits in your name, and git does not know it. "
            "Set it with `git config user.name NAME` and `git config user.email ADDRESS`."
        ) from error
    if git.commit_id("refs/heads/podium"):
        raise UsageError("The branch 'podium' keeps git from making branches named podium/RUN. Rename it.")
    uses_lfs = git("grep", "--cached", "-l", "filter=lfs", "--", ":(glob)**/.gitattributes", ok=(0, 1))
    if uses_lfs and not git("config", "--get-regexp", r"^filter\.lfs\.(process|clean)$", ok=(0, 1)):
        raise UsageError("This repository uses Git LFS, which is not set up. Run `git lfs install`.")


def remove_run(workspace: Workspace, run: str) -> None:
    """Remove a run's worktrees, its branch and its kept refs. Safe to repeat, and for a run with none.

    Close the tools that act in them first, with `Runtime.close_environments(run_folder(…))`.
    """
    git, folder, branch = checkout(workspace), run_folder(workspace, run), f"refs/heads/{branch_name(run)}"
    try:
        listed = git("for-each-ref", "--format=%(refname) %(worktreepath)", branch, kept_refs(run))
    except PodiumError:
        # The repository is gone, and with it everything but the folders.
        delete_folder(folder)
        return
    refs = dict(line.split(" ", 1) for line in listed.splitlines())
    if (place := refs.get(branch)) and not Path(place).is_relative_to(folder):
        raise UsageError(f"{branch_name(run)} is checked out in {place}. Switch to another branch there.")
    # Not `git worktree prune`, which would also forget the user's worktrees on a disk that is not mounted.
    for record in worktree_records(git_folder(workspace), folder):
        delete_folder(record)
    delete_folder(folder)
    git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs).encode())


@once_each
def git_folder(workspace: Workspace) -> Path:
    """The .git folder that all the repository's worktrees share."""
    return Path(checkout(workspace)("rev-parse", "--path-format=absolute", "--git-common-dir")).resolve()


def worktree_records(git_folder: Path, folder: Path) -> list[Path]:
    """Git's records of the worktrees in a folder, whether or not those still exist."""
    found = []
    for pointer in git_folder.glob("worktrees/*/gitdir"):
        with suppress(FileNotFoundError):
            if Path(os.path.normpath(pointer.parent / pointer.read_text().strip())).is_relative_to(folder):
                found.append(pointer.parent)
    return found


def delete_folder(folder: Path) -> None:
    """Delete a folder if it exists, with any read-only folders that a build left in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in (".", *names)):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder)

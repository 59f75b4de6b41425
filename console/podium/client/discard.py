"""Removes the branch and worktrees of a run."""

import asyncio

from podium.client.session import Session
from podium.client.undo import Past
from podium.core import commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.workspace.workspace import Workspace
from podium.worktrees import repository


async def discard(session: Session, run: str, by: str = "user") -> str | None:
    """Cancels the run if it is unfinished. Returns the branch's last commit, if that was not applied."""
    driver, state = session.driver, (await Past.read(session, run)).state
    if state.branch is None:
        raise UsageError(
            f"Run {run} has no branch: it changed your files directly. `podium undo {run}` puts them back."
        )
    await driver.amend(run)
    workspace = session.runtime.workspace
    head = await asyncio.to_thread(_head, workspace, state.branch_name) or state.branch.head
    await remove_branch(session, workspace, run)
    if state.root and not state.root.end:
        await driver.send(run, commands.Cancel(by=by))
    if not state.discarded:
        await driver.amend(run, ev.BranchDiscarded(commit=head, by=by))
    return head if state.unapplied or head != state.branch.head else None


def _head(workspace: Workspace, branch: str | None) -> str:
    """Empty if the branch, or the whole repository, is gone."""
    return repository.checkout(workspace)(
        "rev-parse", "-q", "--verify", f"refs/heads/{branch}", ok=(0, 1, 128)
    )


async def remove_branch(session: Session, workspace: Workspace, run: str) -> None:
    """Stop the tools in a run's worktrees, and remove those and its refs. Safe to repeat."""
    await session.runtime.close_environments(repository.run_folder(workspace, run))
    await asyncio.to_thread(repository.remove_run, workspace, run)

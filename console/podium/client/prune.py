"""Frees old runs, with their snapshots and worktrees. It never takes unfinished or unapplied work."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from podium.client.delete import erase, hold
from podium.client.inbox import UNFINISHED
from podium.client.session import Session
from podium.core.errors import PodiumError, UsageError
from podium.core.state import State
from podium.journal.base import RunInfo
from podium.reports import summary
from podium.workspace.workspace import Workspace
from podium.worktrees.repository import checkout, run_folder

_AT_ONCE = 200
"""Each run's lock is a file that stays open until the run is erased."""


@dataclass
class Pruning:
    going: list[RunInfo] = field(default_factory=list)
    branches: set[str] = field(default_factory=set)
    """The ids of those that have a branch."""
    kept: list[tuple[RunInfo, str]] = field(default_factory=list)
    """Old runs that stay, each with the reason."""


async def plan(session: Session, before: float) -> Pruning:
    """What pruning would take of the runs whose last event came before a time. It changes nothing."""
    found = Pruning()
    for info in reversed(await session.journal.runs(str(session.workspace.root))):
        if info.updated >= before:
            continue
        if info.status in UNFINISHED and not info.imported:
            found.kept.append((info, f"it is {info.status}"))
            continue
        state = await summary.load(session.journal, info.id)
        if not info.imported and state.branch and not state.discarded:
            if state.unapplied or any(task.work for task in state.tasks.values()):
                found.kept.append((info, "it has work that was neither applied nor discarded"))
                continue
            if not await asyncio.to_thread(_untouched, session.workspace, state):
                found.kept.append((info, "its branch was changed or checked out since"))
                continue
            found.branches.add(info.id)
        found.going.append(info)
    return found


def _untouched(workspace: Workspace, state: State) -> bool:
    """Whether the run's branch is gone, or is where the run left it and not in the user's hands."""
    assert state.branch
    try:
        ref = f"refs/heads/{state.branch_name}"
        listed = checkout(workspace)("for-each-ref", "--format=%(objectname) %(worktreepath)", ref)
    except PodiumError:
        return True
    commit, _, folder = listed.strip().partition(" ")
    ours = not folder or Path(folder).is_relative_to(run_folder(workspace, state.id))
    return commit in ("", state.branch.head) and ours


async def prune(session: Session, planned: Pruning) -> list[str]:
    """Erase the planned runs, and return their ids. One that is open, or has moved since, stays."""
    erased: list[str] = []
    for start in range(0, len(planned.going), _AT_ONCE):
        async with AsyncExitStack() as locks:
            runs = []
            for info in planned.going[start : start + _AT_ONCE]:
                try:
                    await locks.enter_async_context(hold(session, info.id))
                except UsageError:
                    continue
                if (await session.journal.info(info.id)).events == info.events:
                    runs.append(info.id)
            await erase(session, *runs)
            erased += runs
    return erased

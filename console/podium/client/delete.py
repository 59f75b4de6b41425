"""Deletes a run, with its memories, snapshots, received files, branch and worktrees."""

import asyncio
import shutil
from pathlib import Path

from podium.client.discard import remove_branch
from podium.client.session import Session
from podium.core import codec
from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.drivers.local import LocalDriver
from podium.workspace.workspace import Workspace


async def free_snapshots(session: Session, *runs: str) -> int:
    """Erase the runs' file snapshots and undone files, and return the bytes freed. The runs stay.

    They can no longer be undone, or shown as a diff unless they have a branch. Forks keep what they share.
    """
    return await asyncio.to_thread(lambda: session.runtime.environment.snapshots.drop(*runs))


async def _has_branch(session: Session, run: str) -> bool:
    try:
        events = [codec.decode(line) for _, line in await session.journal.read(run, 0, 1)]
    except PodiumError:
        # A damaged run must stay deletable, and removing a branch that is not there does no harm.
        return True
    return any(isinstance(event, ev.RunStarted) and event.branch for event in events)


async def delete(session: Session, run: str) -> int:
    """Returns how many memories were erased. The run goes last, so an interrupted delete can be repeated."""
    driver, journal, runtime = session.driver, session.journal, session.runtime
    info = await journal.info(run)
    # Holding the lock keeps another process from resuming the run meanwhile.
    store = driver.store if isinstance(driver, LocalDriver) else None
    working = info.status == "running" and await journal.driven(run)
    if working or (store and not await store.acquire(run)):
        raise UsageError(f"Run {run} is being driven. Close or cancel it, then delete it.")
    try:
        # An imported run's branch, if it is here at all, is somebody else's.
        if not info.imported and await _has_branch(session, run):
            workspace, root = runtime.workspace, Path(info.workspace)
            if root != workspace.root and root.is_dir():
                workspace = await asyncio.to_thread(Workspace.load, root, workspace.process_env)
            await remove_branch(session, workspace, run)
        forgotten = await runtime.memory.forget_run(run)
        if forgotten:
            await journal.erase_blobs([key for item in forgotten for key in item.hashes])
        await free_snapshots(session, run)
        received = runtime.workspace.paths.data / "received" / run
        await asyncio.to_thread(shutil.rmtree, received, ignore_errors=True)
        await journal.delete(run)
    finally:
        if store:
            await store.release(run)
    return len(forgotten)

"""Deletes a run, with its memories, snapshots, received files, scratch folder, batch row and branch."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from podium.client.discard import remove_branch
from podium.client.session import Session
from podium.core import codec
from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.drivers.local import LocalDriver
from podium.journal.batch_ledger import erase_rows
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


@asynccontextmanager
async def hold(session: Session, run: str) -> AsyncIterator[None]:
    """Keep other processes from resuming a run. Raises `UsageError` if it is being driven."""
    driver, journal = session.driver, session.journal
    store = driver.store if isinstance(driver, LocalDriver) else None
    working = (await journal.info(run)).status == "running" and await journal.driven(run)
    if working or (store and not await store.acquire(run)):
        raise UsageError(f"Run {run} is being driven. Close or cancel it, then delete it.")
    try:
        yield
    finally:
        if store:
            await store.release(run)


async def erase(session: Session, *runs: str) -> None:
    """Erase held runs, with all but their memories. The runs go last, so that this can be repeated."""
    from podium_servers.preview import erase_run

    for run in runs:
        info, workspace = await session.journal.info(run), session.workspace
        received = workspace.paths.data / "received" / run
        # An imported run's branch, if it is here at all, is somebody else's.
        if not info.imported and await _has_branch(session, run):
            if (root := Path(info.workspace)) != workspace.root and root.is_dir():
                workspace = await asyncio.to_thread(Workspace.load, root, workspace.process_env)
            await remove_branch(session, workspace, run)
        await asyncio.to_thread(shutil.rmtree, received, ignore_errors=True)
        await asyncio.to_thread(erase_run, session.runtime.environment.config, run)
    await free_snapshots(session, *runs)
    await asyncio.to_thread(erase_rows, session.workspace.paths, runs)
    await session.journal.delete(*runs)


async def delete(session: Session, run: str) -> int:
    """Erase a run and the memories that it stored. Returns how many memories there were."""
    async with hold(session, run):
        forgotten = await session.runtime.memory.forget_run(run)
        if forgotten:
            await session.journal.erase_blobs([key for item in forgotten for key in item.hashes])
        await erase(session, run)
    return len(forgotten)

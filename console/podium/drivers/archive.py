"""Deleting a run, with all that is kept on its account."""

import asyncio
import shutil

from podium.core.errors import UsageError
from podium.drivers.port import Driver
from podium.journal.sqlite import SqliteJournal


async def delete(driver: Driver, run: str) -> int:
    """Returns how many memories went with it. The run goes last, so a delete cut short can be repeated."""
    journal, services = driver.journal, driver.services
    info = await journal.info(run)
    # Holding the lock keeps another process from resuming the run meanwhile.
    lock = journal.lock(run) if isinstance(journal, SqliteJournal) else None
    if not lock.acquire() if lock else info.status == "running" and await journal.driven(run):
        raise UsageError(f"Run {run} is being driven. Close or cancel it, then delete it.")
    try:
        forgotten = await services.memory.forget_run(run)
        await journal.erase_blobs([key for item in forgotten for key in item.hashes])
        await asyncio.to_thread(lambda: services.toolbox.snapshots.drop(run))
        received = services.workspace.paths.data / "received" / run
        await asyncio.to_thread(shutil.rmtree, received, ignore_errors=True)
        await journal.delete(run)
    finally:
        if lock:
            lock.release()
    return len(forgotten)

"""Deleting a run, with all that is kept on its account."""

import asyncio
import shutil

from podium.core.errors import UsageError
from podium.drivers.base import Driver
from podium.drivers.local import LocalDriver


async def delete(driver: Driver, run: str) -> int:
    """Returns how many memories went with it. The run goes last, so a delete cut short can be repeated."""
    journal, runtime = driver.journal, driver.runtime
    info = await journal.info(run)
    # Holding the lock keeps another process from resuming the run meanwhile.
    store = driver.store if isinstance(driver, LocalDriver) else None
    at_work = info.status == "running" and await journal.driven(run)
    if at_work or (store and not await store.acquire(run)):
        raise UsageError(f"Run {run} is being driven. Close or cancel it, then delete it.")
    try:
        forgotten = await runtime.memory.forget_run(run)
        if forgotten:
            await journal.erase_blobs([key for item in forgotten for key in item.hashes])
        await asyncio.to_thread(lambda: runtime.toolbox.snapshots.drop(run))
        received = runtime.workspace.paths.data / "received" / run
        await asyncio.to_thread(shutil.rmtree, received, ignore_errors=True)
        await journal.delete(run)
    finally:
        if store:
            await store.release(run)
    return len(forgotten)

"""Helpers for waiting on a run, and for work that must not be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from podium.journal.run_log import RunLog

T = TypeVar("T")


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish `work` even if the caller is cancelled, then raise the cancellation."""
    job, cancelled = asyncio.ensure_future(work), False
    while not job.done():
        try:
            await asyncio.wait([job])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        if not job.cancelled():
            job.exception()
        raise asyncio.CancelledError
    return job.result()


async def until(log: RunLog, holds: Callable[[], object]) -> None:
    """Wait until something is true of the run."""
    changed = asyncio.Event()
    stop = log.subscribe(lambda _: changed.set())
    try:
        while not holds():
            changed.clear()
            await changed.wait()
    finally:
        stop()

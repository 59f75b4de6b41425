"""Drives a batch without the console: a progress bar, a line for each row that needs a look, a summary."""

import asyncio
import gc
import shutil
import sys
import time
from contextlib import suppress
from typing import Any

from podium.batch.job import Batch, Job, hand_over, open_batch
from podium.batch.runner import Progress, Runner
from podium.cli import bootstrap, headless, output
from podium.core.text import counted, one_line
from podium.journal.batch_ledger import Row

_BAR = 20
_LOG_SECONDS = 10.0
"""The time between lines of progress, where there is no terminal to redraw one in."""
_LISTED = 20
_COLLECT_SECONDS = 5.0
"""A finished run is a cycle of objects, and `process_tuning` makes full collections rare."""


def _tally(progress: Progress) -> str:
    counts = ", ".join(f"{number:,} {status}" for status, number in sorted(progress.counts.items()))
    return counts + (f"; ${progress.cost:,.4f}" if progress.cost else "")


def progress_line(progress: Progress) -> str:
    total = progress.counts.total()
    done = total - progress.counts["pending"] - progress.counts["running"]
    parts = [f"{'█' * (_BAR * done // total):░<{_BAR}} {done:,}/{total:,}"]
    if progress.cost:
        parts.append(f"${progress.cost:,.4f}")
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
    parts += [f"{progress.counts[name]:,} {name}" for name in ("waiting", "failed") if progress.counts[name]]
    return " · ".join(parts)


class ProgressBar:
    def __init__(self) -> None:
        self._terminal = bool(sys.stderr and sys.stderr.isatty())
        self._logged, self._listed = time.monotonic(), 0

    def __call__(self, row: Row, progress: Progress) -> None:
        if row.shown_status not in ("running", "completed"):
            self.name(row)
        if self._terminal:
            self.draw(progress_line(progress)[: shutil.get_terminal_size().columns - 1])
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            output.note(progress_line(progress))

    def name(self, row: Row) -> None:
        """Say where a row stands. Only the first few are listed, as the results file has them all."""
        self._listed += 1
        if self._listed <= _LISTED:
            self.draw("")
            where = f"line {row.line}, run {row.run}" if row.run else f"line {row.line}"
            output.note(f"{row.name} ({where}) {row.shown_status}: {one_line(row.shown_answer, 200)}")

    def draw(self, line: str) -> None:
        if self._terminal:
            with suppress(OSError):
                output.write(f"\r\x1b[K{line}", sys.stderr)


async def until_stopped(runner: Runner, stopped: "asyncio.Future[Any]") -> Progress:
    """Run the batch, unless a signal interrupts it."""
    work: asyncio.Future[Any] = asyncio.ensure_future(runner.run())
    while not (work.done() or stopped.done()):
        await asyncio.wait([work, stopped], timeout=_COLLECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        gc.collect()
    if not work.done():
        runner.reason = stopped.result()
        work.cancel()
    with suppress(asyncio.CancelledError):
        await work
    return runner.progress


async def drive(job: Job, *, as_json: bool) -> int:
    """Returns the exit code."""
    stopped, bar = headless.stop_on_signal(), ProgressBar()
    async with bootstrap.session() as session, open_batch(session, job) as batch:
        for row in batch.ledger.rows():
            if row.held and not row.edited:
                bar.name(row)
        try:
            progress = await until_stopped(Runner(batch, bar), stopped)
        finally:
            bar.draw("")
        _summarise(batch, progress, stopped=stopped.done())
        if as_json:
            output.data({"batch": batch.about.id, "rows": progress.counts, "cost": progress.cost})
    return 1 if stopped.done() else progress.exit_code


def _summarise(batch: Batch, progress: Progress, *, stopped: bool) -> None:
    counts = progress.counts
    output.note(f"{counted(counts.total(), 'row')}: {_tally(progress)}. Results: {batch.about.results}")
    retriable = not batch.job.retry_failed and any(
        row.status == "failed" and not (row.held or row.deleted) for row in batch.ledger.rows()
    )
    advice = {
        f"Stopped, as several rows in a row were interrupted: {progress.fault}": progress.fault,
        "The budget cannot finish another row. Repeat the command with a larger one.": progress.budget_spent,
        "`podium inbox` lists what waits. Decide it, then repeat the command.": counts["waiting"],
        "To try the failed rows again, repeat the command with --retry-failed.": retriable,
        "Repeat the command to carry on.": stopped or counts["interrupted"],
    }
    for line, applies in advice.items():
        if applies:
            output.note(line)


async def detach(job: Job) -> int:
    """Check the job here, so that its errors are seen, then leave it to a background process."""
    async with bootstrap.session() as session:
        async with open_batch(session, job) as batch:
            about = batch.about
        await hand_over(session, job)
    output.result(about.id)
    output.note(f"It goes on in the background. Watch {about.results}, or /batch in the console.")
    return 0

"""Drives a run without the console, then prints its answer, or what waits and how to decide it."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from podium.cli import bootstrap, interrupts
from podium.cli.output import error, note, result, write
from podium.cli.progress import Progress
from podium.client.options import RunOptions, TurnInput
from podium.client.run import Run
from podium.client.session import Session
from podium.core import codec
from podium.journal.run_log import Listener
from podium.reports import summary

_SIGNALS = {
    signal.SIGINT: "Ctrl+C was pressed.",
    signal.SIGTERM: "it got SIGTERM.",
    signal.SIGHUP: "the terminal closed.",
}


async def drive(
    run: str | None,
    make_turn: Callable[[Session], Awaitable[TurnInput]] | None,
    options: RunOptions,
    *,
    as_json: bool,
) -> int:
    """Start a run, add a turn to `run`, or with no turn resume it. Returns the exit code."""
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[Any] = loop.create_future()

    def stop(reason: str) -> None:
        if not stopped.done():
            stopped.set_result(reason)

    for number in interrupts.stop_signals():
        loop.add_signal_handler(number, stop, _SIGNALS[number])
    async with bootstrap.session() as session:
        preparing: asyncio.Future[Any] = asyncio.ensure_future(
            make_turn(session) if make_turn else asyncio.sleep(0)
        )
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        if preparing.cancel():
            error(f"Nothing ran: {stopped.result()}")
            return 1
        opened, since = await _open(session, run, preparing.result(), options)
        listener = _printer(stop) if as_json else Progress(opened)
        await opened.watch(listener, since)
        settled: asyncio.Future[Any] = asyncio.ensure_future(opened.settled())
        await asyncio.wait([settled, stopped], return_when=asyncio.FIRST_COMPLETED)
        if settled.cancel():
            await opened.close(stopped.result())
        else:
            settled.result()
            await opened.close()
        return _report(opened, as_json=as_json)


async def _open(
    session: Session, run: str | None, turn: TurnInput | None, options: RunOptions
) -> tuple[Run, int]:
    """The open run, and the seq of the last event that came before this command."""
    if run is None:
        assert turn is not None
        return await session.begin(turn, options), 0
    info = await session.journal.info(await session.find(run))
    return await session.carry_on(info.id, turn, options), info.events


def _printer(stop: Callable[[str], None]) -> Listener:
    def show(events: Any) -> None:
        try:
            write("".join(f"{codec.public(event)}\n" for event in events), sys.stdout)
        except OSError:
            stop("its output was closed.")

    return show


def _report(run: Run, *, as_json: bool) -> int:
    state, status = run.state, run.status
    if run.log.failure:
        raise run.log.failure
    root = state.root
    answer = root.result if root else ""
    merged = root is not None and any(e.kind == "assistant" and e.text == answer for e in state.entries[-20:])
    if answer and not as_json and (status == "completed" or (status == "failed" and merged)):
        result(answer)
    for request in state.requests.values():
        note(summary.request_text(state, request))
    if status == "failed":
        unfinished = (task for task in summary.steps(state) if merged and task.end in ("failed", "cancelled"))
        failures = [f"\n  {task.step}: {task.result or task.end}" for task in unfinished]
        error(
            f"The run failed. {'Not every step was completed.' if merged else answer}{''.join(failures[-5:])}"
        )
    elif status == "interrupted":
        error(f"Interrupted: {state.interrupted}")
    onward = f" To go on: podium resume {state.id}" if status in ("waiting", "interrupted") else ""
    verb = "is " if status in ("waiting", "running") else ""
    if state.branch and state.branch.head != state.branch.base:
        note(f"The work is on {state.branch_name}. Next: podium diff {state.id}, then apply or discard.")
    note(f"Run {state.id} {verb}{status}: {summary.spend_line(state)}.{onward}")
    return {"completed": 0, "waiting": 3}.get(status, 1)

"""Drives a run without the console, then prints its answer, or what waits and how to decide it."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from podium.cli import bootstrap, interrupts
from podium.cli.output import error, note, result, write
from podium.cli.progress import Progress
from podium.client import detached
from podium.client.options import RunOptions, TurnInput
from podium.client.run import Run
from podium.client.session import Session
from podium.core import codec, commands
from podium.core.errors import PodiumError, UsageError
from podium.core.recovery import HUNG_UP, TERMINATED
from podium.journal.run_log import Listener
from podium.journal.waiting import until
from podium.reports import summary

_SIGNALS = {
    signal.SIGINT: "Ctrl+C was pressed.",
    signal.SIGTERM: TERMINATED,
    signal.SIGHUP: HUNG_UP,
}


def stop_on_signal() -> "asyncio.Future[Any]":
    """A future that is given the reason when a signal asks this process to stop."""
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[Any] = loop.create_future()
    for number in interrupts.stop_signals():
        loop.add_signal_handler(number, _stop, stopped, _SIGNALS[number])
    return stopped


def _stop(stopped: "asyncio.Future[Any]", reason: str) -> None:
    if not stopped.done():
        stopped.set_result(reason)


def _check_key(run: str | None, options: RunOptions) -> None:
    if run and options.name:
        raise UsageError("--key and --continue each name a run. Give only one of them.")


async def drive(
    run: str | None,
    make_turn: Callable[[Session], Awaitable[TurnInput]] | None,
    options: RunOptions,
    *,
    as_json: bool,
) -> int:
    """Start a run, add a turn to `run`, or with no turn resume it. Returns the exit code."""
    _check_key(run, options)
    stopped = stop_on_signal()
    async with bootstrap.session() as session:
        preparing: asyncio.Future[Any] = asyncio.ensure_future(
            make_turn(session) if make_turn else asyncio.sleep(0)
        )
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        if preparing.cancel():
            error(f"Nothing ran: {stopped.result()}")
            return 1
        opened, since = await _open(session, run, preparing.result(), options)
        return await _see_through(opened, since, stopped, as_json=as_json)


async def wait(run: str, *, as_json: bool) -> int:
    """Follow a run without driving it, then report as `drive` does."""
    stopped = stop_on_signal()
    async with bootstrap.session(quiet=True) as session:
        opened = await session.attach(run, drive=False)
        return await _see_through(opened, 0 if as_json else opened.state.seq, stopped, as_json=as_json)


async def _see_through(run: Run, since: int, stopped: "asyncio.Future[Any]", *, as_json: bool) -> int:
    await run.watch(_printer(partial(_stop, stopped)) if as_json else Progress(run), since)
    settled: asyncio.Future[Any] = asyncio.ensure_future(run.settled())
    # The process that drives the run stays for a call that is held open, but one that follows it need not.
    held: asyncio.Future[Any] = asyncio.ensure_future(
        until(
            run.log, lambda: run.state.detached and run.following and run.status == "waiting" and _holds(run)
        )
    )
    await asyncio.wait([settled, held, stopped], return_when=asyncio.FIRST_COMPLETED)
    held.cancel()
    if not settled.cancel():
        settled.result()
    await (run.close(stopped.result()) if stopped.done() else run.close())
    return _report(run, as_json=as_json)


def _holds(run: Run) -> bool:
    return any(request.held for request in run.state.requests.values())


async def detach(
    run: str | None,
    make_turn: Callable[[Session], Awaitable[TurnInput]] | None,
    options: RunOptions,
    *,
    as_json: bool,
) -> int:
    """Like `drive`, but print the run's id and leave. With no run and no turn, take every run that died."""
    if as_json:
        raise UsageError("--detach prints only the run's id. For its events, use: podium wait RUN --json")
    _check_key(run, options)
    code = 0
    async with bootstrap.session() as session:
        turn = await make_turn(session) if make_turn else None
        if run is not None:
            result(await detached.carry_on(session, run, turn, options))
        elif turn:
            result(await detached.start(session, turn, options))
        else:
            async for orphan in detached.orphans(session):
                try:
                    result(await detached.carry_on(session, orphan, None, options))
                except PodiumError as failure:
                    error(f"Run {orphan}: {failure}")
                    code = 1
    return code


async def _open(
    session: Session, run: str | None, turn: TurnInput | None, options: RunOptions
) -> tuple[Run, int]:
    """The open run, and the seq of the last event that came before this command."""
    if run is None:
        assert turn is not None
        opened = await session.begin(turn, options)
        if opened.reopened:
            note(f"The key belongs to run {opened.id}, so no other is started.")
            await session.configure(opened, options)
            if opened.state.interrupted:
                await opened.submit(commands.Resume())
        return opened, 0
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
    stands = status == "interrupted" or (status == "waiting" and not state.detached)
    onward = f" To go on: podium resume {state.id}" if stands else ""
    verb = "is " if status in ("waiting", "running") else ""
    if state.unapplied:
        note(f"The work is on {state.branch_name}. Next: podium diff {state.id}")
    note(f"Run {state.id} {verb}{status}: {summary.spend_line(state)}.{onward}")
    return {"completed": 0, "waiting": 3}.get(status, 1)

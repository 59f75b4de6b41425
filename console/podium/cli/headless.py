"""Driving a run with no console: finish all that can run, then say what waits and how to answer it."""

import asyncio
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from podium.cli import bootstrap
from podium.cli.output import complain, note, result, write
from podium.cli.progress import Progress
from podium.client.run import Run
from podium.client.session import Session
from podium.core import codec
from podium.drivers.base import RunOptions, TurnInput
from podium.journal.run_log import Listener
from podium.reports import summary

_SIGNALS = {
    signal.SIGINT: "Ctrl+C was pressed.",
    signal.SIGTERM: "it got SIGTERM.",
    signal.SIGHUP: "the terminal closed.",
}


@dataclass(frozen=True)
class Ask:
    text: str
    typed: str
    """The part of `text` that was not piped in."""
    agent: str | None
    flow: str | None
    input: Any


async def drive(run: str | None, ask: Ask | None, options: RunOptions, *, as_json: bool) -> int:
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[Any] = loop.create_future()

    def stop(reason: str) -> None:
        if not stopped.done():
            stopped.set_result(reason)

    for number, reason in _SIGNALS.items():
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, stop, reason)
    async with bootstrap.session() as session:
        preparing: asyncio.Future[Any] = asyncio.ensure_future(_turn(session, ask))
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        if preparing.cancel():
            complain(f"Nothing ran: {stopped.result()}")
            return 1
        handle, since = await _open(session, run, preparing.result(), options)
        listener = _printer(stop) if as_json else Progress(handle)
        await handle.watch(listener, since)
        settled: asyncio.Future[Any] = asyncio.ensure_future(handle.settled())
        await asyncio.wait([settled, stopped], return_when=asyncio.FIRST_COMPLETED)
        if settled.cancel():
            await handle.close(stopped.result())
        else:
            settled.result()
            await handle.close()
        return _report(handle, as_json=as_json)


async def _turn(session: Session, ask: Ask | None) -> TurnInput | None:
    if ask is None:
        return None
    if ask.flow:
        return await session.flow(ask.flow, ask.input)
    return await session.parse(ask.text, agent=ask.agent, typed=ask.typed)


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


def _report(handle: Run, *, as_json: bool) -> int:
    state, status = handle.state, handle.status
    if handle.log.failure:
        raise handle.log.failure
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
        complain(
            f"The run failed. {'Not every step was completed.' if merged else answer}{''.join(failures[-5:])}"
        )
    elif status == "interrupted":
        complain(f"Interrupted: {state.interrupted}")
    onward = f" To go on: podium resume {state.id}" if status in ("waiting", "interrupted") else ""
    verb = "is " if status in ("waiting", "running") else ""
    note(f"Run {state.id} {verb}{status}: {summary.spend_line(state)}.{onward}")
    return {"completed": 0, "waiting": 3}.get(status, 1)

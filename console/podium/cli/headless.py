"""Driving a run with no console: finish all that can run, then say what waits and how to answer it."""

import asyncio
import re
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from podium.agent.task_context import NO_MODEL
from podium.cli import bootstrap
from podium.cli.output import complain, note, result, write
from podium.cli.progress import Progress
from podium.client import turn_input
from podium.core import codec, commands
from podium.core.apply import apply
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.steps import ORCHESTRATOR
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.journal.run_log import Listener
from podium.models.types import ModelError
from podium.reports import summary
from podium.runtime.flow_validation import needs_model
from podium.runtime.runtime import Runtime

_SLASH = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_SIGNALS = {
    signal.SIGINT: "Ctrl+C was pressed.",
    signal.SIGTERM: "it got SIGTERM.",
    signal.SIGHUP: "the terminal closed.",
}


@dataclass(frozen=True)
class Ask:
    text: str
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
    async with bootstrap.driver() as driver:
        preparing: asyncio.Future[Any] = asyncio.ensure_future(_opening(driver.runtime, ask))
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        if preparing.cancel():
            complain(f"Nothing ran: {stopped.result()}")
            return 1
        handle, since = await _open(driver, run, preparing.result(), options)
        listener = _printer(stop) if as_json else Progress(handle)
        await _listen(handle, since, listener)
        settled: asyncio.Future[Any] = asyncio.ensure_future(handle.settled())
        await asyncio.wait([settled, stopped], return_when=asyncio.FIRST_COMPLETED)
        if settled.cancel():
            await handle.close(stopped.result())
        else:
            settled.result()
            await handle.close()
        return _report(handle, as_json=as_json)


async def _opening(runtime: Runtime, ask: Ask | None) -> TurnInput | None:
    if ask is None:
        return None
    if ask.flow:
        return await turn_input.flow(runtime, ask.flow, ask.input)
    if ask.text.strip() == "/compact":
        return TurnInput(Turn(compact=True))
    slash, skills = _SLASH.fullmatch(ask.text.strip()), runtime.workspace.skills
    servers = tuple(f"{each.name}__" for each in runtime.hub.statuses())
    if slash and slash[1] not in skills and (slash[1] in runtime.hub.prompts or slash[1].startswith(servers)):
        opening = await turn_input.prompt(runtime, slash[1], slash[2] or "")
    # A near miss is refused by name. Any other word may be a path, as in "/tmp is full".
    elif slash and (slash[1] in skills or get_close_matches(slash[1], skills, cutoff=0.75)):
        opening = await turn_input.skill(runtime, slash[1], slash[2] or "")
    else:
        return await turn_input.message(runtime, ask.text, agent=ask.agent)
    addressed = await turn_input.message(runtime, "", agent=ask.agent)
    return TurnInput(opening.turn.model_copy(update={"agent": addressed.turn.agent}), opening.blobs)


async def _open(
    driver: Driver, run: str | None, opening: TurnInput | None, options: RunOptions
) -> tuple[RunHandle, int]:
    """The handle, and the last event that came before this command."""
    if run is None:
        assert opening is not None
        if driver.runs_here:
            _require_model(driver.runtime, opening.turn, options.model)
            await _check_model(driver.runtime, opening.turn, options.model)
        return await driver.start(opening, options), 0
    run = await driver.journal.find(bootstrap.root(), run)
    since = (await driver.journal.info(run)).events
    if options.model and driver.runs_here:
        await _check_name(driver.runtime, options.model)
    if options.assume_yes:
        # Attaching approves what waits, which a command that is about to be refused must not do.
        state = await summary.load(driver.journal, run)
        apply(state, commands.Configure(limits=dict(options.limits)))
        if opening:
            apply(state, commands.Say(turn=opening.turn, when="idle"))
    handle = await driver.attach(run, assume_yes=options.assume_yes, follow=False)
    by, known = bootstrap.user(), handle.state.model
    if opening and driver.runs_here:
        _require_model(driver.runtime, opening.turn, options.model or known)
    model = options.model or (None if known else driver.runtime.workspace.model)
    await handle.submit(commands.Configure(model=model, limits=dict(options.limits), by=by))
    if opening:
        await handle.submit(commands.Say(turn=opening.turn, when="idle", by=by), opening.blobs)
    else:
        await handle.submit(commands.Resume(by=by))
    return handle, since


def _require_model(runtime: Runtime, turn: Turn, model: str | None) -> None:
    members = runtime.registry.candidates(turn.agent or ORCHESTRATOR)
    needed = needs_model(turn.flow, runtime) if turn.flow else not (members[0].model or members[0].remote)
    if needed and not (model or runtime.workspace.model):
        raise UsageError(NO_MODEL)


async def _check_model(runtime: Runtime, turn: Turn, model: str | None) -> None:
    """A mistyped provider or a missing key is bad configuration, so no run is started for it."""
    agent = runtime.workspace.agents.get(turn.agent or ORCHESTRATOR) if turn.text.strip() else None
    if agent and not agent.fallback and (name := agent.model or model or runtime.workspace.model):
        await _check_name(runtime, name)


async def _check_name(runtime: Runtime, model: str) -> None:
    try:
        await runtime.models.check(model)
    except ModelError as error:
        raise UsageError(str(error)) from error


async def _listen(handle: RunHandle, since: int, listener: Listener) -> None:
    """Every event after `since`, once and in order."""
    while rows := await handle.log.journal.read(handle.id, since):
        listener([codec.decode(line) for _, line in rows])
        since = rows[-1][0]
        await handle.log.flush()
        if handle.state.seq <= since:
            break
    handle.subscribe(lambda events: listener([event for event in events if event.seq > since]))


def _printer(stop: Callable[[str], None]) -> Listener:
    def show(events: Any) -> None:
        try:
            write("".join(f"{codec.public(event)}\n" for event in events), sys.stdout)
        except OSError:
            stop("its output was closed.")

    return show


def _report(handle: RunHandle, *, as_json: bool) -> int:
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

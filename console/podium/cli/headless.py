"""Driving a run with no console: finish all that can run, then say what waits and how to answer it."""

import asyncio
import re
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from podium.cli import context
from podium.cli.output import complain, note, result, write
from podium.cli.progress import Progress
from podium.core import codec, commands
from podium.core.apply import apply
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.steps import ORCHESTRATOR
from podium.drivers import openings
from podium.drivers.port import Driver, Opening, RunHandle, RunOptions
from podium.journal.log import Listener
from podium.models.port import ModelError
from podium.reports import summary
from podium.team.assignment import NO_MODEL
from podium.team.flows import needs_model
from podium.team.services import Services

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
    async with context.driver() as driver:
        preparing: asyncio.Future[Any] = asyncio.ensure_future(_opening(driver.services, ask))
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


async def _opening(services: Services, ask: Ask | None) -> Opening | None:
    if ask is None:
        return None
    if ask.flow:
        return await openings.flow(services, ask.flow, ask.input)
    if ask.text.strip() == "/compact":
        return Opening(Turn(compact=True))
    slash, skills = _SLASH.fullmatch(ask.text.strip()), services.workspace.skills
    servers = tuple(f"{each.name}__" for each in services.hub.statuses())
    if (
        slash
        and slash[1] not in skills
        and (slash[1] in services.hub.prompts or slash[1].startswith(servers))
    ):
        opening = await openings.prompt(services, slash[1], slash[2] or "")
    # A near miss is refused by name. Any other word may be a path, as in "/tmp is full".
    elif slash and (slash[1] in skills or get_close_matches(slash[1], skills, cutoff=0.75)):
        opening = await openings.skill(services, slash[1], slash[2] or "")
    else:
        return await openings.message(services, ask.text, agent=ask.agent)
    addressed = await openings.message(services, "", agent=ask.agent)
    return Opening(opening.turn.model_copy(update={"agent": addressed.turn.agent}), opening.blobs)


async def _open(
    driver: Driver, run: str | None, opening: Opening | None, options: RunOptions
) -> tuple[RunHandle, int]:
    """The handle, and the last event that came before this command."""
    if run is None:
        assert opening is not None
        if driver.runs_here:
            _require_model(driver.services, opening.turn, options.model)
            await _check_model(driver.services, opening.turn, options.model)
        return await driver.start(opening, options), 0
    run = await driver.journal.find(context.root(), run)
    since = (await driver.journal.info(run)).events
    if options.model and driver.runs_here:
        await _check_name(driver.services, options.model)
    if options.assume_yes:
        # Attaching approves what waits, which a command that is about to be refused must not do.
        state = await summary.load(driver.journal, run)
        apply(state, commands.Configure(limits=dict(options.limits)))
        if opening:
            apply(state, commands.Say(turn=opening.turn, when="idle"))
    handle = await driver.attach(run, assume_yes=options.assume_yes, follow=False)
    by, known = context.user(), handle.state.model
    if opening and driver.runs_here:
        _require_model(driver.services, opening.turn, options.model or known)
    model = options.model or (None if known else driver.services.workspace.model)
    await handle.submit(commands.Configure(model=model, limits=dict(options.limits), by=by))
    if opening:
        await handle.submit(commands.Say(turn=opening.turn, when="idle", by=by), opening.blobs)
    else:
        await handle.submit(commands.Resume(by=by))
    return handle, since


def _require_model(services: Services, turn: Turn, model: str | None) -> None:
    members = services.registry.candidates(turn.agent or ORCHESTRATOR)
    needed = needs_model(turn.flow, services) if turn.flow else not (members[0].model or members[0].remote)
    if needed and not (model or services.workspace.model):
        raise UsageError(NO_MODEL)


async def _check_model(services: Services, turn: Turn, model: str | None) -> None:
    """A mistyped provider or a missing key is bad configuration, so no run is started for it."""
    agent = services.workspace.agents.get(turn.agent or ORCHESTRATOR) if turn.text.strip() else None
    if agent and not agent.fallback and (name := agent.model or model or services.workspace.model):
        await _check_name(services, name)


async def _check_name(services: Services, model: str) -> None:
    try:
        await services.models.check(model)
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

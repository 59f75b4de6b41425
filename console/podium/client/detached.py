"""Runs that go on without a terminal, in a background process or on the cluster."""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from podium.client import model_check
from podium.client.run import current_user
from podium.client.session import Session
from podium.core import commands
from podium.core.memory_scope import check_same_scope
from podium.core.recovery import DEATHS
from podium.drivers.base import RunOptions, TurnInput
from podium.drivers.local_notifications import send_all
from podium.journal.factory import open_journal
from podium.reports import summary
from podium.workspace.workspace import Workspace

MCP_CALLER = "mcp client"
"""The `caller` of the runs that `podium mcp serve` starts. No A2A caller can have this name."""


async def start(session: Session, turn: TurnInput, options: RunOptions) -> str:
    """Start a detached run, and return its id. If its key names an earlier run, return that one's.

    `--yes` goes to the first background process alone, which exits when the run ends or needs a person.
    """
    run = await session.begin(turn, replace(options, detached=True, patient=True))
    await run.close()
    if session.driver.runs_here and "cost" in options.limits:
        await model_check.warn_if_unpriced(session.runtime, turn.turn, options.model)
    if run.reopened and await died(session, run.id):
        await carry_on(session, run.id, None, options)
    return run.id


async def carry_on(session: Session, run: str, turn: TurnInput | None, options: RunOptions) -> str:
    """Detach a stored run, and add a turn to it or, with none, resume it. Returns its id."""
    run, by = await session.find(run), current_user()
    state = await summary.load(session.journal, run)
    check_same_scope(state, options.scope, options.task_memory)
    if session.driver.runs_here and options.model:
        await model_check.check_model(session.runtime, options.model)
    if session.driver.runs_here and turn:
        model_check.require_model(session.runtime, turn.turn, options.model or state.model)
    more = {"detached": True, "patient": True, "mode": options.mode, "approve_waiting": True}
    settings = session.settings_for(state, options).model_copy(update=more)
    onward = (
        commands.Say(turn=options.applied(turn).turn, when="idle", by=by) if turn else commands.Resume(by=by)
    )
    await session.driver.detach(
        run, [settings, onward], turn.blobs if turn else (), assume_yes=options.assume_yes
    )
    return run


async def died(session: Session, run: str) -> bool:
    """Whether the run was cut short by the end of its process, and not by a person or an error."""
    return (await summary.load(session.journal, run)).interrupted in DEATHS


async def orphans(session: Session) -> AsyncIterator[str]:
    """Yield the workspace's runs whose process died, oldest first, and send what that process left unsent."""
    session.driver.send_notifications()
    for info in reversed(await session.journal.runs(str(session.workspace.root), status="interrupted")):
        # `podium serve` carries on its callers' runs itself.
        if not info.imported and info.caller in (None, MCP_CALLER) and await died(session, info.id):
            yield info.id


async def send_notifications(workspace: Workspace, begun: Callable[[], None]) -> None:
    """Send all the stored notifications of a workspace. `begun` is called once that is under way."""
    journal = await open_journal(workspace.paths, workspace.env)
    try:
        await send_all(journal, workspace, begun)
    finally:
        await journal.close()

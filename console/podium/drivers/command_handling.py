"""Run creation and command handling that the two drivers share."""

import asyncio
import secrets
from collections.abc import Sequence

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.decisions import find_request, offered_rules
from podium.core.errors import UsageError
from podium.core.placement import require_branch
from podium.core.state import State
from podium.drivers.base import RunOptions, TurnInput
from podium.journal.base import Journal
from podium.journal.run_log import Decider, RunLog
from podium.runtime.runtime import Runtime
from podium.tools.clearance import ASSUMED
from podium.workspace.user import current_user
from podium.worktrees.repository import branch_point


def new_run_id() -> str:
    return secrets.token_hex(5)


def traced(command: commands.Command) -> commands.Command:
    """Give a new turn a trace id, unless it has one."""
    if isinstance(command, commands.Say) and not command.turn.trace:
        return command.model_copy(
            update={"turn": command.turn.model_copy(update={"trace": secrets.token_hex(16)})}
        )
    return command


async def create(log: RunLog, runtime: Runtime, opening: TurnInput, options: RunOptions) -> None:
    workspace = runtime.workspace
    say = traced(commands.Say(turn=opening.turn, key=options.key))
    assert isinstance(say, commands.Say) and say.turn.trace
    blank = State(limits=workspace.settings.limits)
    configured = apply(blank, commands.Configure(limits=dict(options.limits)))
    if not options.worktree:
        require_branch(opening.turn.flow)
    point, notes = await asyncio.to_thread(branch_point, workspace) if options.worktree else (None, [])
    started = ev.RunStarted(
        workspace=str(workspace.root),
        model=options.model or workspace.model,
        limits=next(
            (e.limits for e in configured if isinstance(e, ev.RunConfigured) and e.limits), blank.limits
        ),
        trace=say.turn.trace,
        caller=options.caller,
        chain=options.chain,
        stated=tuple(sorted({*workspace.settings.limits.model_fields_set, *options.limits})),
        patient=options.patient,
        detached=options.detached,
        branch=point,
        reasoning=options.reasoning,
        mode=options.mode or "ask",
        scope=options.scope,
        task_memory=options.task_memory,
        grant=options.grant,
    )
    notices = [ev.Notice(text=note, level="warning") for note in notes]
    for content in opening.blobs:
        log.put_blob(content)
    await log.create(lambda state: [started, *apply(state, say), *notices])


async def check_drivable(journal: Journal, run: str, workspace: str | None = None) -> None:
    """Raise if the run was imported, or belongs to a workspace other than the one given."""
    info = await journal.info(run)
    if info.imported:
        raise UsageError(f"Run {run} was imported, and is for viewing only. Use show, replay or export.")
    if workspace and info.workspace != workspace:
        raise UsageError(f"Run {run} belongs to the workspace {info.workspace}. Go there to continue it.")


def deduplicated(command: commands.Command, name: str) -> Decider:
    """A decider that applies the command once, however often it is delivered."""

    def decide(state: State) -> Sequence[ev.Event]:
        events = [] if name in state.commands else apply(state, command)
        return [event.model_copy(update={"command": event.command or name}) for event in events]

    return decide


def bind_to_request(state: State, command: commands.Command) -> commands.Command:
    """Tie a decision to the request that is open now, so that it cannot apply to a later one."""
    if not isinstance(command, commands.Decide):
        return traced(command)
    request = find_request(state, command)
    return command.model_copy(update={"id": request.id, "seq": request.seq})


def lasting_rules(state: State, command: commands.Command) -> tuple[str, ...]:
    """The rules that an "always allow" decision saves. Call it before the command is applied."""
    if isinstance(command, commands.Decide) and command.allow == "always":
        return offered_rules(find_request(state, command), command)
    return ()


async def save_rules(runtime: Runtime, rules: Sequence[str]) -> None:
    for rule in rules:
        from podium.workspace.edits.settings import save_rule

        await asyncio.to_thread(save_rule, runtime.workspace, rule)
        await runtime.refresh(force=True)


def auto_approvals(state: State) -> list[ev.Event]:
    """What `--yes` answers: approvals and checkpoints. Never a limit, a question or an unknown outcome."""
    requests = (request for request in state.requests.values() if request.approvable)
    return [
        ev.RequestAnswered(id=request.id, choice="approve", by=ASSUMED, user=current_user())
        for request in requests
        if not request.needs_person
    ]

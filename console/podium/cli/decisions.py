"""Commands that record a person's decision. The process that drives the run acts on it, or `resume` does."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podium.cli import bootstrap
from podium.cli.options import Run
from podium.cli.output import note
from podium.core.errors import UsageError
from podium.core.text import one_line

if TYPE_CHECKING:
    from podium.client.session import Session

app = typer.Typer()

Id = Annotated[str | None, typer.Argument(metavar="ID", help="The request; needed when several wait.")]
All = Annotated[bool, typer.Option("--all", help="Every approval and checkpoint that waits now.")]
StepGlob = Annotated[str | None, typer.Option(metavar="GLOB", help="With --all: only for these steps.")]
ToolGlob = Annotated[str | None, typer.Option(metavar="GLOB", help="With --all: only for these tools.")]
Step = Annotated[str, typer.Argument(help="A step's name or id.")]


class Outcome(StrEnum):
    DONE = "done"
    RETRY = "retry"
    FAIL = "fail"


class Scope(StrEnum):
    ONCE = "once"
    RUN = "run"
    ALWAYS = "always"


@bootstrap.blocking
async def _send(run: str, kind: str, **fields: Any) -> None:
    from podium.client.run import make_command

    command = make_command(kind, **fields)
    async with bootstrap.session(quiet=True) as session:
        name = await session.find(run)
        await session.send(name, command)
        await _report(session, name)


async def _report(session: "Session", name: str) -> None:
    status = (await session.journal.info(name)).status
    idle = status in ("waiting", "interrupted") and not await session.journal.driven(name)
    if idle and status == "waiting":
        from podium.reports import summary

        idle = not (await summary.load(session.journal, name)).detached
    note(f"Recorded. To go on: podium resume {name}" if idle else f"Recorded. Run {name} is {status}.")


@bootstrap.blocking
async def _send_to_all(run: str, step: str | None, tool: str | None, **fields: Any) -> None:
    """Decide each approval and checkpoint that waits now. One that opens meanwhile is left waiting."""
    from podium.client.inbox import decidable
    from podium.client.run import make_command
    from podium.core.errors import Refused
    from podium.reports import summary

    async with bootstrap.session(quiet=True) as session:
        name = await session.find(run)
        state = await summary.load(session.journal, name)
        requests = decidable(state, step, tool, approving=fields["choice"] == "approve")
        for request in decidable(state, step, tool, approving=False):
            if request not in requests:
                note(f"{request.id} was passed over: it was rejected before. Approve it by its id.")
        if not requests:
            raise UsageError(
                f"No approval or checkpoint of run {name} fits. `podium inbox` lists what waits."
            )
        for request in requests:
            try:
                await session.send(name, make_command("decide", id=request.id, seq=request.seq, **fields))
                note(f"{request.id}: {one_line(request.title)}")
            except Refused as error:
                note(f"{request.id} was passed over. {error}")
        await _report(session, name)


def _selects_all(everything: bool, step: str | None, tool: str | None, single: bool) -> bool:
    if not everything and (step is not None or tool is not None):
        raise UsageError("--step and --tool narrow --all. Add --all, or name one request by its id.")
    if everything and single:
        raise UsageError("--all takes no id, --arguments or --allow, which are for one request.")
    return everything


@app.command()
def approve(
    run: Run,
    id: Id = None,
    arguments: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="Use these arguments, or this data at a checkpoint, instead."),
    ] = None,
    allow: Annotated[
        Scope, typer.Option(help="Also allow calls like it: the rules are in `show --json`.")
    ] = Scope.ONCE,
    wide: Annotated[bool, typer.Option("--wide", help="With --allow: the whole program or folder.")] = False,
    why: Annotated[str, typer.Option(help="A note for the record.")] = "",
    everything: All = False,
    step: StepGlob = None,
    tool: ToolGlob = None,
) -> None:
    """Approve a call, a plan or a checkpoint, or raise a limit.

    As with every decision, a run that is detached or being driven acts on it at once, and any other at
    `podium resume`. A request that no longer waits exits 2.
    """
    if wide and allow is Scope.ONCE:
        raise UsageError("--wide widens a rule, so it goes with --allow run or --allow always.")
    edited = bootstrap.json_option("--arguments", arguments, '{"command": "make test"}')
    if arguments is not None and not isinstance(edited, dict):
        raise UsageError(
            "--arguments must be a JSON object: the call's whole arguments, or the checkpoint's data."
        )
    if _selects_all(everything, step, tool, single=bool(id or arguments or allow is not Scope.ONCE)):
        _send_to_all(run, step, tool, choice="approve", text=why)
    else:
        _send(
            run, "decide", choice="approve", id=id, text=why, arguments=edited, allow=allow.value, wide=wide
        )


@app.command()
def reject(
    run: Run,
    id: Id = None,
    why: Annotated[str, typer.Option(help="Feedback for the agent.")] = "",
    everything: All = False,
    step: StepGlob = None,
    tool: ToolGlob = None,
) -> None:
    """Reject a call, a plan or a checkpoint, or stop at a limit."""
    if _selects_all(everything, step, tool, single=bool(id)):
        _send_to_all(run, step, tool, choice="reject", text=why)
    else:
        _send(run, "decide", choice="reject", id=id, text=why)


@app.command()
def answer(
    run: Run,
    text: Annotated[
        str, typer.Argument(help="The answer, a JSON object for a form, or a new value for a limit.")
    ],
    id: Annotated[str | None, typer.Option(help="The request; needed when several wait.")] = None,
) -> None:
    """Answer a question."""
    _send(run, "decide", choice="answer", id=id, text=text)


@app.command()
def resolve(
    run: Run,
    id: Annotated[str, typer.Argument(help="The call.")],
    outcome: Annotated[Outcome, typer.Argument(help="It took effect; make it again; or it failed.")],
    result: Annotated[str, typer.Option(help="What the agent should take as the call's result.")] = "",
) -> None:
    """Settle a call whose outcome is unknown."""
    _send(run, "decide", choice=outcome.value, id=id, text=result)


@app.command()
def cancel(run: Run, step: Annotated[str | None, typer.Option(help="Only this step.")] = None) -> None:
    """Cancel a run, or one of its steps."""
    _send(run, "cancel", task=step)


@app.command()
def steer(run: Run, step: Step, text: Annotated[str, typer.Argument(help="The message.")]) -> None:
    """Send a message to the agent that works on a step."""
    _send(run, "steer", task=step, text=text)


@app.command()
def retry(
    run: Run, step: Step, agent: Annotated[str | None, typer.Option(help="Give it to this agent.")] = None
) -> None:
    """Try a failed, cancelled or stuck step again."""
    _send(run, "retry", task=step, agent=agent)

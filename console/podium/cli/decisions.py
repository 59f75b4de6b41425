"""Commands that record a person's decision. The process that drives the run acts on it, or `resume` does."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from podium.cli import bootstrap
from podium.cli.options import Run
from podium.cli.output import note
from podium.core.errors import UsageError

app = typer.Typer()

Id = Annotated[str | None, typer.Argument(metavar="[ID]", help="The request; needed when several wait.")]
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
        status = (await session.journal.info(name)).status
        idle = status in ("waiting", "interrupted") and not await session.journal.driven(name)
        note(f"Recorded. To go on: podium resume {name}" if idle else f"Recorded. Run {name} is {status}.")


@app.command()
def approve(
    run: Run,
    id: Id = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="Use these arguments instead.")
    ] = None,
    allow: Annotated[
        Scope, typer.Option(help="Also allow calls like it: the rules are in `show --json`.")
    ] = Scope.ONCE,
    wide: Annotated[bool, typer.Option("--wide", help="With --allow: the whole program or folder.")] = False,
) -> None:
    """Approve a call, a plan or a checkpoint, or raise a limit."""
    if wide and allow is Scope.ONCE:
        raise UsageError("--wide widens a rule, so it goes with --allow run or --allow always.")
    edited = bootstrap.json_option("--arguments", arguments, '{"command": "make test"}')
    if arguments is not None and not isinstance(edited, dict):
        raise UsageError("--arguments must be a JSON object: the call's whole arguments.")
    _send(run, "decide", choice="approve", id=id, arguments=edited, allow=allow.value, wide=wide)


@app.command()
def reject(
    run: Run, id: Id = None, why: Annotated[str, typer.Option(help="Feedback for the agent.")] = ""
) -> None:
    """Reject a request."""
    _send(run, "decide", choice="reject", id=id, text=why)


@app.command()
def answer(
    run: Run,
    text: Annotated[str, typer.Argument(help="The answer; for a form, a JSON object.")],
    id: Annotated[str | None, typer.Option(help="The request; needed when several wait.")] = None,
) -> None:
    """Answer a question."""
    _send(run, "decide", choice="answer", id=id, text=text)


@app.command()
def resolve(
    run: Run,
    id: Annotated[str, typer.Argument(help="The call.")],
    outcome: Outcome,
    result: Annotated[str, typer.Option(help="What the agent should take as the call's result.")] = "",
) -> None:
    """Settle a call whose outcome is unknown."""
    _send(run, "decide", choice=outcome.value, id=id, text=result)


@app.command()
def cancel(run: Run, step: Annotated[str | None, typer.Option(help="Only this step.")] = None) -> None:
    """Cancel a run, or one of its steps."""
    _send(run, "cancel", task=step)


@app.command()
def steer(run: Run, step: Step, text: str) -> None:
    """Send a message to the agent that works on a step."""
    _send(run, "steer", task=step, text=text)


@app.command()
def retry(
    run: Run, step: Step, agent: Annotated[str | None, typer.Option(help="Give it to this agent.")] = None
) -> None:
    """Try a failed, cancelled or stuck step again."""
    _send(run, "retry", task=step, agent=agent)

"""Commands that start or carry on a run."""

import sys
from typing import Annotated, Any

import typer

from podium.cli import bootstrap, quick
from podium.cli.options import Run
from podium.core.errors import UsageError

app = typer.Typer()

Model = Annotated[str | None, typer.Option(help="A litellm model name, an alias, or `local`.")]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes", help="Approve tool calls and checkpoints. Never a denied call, limit, question or doubt."
    ),
]
Events = Annotated[bool, typer.Option("--json", help="Print events as JSON Lines in place of the answer.")]
Calls = Annotated[int | None, typer.Option(min=0, help="Limit on the run's model calls.")]
Tokens = Annotated[int | None, typer.Option(min=0, help="Limit on the run's tokens.")]
Cost = Annotated[float | None, typer.Option(min=0, help="Limit on the run's cost, in US dollars.")]
Seconds = Annotated[float | None, typer.Option(min=0, help="Limit on the run's working time.")]


def _limits(
    calls: int | None, tokens: int | None, cost: float | None, seconds: float | None
) -> dict[str, float]:
    given = {"calls": calls, "tokens": tokens, "cost": cost, "seconds": seconds}
    limits = {name: value for name, value in given.items() if value is not None}
    for name, value in limits.items():
        if value > sys.float_info.max:
            raise UsageError(f"--max-{name} is too large. Give a smaller number.")
    return limits


def open_console(**options: Any) -> None:
    raise typer.Exit(quick.console(**options))


@app.command()
def console(
    prompt: Annotated[list[str] | None, typer.Argument(help="A first message.")] = None,
    model: Model = None,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
) -> None:
    """Open the console. This is what `podium` alone does."""
    limits = _limits(max_calls, max_tokens, max_cost, max_seconds)
    open_console(prompt=" ".join(prompt) if prompt else None, model=model, limits=limits)


@app.command()
def run(
    prompt: Annotated[list[str] | None, typer.Argument(help="What to do; `-` reads it from stdin.")] = None,
    agent: Annotated[str | None, typer.Option(help="Address one agent.")] = None,
    continue_: Annotated[
        str | None, typer.Option("--continue", metavar="RUN", help="Add a turn to a run.")
    ] = None,
    flow: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run a flow file, or a saved flow.")
    ] = None,
    input_: Annotated[str | None, typer.Option("--input", metavar="JSON", help="The flow's input.")] = None,
    model: Model = None,
    yes: Yes = False,
    as_json: Events = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
) -> None:
    """Run a request or a flow headless, and print the answer."""
    if bool(prompt) == bool(flow):
        raise UsageError('Give either a prompt or a flow: podium run "PROMPT", or podium run --flow FILE')
    if (flow and agent) or (input_ is not None and not flow):
        raise UsageError(
            "--agent goes with a prompt, and --input with --flow. Drop the one that does not fit."
        )
    text = " ".join(bootstrap.stdin_text() if word == "-" else word for word in prompt or ())
    given = bootstrap.json_option("--input", input_, '{"order": 7}')
    from podium.cli import headless
    from podium.drivers.base import RunOptions

    options = RunOptions(model, _limits(max_calls, max_tokens, max_cost, max_seconds), yes)
    ask = headless.Ask(text, " ".join(word for word in prompt or () if word != "-"), agent, flow, given)
    raise typer.Exit(bootstrap.wait(headless.drive(continue_, ask, options, as_json=as_json)))


@app.command()
def resume(
    run: Run,
    console: Annotated[bool, typer.Option("--console", help="Open it in the console.")] = False,
    model: Model = None,
    yes: Yes = False,
    as_json: Events = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
) -> None:
    """Drive a waiting or interrupted run on."""
    limits = _limits(max_calls, max_tokens, max_cost, max_seconds)
    if console:
        open_console(run=run, model=model, limits=limits, assume_yes=yes)
    from podium.cli import headless
    from podium.drivers.base import RunOptions

    raise typer.Exit(
        bootstrap.wait(headless.drive(run, None, RunOptions(model, limits, yes), as_json=as_json))
    )

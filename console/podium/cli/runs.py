"""Commands that start or carry on a run."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from podium.cli import bootstrap
from podium.cli.options import OptionalRun
from podium.cli.piped_input import warn_of_unread_stdin
from podium.core.errors import UsageError

if TYPE_CHECKING:
    from podium.client.options import RunOptions, TurnInput
    from podium.client.session import Session

app = typer.Typer()

Model = Annotated[
    str | None, typer.Option(help="A litellm model name, an alias, or `local`. A run remembers it.")
]
Reasoning = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="How hard models think: none, minimal, low, medium, high, xhigh or max. A run remembers it.",
    ),
]
Mode = Annotated[
    str | None,
    typer.Option(
        metavar="ask|edit|plan",
        help="`ask` asks before changes, `edit` changes files and runs sandboxed commands unasked, "
        "and `plan` changes nothing. A run remembers it.",
    ),
]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes",
        help="Approve tool calls, plans and checkpoints, for this command alone. It never widens the "
        "sandbox, and never settles a denied call, what a person has rejected, a limit, a question "
        "or an unknown outcome.",
    ),
]
Worktree = Annotated[
    bool, typer.Option("--worktree", help="Work on a new git branch, and leave your checkout as it is.")
]
Events = Annotated[
    bool, typer.Option("--json", help="Print this command's events as JSON Lines in place of the answer.")
]
Calls = Annotated[int | None, typer.Option(min=0, help="Limit on the run's model calls.")]
Tokens = Annotated[int | None, typer.Option(min=0, help="Limit on the run's tokens.")]
Cost = Annotated[float | None, typer.Option(min=0, help="Limit on the run's cost, in US dollars.")]
Seconds = Annotated[float | None, typer.Option(min=0, help="Limit on the run's working time.")]
Turns = Annotated[int | None, typer.Option(min=1, help="Limit on the turns of one task.")]
Detach = Annotated[
    bool,
    typer.Option(
        "--detach",
        help="Print the run's id and exit 0. It goes on in the background, and again after each decision.",
    ),
]
Until = Annotated[str | None, typer.Option(metavar="COMMAND", help="Send the work back until this exits 0.")]
Schema = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="A JSON Schema that the answer must fit. The value is `data` in `show --json`."
    ),
]
Key = Annotated[str | None, typer.Option(metavar="TEXT", help="The same key in a workspace is the same run.")]
Scope = Annotated[
    str | None, typer.Option(metavar="NAME", help="Keep what is remembered apart, under this name.")
]
TaskMemory = Annotated[
    bool | None,
    typer.Option(
        "--task-memory/--no-task-memory", help="Store and recall finished tasks. Flows do so only if asked."
    ),
]


def _options(
    model: str | None, reasoning: str | None, mode: str | None, yes: bool, *limits: float | None, **more: Any
) -> "RunOptions":
    """`limits` are the values of --max-calls, --max-tokens, --max-cost and --max-seconds."""
    from podium.client.options import run_options

    names = ("max_calls", "max_tokens", "max_cost", "max_seconds")
    given: Any = {
        "model": model,
        "reasoning": reasoning,
        "mode": mode,
        "yes": yes,
        **dict(zip(names, limits, strict=True)),
    }
    return run_options(given | more)


@app.command()
def console(
    prompt: Annotated[list[str] | None, typer.Argument(help="A first message.")] = None,
    continue_: Annotated[
        bool, typer.Option("--continue", "-c", help="Open this workspace's last run, as it stands.")
    ] = False,
    model: Model = None,
    reasoning: Reasoning = None,
    mode: Mode = None,
    worktree: Worktree = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
) -> None:
    """Open the console. This is what `podium` alone does."""
    options = _options(model, reasoning, mode, False, max_calls, max_tokens, max_cost, max_seconds)
    bootstrap.open_console(
        prompt=" ".join(prompt) if prompt else None,
        run=bootstrap.find_run("last") if continue_ else None,
        resume=False,
        model=model,
        reasoning=options.reasoning,
        mode=options.mode,
        limits=options.limits,
        worktree=worktree,
    )


@app.command()
def run(
    prompt: Annotated[
        list[str] | None,
        typer.Argument(help="What to do. A `-` stands for stdin, which is otherwise left unread."),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Address one agent.")] = None,
    continue_: Annotated[
        str | None,
        typer.Option(
            "--continue",
            metavar="RUN",
            help="Add a turn to a run, or replace its interrupted turn. Refused while the run waits.",
        ),
    ] = None,
    flow: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run a flow file, or a saved flow.")
    ] = None,
    input_: Annotated[str | None, typer.Option("--input", metavar="JSON", help="The flow's input.")] = None,
    model: Model = None,
    reasoning: Reasoning = None,
    mode: Mode = None,
    yes: Yes = False,
    worktree: Worktree = False,
    as_json: Events = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
    max_turns: Turns = None,
    detach: Detach = False,
    until: Until = None,
    schema: Schema = None,
    key: Key = None,
    scope: Scope = None,
    task_memory: TaskMemory = None,
) -> None:
    """Run a request or a flow without the console, and print the answer.

    It never prompts: it finishes all that can run, then prints what waits and the commands that answer it.

    As in the console, a prompt may use @agent, @file, /COMMAND, /SKILL, /SERVER__PROMPT, /init and /compact.
    An unknown /name exits 2, unless it is a path or was piped in. An @ in piped text attaches nothing.
    """
    if bool(prompt) == bool(flow):
        raise UsageError('Give either a prompt or a flow: podium run "PROMPT", or podium run --flow FILE')
    if (flow and agent) or (input_ is not None and not flow):
        raise UsageError(
            "--agent goes with a prompt, and --input with --flow. Drop the one that does not fit."
        )
    options = _options(
        model,
        reasoning,
        mode,
        yes,
        max_calls,
        max_tokens,
        max_cost,
        max_seconds,
        worktree=worktree,
        max_turns=max_turns,
        until=until,
        schema=schema,
        key=key,
        scope=scope,
        task_memory=task_memory,
    )
    text = " ".join(bootstrap.stdin_text() if word == "-" else word for word in prompt or ())
    typed = " ".join(word for word in prompt or () if word != "-")
    if prompt and "-" not in prompt:
        warn_of_unread_stdin()
    given = bootstrap.json_option("--input", input_, '{"order": 7}')
    from podium.cli import headless

    async def make_turn(session: "Session") -> "TurnInput":
        if flow:
            return await session.flow(flow, given)
        from podium.reports import summary

        attaches = continue_ and "@" in typed
        earlier = (
            await summary.load(session.journal, await session.find(continue_ or "")) if attaches else None
        )
        return await session.parse(text, agent=agent, typed=typed, run=earlier)

    start = headless.detach if detach else headless.drive
    raise typer.Exit(bootstrap.wait(start(continue_, make_turn, options, as_json=as_json)))


@app.command()
def resume(
    run: OptionalRun = None,
    all_: Annotated[
        bool,
        typer.Option("--all", help="With --detach: every run here whose process died. Prints their ids."),
    ] = False,
    detach: Detach = False,
    console: Annotated[bool, typer.Option("--console", help="Open it in the console.")] = False,
    model: Model = None,
    reasoning: Reasoning = None,
    mode: Mode = None,
    yes: Yes = False,
    as_json: Events = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
    max_turns: Turns = None,
) -> None:
    """Continue a waiting or interrupted run. A limit that you give replaces the run's own."""
    if all_ == (run is not None) or (all_ and not detach) or (console and detach):
        raise UsageError(
            "Write either: podium resume RUN [--console | --detach], or: podium resume --all --detach"
        )
    options = _options(
        model, reasoning, mode, yes, max_calls, max_tokens, max_cost, max_seconds, max_turns=max_turns
    )
    if console:
        bootstrap.open_console(
            run=run,
            model=model,
            reasoning=options.reasoning,
            mode=options.mode,
            limits=options.limits,
            assume_yes=yes,
        )
    from podium.cli import headless

    start = headless.detach if detach else headless.drive
    raise typer.Exit(bootstrap.wait(start(run, None, options, as_json=as_json)))

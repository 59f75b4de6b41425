"""`podium eval` and `podium save-case`."""

from pathlib import Path
from typing import Annotated

import typer

from podium.cli import batch, bootstrap, output, runs
from podium.cli.options import Json, Run

app = typer.Typer()

Cases = Annotated[str, typer.Argument(metavar="CASES", help="A JSON Lines file, with a case on each line.")]


@app.command("eval")
def evaluate(
    cases: Cases,
    flow: batch.Flow = None,
    prompt: batch.Prompt = None,
    agent: batch.Agent = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Compare with the saved output of an earlier --json.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, help="Run each case this many times.")] = 1,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ask the model again, not the cache.")] = False,
    parallel: batch.Parallel = 4,
    model: runs.Model = None,
    reasoning: runs.Reasoning = None,
    yes: Annotated[bool, typer.Option("--yes", help="Changes nothing: cases never ask.")] = False,
    max_calls: runs.Calls = None,
    max_tokens: runs.Tokens = None,
    max_cost: runs.Cost = None,
    max_seconds: runs.Seconds = None,
    max_turns: runs.Turns = None,
    as_json: Json = False,
) -> None:
    """Run cases in scratch copies of the workspace, and judge them. Exits 1 if any fails."""
    from podium.cli import evaluation_run
    from podium.client.options import run_options
    from podium.evaluation.trial import Setup

    options = run_options(
        {
            "model": model,
            "reasoning": reasoning,
            "yes": True,
            "task_memory": False,
            "max_calls": max_calls,
            "max_tokens": max_tokens,
            "max_cost": max_cost,
            "max_seconds": max_seconds,
            "max_turns": max_turns,
        }
    )
    setup = Setup(options, flow, prompt, agent, repeat, fresh, parallel, Path(cases).resolve())
    raise typer.Exit(bootstrap.wait(evaluation_run.drive(cases, setup, baseline, as_json=as_json)))


@app.command("save-case")
@bootstrap.blocking
async def save_case(
    run: Run,
    cases: Cases,
    name: Annotated[str | None, typer.Option(help="The case's name. The default is the run's id.")] = None,
    expect: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help="The default is the run's own result.")
    ] = None,
    check: Annotated[str | None, typer.Option(metavar="COMMAND", help="It must exit 0.")] = None,
) -> None:
    """Add a case that repeats a run, with a recording of its calls."""
    from podium.evaluation.cases import append_case, case_from
    from podium.reports import audit, summary

    async with bootstrap.journal() as journal:
        state = await summary.load(journal, await journal.find(bootstrap.root(), run))
        case = await case_from(journal, state, expect, check)
    case.name = name or case.name
    append_case(Path(cases), case)
    output.note(f"Added the case '{case.name}'. To run it: podium eval {cases}")
    if any(entry.action in ("rejected", "edited and approved") for entry in audit.personal(state)):
        output.note("A person edited or rejected something in this run. The case approves it unchanged.")

"""`podium batch`: one run for each row of a file."""

import os
from typing import Annotated

import typer

from podium.cli import bootstrap, runs
from podium.cli.options import Json

app = typer.Typer()

Flow = Annotated[str | None, typer.Option(metavar="FILE", help="A flow file, or a saved flow.")]
Prompt = Annotated[
    str | None, typer.Option(metavar="TEMPLATE", help="A prompt, such as 'Sum up {{ input.text }}'.")
]
Agent = Annotated[str | None, typer.Option(help="With --prompt: address one agent.")]
Parallel = Annotated[int, typer.Option(min=1, max=256, help="How many work at once.")]


@app.command()
def batch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, XLSX or JSON Lines. A row is `input`.")],
    out: Annotated[str, typer.Option(metavar="RESULTS", help="A .csv, .tsv, .xlsx or .jsonl file.")],
    flow: Flow = None,
    prompt: Prompt = None,
    agent: Agent = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")] = None,
    parallel: Parallel = 4,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try failed rows again, from the step at fault.")
    ] = False,
    rerun_edited: Annotated[
        bool, typer.Option("--rerun-edited", help="Run edited rows again, even those that had effects.")
    ] = False,
    scope: Annotated[str | None, typer.Option(metavar="TEMPLATE", help="Each row's memory scope.")] = None,
    task_memory: runs.TaskMemory = None,
    model: runs.Model = None,
    reasoning: runs.Reasoning = None,
    mode: runs.Mode = None,
    yes: runs.Yes = False,
    worktree: runs.Worktree = False,
    until: runs.Until = None,
    schema: Annotated[str | None, typer.Option(metavar="FILE", help="Each answer's JSON Schema.")] = None,
    max_calls: Annotated[int | None, typer.Option(min=0, help="Limit on all rows' model calls.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=0, help="Limit on all rows' tokens.")] = None,
    max_cost: Annotated[float | None, typer.Option(min=0, help="Limit on all rows' US dollars.")] = None,
    max_seconds: Annotated[float | None, typer.Option(min=0, help="Limit on all rows' working time.")] = None,
    max_turns: runs.Turns = None,
    detach: Annotated[bool, typer.Option("--detach", help="Let it go on in the background.")] = False,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Another key is another batch.")] = None,
    as_json: Json = False,
) -> None:
    """Run a flow or a prompt for each row of a file. The same command again carries on."""
    from podium.batch.job import Job
    from podium.cli import batch_run

    options = {
        "model": model,
        "reasoning": reasoning,
        "mode": mode,
        "yes": yes,
        "worktree": worktree,
        "until": until,
        "schema": schema and os.path.abspath(os.path.expanduser(schema)),
        "scope": scope,
        "task_memory": task_memory if flow else bool(task_memory),
        "key": key,
        "max_calls": max_calls,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "max_seconds": max_seconds,
        "max_turns": max_turns,
    }
    source, results = (os.path.realpath(os.path.expanduser(path)) for path in (file, out))
    job = Job(source, results, flow, prompt, agent, sheet, parallel, retry_failed, rerun_edited, options)
    work = batch_run.detach(job) if detach else batch_run.drive(job, as_json=as_json)
    raise typer.Exit(bootstrap.wait(work))

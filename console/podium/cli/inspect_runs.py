"""Commands that read the journal."""

import time
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json, Run, Since
from podium.core.periods import moment
from podium.core.text import clean

app = typer.Typer()


class Status(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    INTERRUPTED = "interrupted"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


@app.command()
@bootstrap.blocking
async def runs(
    search: Annotated[str, typer.Option(help="Only runs that mention every word of this.")] = "",
    status: Annotated[
        Status | None, typer.Option(case_sensitive=False, help="Only runs in this state.")
    ] = None,
    since: Since = None,
    limit: Annotated[int, typer.Option(min=0, help="At most this many, newest first; 0 for all.")] = 100,
    as_json: Json = False,
) -> None:
    """List this workspace's runs."""
    start = moment(since, time.time()) if since else 0.0
    async with bootstrap.journal() as journal:
        found = await journal.runs(
            bootstrap.root(),
            search=clean(search),
            status=status and status.value,
            since=start,
            limit=limit and limit + 1,
        )
    items = [asdict(info) for info in found[: limit or None]]
    for item in () if as_json else items:
        item["started"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(item["started"]))
        item["cost"] = None if item["cost"] is None else f"${item['cost']:.4f}"
    empty = "No run fits that." if status or since else "No runs yet. Start one with: podium run PROMPT"
    empty = "No run mentions that." if search else empty
    output.listing(
        items, ("id", "status", "started", "tokens", "cost", "title"), as_json=as_json, empty=empty
    )
    if len(found) > len(items):
        output.note(f"These are the newest {limit}. Add --limit 0 for all.")


@app.command()
def show(run: Run, as_json: Json = False) -> None:
    """Summarise a run: its steps, calls, spend, answer, and what waits."""
    from podium.reports import summary

    state = bootstrap.load_run(run)
    if as_json:
        output.data(summary.as_data(state))
    else:
        output.result(summary.as_text(state))


@app.command()
@bootstrap.blocking
async def events(run: Run, as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print a run's events as JSON Lines."""
    from podium.core import codec

    async with bootstrap.journal() as journal:
        rows = await journal.read(await journal.find(bootstrap.root(), run))
    for event in [codec.decode(line) for _, line in rows]:
        print(codec.public(event))


@app.command("save-flow")
def save_flow(run: Run, name: Annotated[str, typer.Argument(help="The flow's name.")]) -> None:
    """Save a run's plan as a flow in .podium/flows."""
    from podium.client.turn_input import plan_as_flow
    from podium.workspace.edits import library

    flow = plan_as_flow(bootstrap.load_run(run), name)
    output.result(str(library.save_flow(bootstrap.workspace(quiet=True), flow)))

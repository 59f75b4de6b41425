"""Commands that read the journal."""

from typing import Annotated

import typer

from podium.cli import bootstrap, output, quick
from podium.cli.options import Json, Run

app = typer.Typer()


@app.command()
def runs(
    search: Annotated[str, typer.Option(help="Only runs that mention every word of this.")] = "",
    limit: Annotated[
        int, typer.Option(min=0, help="At most this many, newest first; 0 for all.")
    ] = quick.NEWEST,
    as_json: Json = False,
) -> None:
    """List this workspace's runs."""
    bootstrap.wait(quick.list_runs(search, limit, as_json=as_json))


@app.command()
def show(run: Run, as_json: Json = False) -> None:
    """Summarise a run: its steps, calls, spend, answer, and what waits."""
    from podium.reports import summary

    async def read() -> None:
        async with bootstrap.journal() as journal:
            state = await summary.load(journal, await journal.find(bootstrap.root(), run))
        if as_json:
            output.data(summary.as_data(state))
        else:
            output.result(summary.as_text(state))

    bootstrap.wait(read())


@app.command()
def events(run: Run, as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print a run's events as JSON Lines."""
    from podium.core import codec

    async def read() -> None:
        async with bootstrap.journal() as journal:
            rows = await journal.read(await journal.find(bootstrap.root(), run))
        for event in [codec.decode(line) for _, line in rows]:
            print(codec.public(event))

    bootstrap.wait(read())


@app.command("save-flow")
def save_flow(run: Run, name: Annotated[str, typer.Argument(help="The flow's name.")]) -> None:
    """Save a run's plan as a flow in .podium/flows."""
    from podium.client.turn_input import plan_as_flow
    from podium.reports import summary
    from podium.workspace import config_writer

    async def save() -> None:
        async with bootstrap.journal() as journal:
            state = await summary.load(journal, await journal.find(bootstrap.root(), run))
        output.result(
            str(config_writer.save_flow(bootstrap.workspace(quiet=True), plan_as_flow(state, name)))
        )

    bootstrap.wait(save())

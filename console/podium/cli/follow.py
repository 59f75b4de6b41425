"""Commands that follow a run which something else drives."""

from pathlib import Path
from typing import Annotated

import typer

from podium.cli import bootstrap
from podium.cli.options import Run
from podium.core.errors import UsageError

app = typer.Typer()


@app.command()
def wait(
    run: Run,
    as_json: Annotated[bool, typer.Option("--json", help="Print its events in place of the answer.")] = False,
) -> None:
    """Wait until a run ends or needs a person, then print and exit as `run` would."""
    from podium.cli import headless

    raise typer.Exit(bootstrap.wait(headless.wait(run, as_json=as_json)))


@bootstrap.blocking
async def _locate(run: str) -> tuple[str, Path]:
    """The run's id, and its workspace if that is on this machine."""
    async with bootstrap.journal() as journal:
        info = await journal.info(await journal.find(bootstrap.root(), run))
    return info.id, Path(info.workspace if Path(info.workspace).is_dir() else bootstrap.root())


@app.command()
def attach(run: Run) -> None:
    """Open a run in the console as it stands, from any folder. Quitting leaves a detached run going."""
    name, root = _locate(run)
    if not bootstrap.has_terminal():
        raise UsageError(f"Attaching needs a terminal. In a script or a pipe, use: podium wait {name}")
    bootstrap.open_console(root, run=name, resume=False)

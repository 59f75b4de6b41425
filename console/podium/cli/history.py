"""Commands that look back at a run, or go back in it."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from podium.cli import bootstrap, interrupts, output
from podium.cli.options import Run
from podium.core.errors import UsageError
from podium.core.text import counted

app = typer.Typer()

WAITING = 3


class Format(StrEnum):
    MD = "md"
    HTML = "html"
    JSON = "json"


@app.command()
def replay(
    run: Run = "last",
    at: Annotated[int | None, typer.Option(metavar="SEQ", min=1, help="Open at this event.")] = None,
) -> None:
    """Step through a run in the console. Needs no model, key or network."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(f"Replay needs a terminal. In a script or a pipe, use: podium show {run}")
    from podium.tui.history import launch

    interrupts.unwind()
    raise typer.Exit(launch.replay(Path.cwd(), bootstrap.journal_environment(), run, at))


@app.command()
def export(
    run: Run,
    format: Annotated[Format, typer.Option(help="`json` is what `import` reads.")] = Format.MD,
) -> None:
    """Print a run as Markdown, as one HTML page, or as JSON."""
    from podium.reports import markdown, page, portable, summary

    async def render() -> str:
        async with bootstrap.journal() as journal:
            name = await journal.find(bootstrap.root(), run)
            if format is Format.JSON:
                return await portable.export(journal, name)
            state = await summary.load(journal, name)
        return markdown.render(state) if format is Format.MD else page.render(state)

    # A file's encoding must not depend on the locale.
    sys.stdout.buffer.write(bootstrap.wait(render()).encode())
    sys.stdout.flush()


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `export --format json`; `-` reads stdin.")],
) -> None:
    """Take in an exported run, for viewing only, and print its id."""
    from podium.reports import portable

    try:
        if str(file) == "-":
            data = bootstrap.stdin_bytes(portable.MAX_BYTES + 1)
        else:
            with file.open("rb") as stream:
                data = stream.read(portable.MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {file}: {error.strerror}. Give the path of an exported run."
        ) from error

    async def store() -> str:
        async with bootstrap.journal() as journal:
            return await portable.import_run(journal, bootstrap.root(), data)

    name = bootstrap.wait(store())
    output.result(name)
    output.note(f"Imported for viewing. See it with: podium replay {name}")


@app.command()
def fork(
    run: Run,
    at: Annotated[
        int | None, typer.Option(metavar="SEQ", help="The last event to keep. By default, all are kept.")
    ] = None,
    message: Annotated[str | None, typer.Option(help="Go on with this message instead.")] = None,
    model: Annotated[str | None, typer.Option(help="Go on with this model instead.")] = None,
) -> None:
    """Copy a run up to an event, to go on differently from there, and print the new id."""
    from podium.client import fork as forks
    from podium.core.text import clean
    from podium.reports import summary

    async def copy() -> None:
        async with bootstrap.driver(quiet=True) as driver:
            source = await driver.journal.find(bootstrap.root(), run)
            name = await forks.fork(driver, source, at, message=message, model=model and clean(model))
            status = (await driver.journal.info(name)).status
            calls = (await summary.load(driver.journal, source)).calls.values()
        output.result(name)
        onward = {"waiting": f"podium show {name}", "interrupted": f"podium resume {name}"}
        command = onward.get(status, f"podium run --continue {name} PROMPT")
        output.note(f"The fork is {status}. To go on: {command}")
        if at is not None and any(c.finish and c.finish.snapshot and c.finish.seq > at for c in calls):
            output.note(f"Files are as they are now. To put them back too: podium undo {source} --at {at}")

    bootstrap.wait(copy())


@app.command()
def undo(
    run: Run,
    at: Annotated[int, typer.Option(metavar="SEQ", help="Go back to this event, not to the start.")] = 0,
    yes: Annotated[
        bool, typer.Option("--yes", help="Make the changes. Without it they are only shown.")
    ] = False,
) -> None:
    """Put the workspace's files back as they were before a run. Prints the diff first."""
    from podium.client.undo import Past

    async def restore() -> int:
        async with bootstrap.driver(quiet=True) as driver:
            past = await Past.read(driver, await driver.journal.find(bootstrap.root(), run))
            proposed = await past.undo(at)
            plan = proposed.plan
            if plan.changes:
                output.result(plan.diff().removesuffix("\n"))
            for line in proposed.lasting:
                output.note(f"Cannot undo: {line}")
            if plan.conflicts:
                edits = "".join(f"\n  {conflict}" for conflict in plan.conflicts)
                raise UsageError(
                    f"Undo would overwrite your own edits, so nothing was changed:{edits}\n"
                    "Save those edits elsewhere and revert them, or go back to a later point with --at."
                )
            if not plan.changes:
                output.note("No file needs restoring.")
            elif not yes:
                output.note(
                    f"Nothing was changed. To restore {counted(len(plan.changes), 'file')}, add --yes."
                )
                return WAITING
            else:
                kept = await past.restore(proposed, bootstrap.user())
                output.note(f"Restored {counted(len(plan.changes), 'file')}.")
                if kept:
                    output.note(f"What that deleted or overwrote is kept in {kept}")
            return 0

    raise typer.Exit(bootstrap.wait(restore()))


@app.command()
def delete(run: Run) -> None:
    """Erase a run for good, with its blobs, file snapshots and memories."""
    from podium.client import delete as archive

    async def erase() -> None:
        async with bootstrap.driver(quiet=True) as driver:
            name = await driver.journal.find(bootstrap.root(), run)
            memories = await archive.delete(driver, name)
        output.note(f"Deleted run {name}" + (f", and {memories} of its memories." if memories else "."))

    bootstrap.wait(erase())

"""Commands that replay, export, import, fork, undo and delete a run."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from podium.cli import bootstrap, interrupts, output
from podium.cli.options import Run
from podium.core.errors import UsageError
from podium.core.text import clean, counted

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
    if not bootstrap.has_terminal():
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
    from podium.reports import markdown, page, portable

    async def as_json() -> str:
        async with bootstrap.journal() as journal:
            return await portable.export(journal, await journal.find(bootstrap.root(), run))

    render = markdown.render if format is Format.MD else page.render
    text = bootstrap.wait(as_json()) if format is Format.JSON else render(bootstrap.load_run(run))
    # A file's encoding must not depend on the locale.
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `export --format json`; `-` reads stdin.")],
) -> None:
    """Import an exported run, for viewing only, and print its id."""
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
@bootstrap.blocking
async def fork(
    run: Run,
    at: Annotated[
        int | None, typer.Option(metavar="SEQ", help="The last event to keep. By default, all are kept.")
    ] = None,
    message: Annotated[str | None, typer.Option(help="Go on with this message instead.")] = None,
    model: Annotated[str | None, typer.Option(help="Go on with this model instead.")] = None,
) -> None:
    """Copy a run up to an event, to go on differently from there, and print the new id."""
    from podium.client.fork import changed_files
    from podium.client.fork import fork as fork_run
    from podium.client.undo import Past

    async with bootstrap.session(quiet=True) as session:
        source = await session.find(run)
        name = await fork_run(session, source, at, message=message, model=model and clean(model))
        status = (await session.journal.info(name)).status
        branch = (await Past.read(session, name)).state.branch_name
        later = [] if at is None else await session.journal.read(source, at)
    output.result(name)
    onward = {"waiting": f"podium show {name}", "interrupted": f"podium resume {name}"}
    command = onward.get(status, f"podium run --continue {name} PROMPT")
    output.note(f"The fork is {status}. To go on: {command}")
    if branch:
        output.note(
            f"Its branch is {branch}. That starts at the last merge, without work that was under way."
        )
    elif changed_files(later):
        output.note(f"Files are as they are now. To put them back too: podium undo {source} --at {at}")


@app.command()
@bootstrap.blocking
async def undo(
    run: Run,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Only these files and folders.")
    ] = None,
    at: Annotated[int, typer.Option(metavar="SEQ", help="Go back to this event, not to the start.")] = 0,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Leave this as it is. Can be repeated.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Make the changes. Without it they are only shown.")
    ] = False,
) -> None:
    """Put the workspace's files back as they were before a run. Prints the diff first."""
    from podium.client.run import current_user
    from podium.client.undo import Past, describe_copies

    async with bootstrap.session(quiet=True) as session:
        past = await Past.read(session, await session.find(run))
        proposed = await past.undo(at, paths or (), keep or ())
        plan, files = proposed.plan, counted(len(proposed.plan.changes), "file")
        if plan.changes:
            output.result(plan.diff().removesuffix("\n"))
        for line in proposed.lasting:
            output.note(f"Cannot undo: {line}")
        for change in (change for change in plan.changes if change.doubt):
            output.note(f"Check {change.path}: {change.doubt}.")
        for line in plan.left:
            output.note(f"Left as it is: {line}. To undo it anyway, give its path.")
        if plan.conflicts:
            edits = "".join(f"\n  {conflict}" for conflict in plan.conflicts)
            raise UsageError(
                f"Undo would overwrite your own edits, so nothing was changed:{edits}\n"
                "To undo the rest, add --keep PATH for each. Or go back to a later point with --at."
            )
        if not plan.changes:
            output.note("No file needs restoring.")
        elif not yes:
            output.note(f"Nothing was changed. To restore {files}, add --yes.")
            if any(change.doubt for change in plan.changes):
                output.note("To leave a file of yours as it is, add --keep PATH.")
            raise typer.Exit(WAITING)
        else:
            kept = await past.restore(proposed, current_user())
            output.note(f"Restored {files}.")
            for line in describe_copies(proposed, kept):
                output.note(line)


@app.command()
@bootstrap.blocking
async def delete(run: Run) -> None:
    """Erase a run for good, with its blobs, file snapshots, memories, branch and worktrees."""
    from podium.client.delete import delete as delete_run

    async with bootstrap.session(quiet=True) as session:
        name = await session.find(run)
        memories = await delete_run(session, name)
    output.note(f"Deleted run {name}" + (f", and {memories} of its memories." if memories else "."))

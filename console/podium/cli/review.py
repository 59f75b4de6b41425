"""Commands that show a run's changes, bring them into the checkout, or throw them away."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Run
from podium.core.text import counted, visible

if TYPE_CHECKING:
    from podium.review.patch import FileDiff

app = typer.Typer()

_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1"}


@app.command()
@bootstrap.blocking
async def diff(
    run: Run = "last",
    step: Annotated[str | None, typer.Option(help="Only this step's changes.")] = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the files, with counts of lines.")] = False,
) -> None:
    """Print what a run changed, as a patch that `git apply` takes."""
    from podium.client.review import Review, shown

    async with bootstrap.session(quiet=True) as session:
        found = await (await Review.read(session, await session.find(run))).diff(step)
        colour = not session.runtime.workspace.process_env.get("NO_COLOR")
    if stat and found.files:
        output.result(_stat(found.files))
    elif sys.stdout.isatty():
        for file in found.files:
            lines = visible(file.readable_patch().replace("\r\n", "␍\n")).split("\n")[:-1]
            output.write("".join(f"{_coloured(line) if colour else line}\n" for line in lines), sys.stdout)
    else:
        # A patch must keep every byte, whatever the files' encodings and the locale.
        sys.stdout.buffer.writelines(file.patch for file in found.files)
        sys.stdout.flush()
    for file in (file for file in found.files if file.hidden and not stat):
        output.note(f"Not shown: {shown(file.path)} was {file.status}, but {file.hidden}.")
    for note in found.notes:
        output.note(shown(note))
    if not found.files:
        output.note("No changes.")


def _coloured(line: str) -> str:
    code = _COLOURS.get(line[:1])
    return f"\x1b[{code}m{line}\x1b[0m" if code else line


def _stat(files: "list[FileDiff]") -> str:
    from podium.client.review import shown

    rows = []
    for file in files:
        name = shown(file.path if file.path == file.old_path else f"{file.old_path} => {file.path}")
        size = "not shown" if file.hidden else "binary" if file.binary else "+{} -{}".format(*file.counts)
        rows.append((file.status, size, name))
    width = max(len(size) for _, size, _ in rows)
    added, removed = map(sum, zip(*(file.counts for file in files), strict=True))
    total = f"{counted(len(files), 'file')} changed, +{added} -{removed}"
    return "\n".join([*(f"{status:8}  {size:{width}}  {name}" for status, size, name in rows), total])


@app.command()
@bootstrap.blocking
async def apply(
    run: Run,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Only these files and folders.")
    ] = None,
) -> None:
    """Merge the changes on a run's branch into your files. On a conflict nothing is changed."""
    from podium.client.review import Review, shown
    from podium.client.run import current_user

    async with bootstrap.session(quiet=True) as session:
        review = await Review.read(session, await session.find(run))
        written = await review.apply(paths or (), by=current_user())
        notes = (await review.diff()).notes
    for path in written:
        output.result(shown(path))
    for note in notes:
        output.note(shown(note))
    if not written:
        output.note("Nothing to apply: your files have these changes already, or the run made none.")
    else:
        output.note(
            f"Applied the changes to {counted(len(written), 'file')}. Nothing is staged or committed."
        )
    if not review.state.unapplied:
        output.note(f"To remove the run's branch and worktrees: podium discard {review.state.id}")


@app.command()
@bootstrap.blocking
async def discard(run: Run) -> None:
    """Remove a run's branch and worktrees. Its record, and whatever you applied, stay."""
    from podium.client.discard import discard as discard_run
    from podium.client.run import current_user
    from podium.reports import summary

    async with bootstrap.session(quiet=True) as session:
        name = await session.find(run)
        again = (await summary.load(session.journal, name)).discarded
        lost = await discard_run(session, name, current_user())
    output.note(
        f"Run {name} was discarded already." if again else f"Removed the branch and worktrees of run {name}."
    )
    if lost:
        output.note(f"It had work that was not applied. Until git prunes it: git branch NAME {lost}")

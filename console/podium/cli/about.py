"""Commands about Podium itself."""

from typing import Annotated

import typer

from podium import __version__
from podium.cli import table
from podium.cli.app import build_parser, no_such_command

app = typer.Typer()


@app.command("help")
def help_(
    command: Annotated[
        list[str] | None, typer.Argument(help="A command, and perhaps its subcommand.")
    ] = None,
) -> None:
    """Explain a command, or list them all."""
    if not command:
        print(table.overview())
        return
    path = [word.lower() for word in command]
    parser = build_parser(path[0])
    context = typer.Context(parser, info_name="podium", **parser.context_settings)
    for word in path:
        known = getattr(parser, "commands", {})
        if word not in known:
            raise no_such_command(word, known, ["help", *command])
        parser = known[word]
        context = typer.Context(parser, parent=context, info_name=word)
    print(context.get_help())


@app.command()
def version() -> None:
    """Print Podium's version."""
    print(f"podium {__version__}")

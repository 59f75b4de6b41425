"""Parameters that several commands take."""

from typing import Annotated

import typer

from podium.cli import completion

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A run's id, a unique prefix, or `last`.", autocompletion=completion.runs
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Only from then: 12h, 7d or a date.")]
OptionalRun = Annotated[
    str | None,
    typer.Argument(
        metavar="RUN", help="A run's id, a unique prefix, or `last`.", autocompletion=completion.runs
    ),
]

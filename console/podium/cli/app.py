"""The command table. Commands import what they need when they run."""

import typer

from podium.cli import (
    cluster,
    decisions,
    demo,
    history,
    inspect_runs,
    memory,
    runs,
    serve,
    servers,
    setup,
    team,
)
from podium.core.errors import UsageError

app = typer.Typer(
    name="podium",
    help="Run a team of agents: see their plan, approve their steps, resume after a crash, "
    "replay offline.\n\n"
    "`podium [PROMPT]` opens the console. RUN is an id, a unique prefix, or `last`.",
    epilog="Exit codes: 0 completed; 1 failed, cancelled or interrupted; 2 bad usage or configuration; "
    "3 waiting for a person.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (runs, demo, decisions, inspect_runs, history, team, memory, serve, servers, cluster, setup):
    app.add_typer(group.app)

_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")


def with_default(arguments: list[str]) -> list[str]:
    """Whatever does not begin with a command is a prompt for the console."""
    names = getattr(typer.main.get_command(app), "commands", {})
    first = arguments[0] if arguments else ""
    if first in names or first in _OWN_OPTIONS:
        return arguments
    if first.isalpha() and first.islower():
        from podium.core.text import suggest

        if hint := suggest(first, names):
            raise UsageError(
                f"There is no command '{first}'.{hint} To send it as a prompt: podium console {first}"
            )
    return ["console", *arguments]

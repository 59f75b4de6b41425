"""The command table. Only the module of the command that was named is imported."""

from importlib import import_module
from typing import Any

import typer

from podium.core.errors import UsageError
from podium.core.text import suggest

MODULES = {
    "runs": ("console", "run", "resume"),
    "batch": ("batch",),
    "evaluation": ("eval", "save-case"),
    "demo": ("demo",),
    "follow": ("wait", "attach"),
    "decisions": ("approve", "reject", "answer", "resolve", "cancel", "steer", "retry"),
    "inspect_runs": ("runs", "show", "events", "save-flow"),
    "review": ("diff", "apply", "discard"),
    "oversight": ("inbox", "stats", "audit", "prune"),
    "history": ("replay", "export", "import", "fork", "undo", "delete"),
    "team": ("commands", "skills", "flows", "tools", "agents"),
    "memory": ("memory",),
    "editor": ("acp",),
    "serve": ("serve",),
    "servers": ("mcp",),
    "plugins": ("plugin",),
    "cluster": ("worker", "workers", "cluster"),
    "login": ("login", "logout", "models"),
    "setup": ("trust", "init", "doctor"),
}
"""Each module of this package that has a Typer `app`, with the commands in it."""
COMMANDS = {command: module for module, commands in MODULES.items() for command in commands}
_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")


def build_app(command: str = "") -> typer.Typer:
    """The parser for one command, or for all of them if `command` names none."""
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
    for module in [COMMANDS[command]] if command in COMMANDS else MODULES:
        app.add_typer(import_module(f"podium.cli.{module}").app)
    return app


def run_command(arguments: list[str]) -> None:
    """Parse and run a command line. One that does not begin with a command is a prompt for the console."""
    first = arguments[0] if arguments else ""
    if arguments and first not in COMMANDS and first not in _OWN_OPTIONS:
        if first.isalpha() and first.islower() and (hint := suggest(first, COMMANDS)):
            raise UsageError(
                f"There is no command '{first}'.{hint} To send it as a prompt: podium console {first}"
            )
        first, arguments = "console", ["console", *arguments]
    parser: Any = typer.main.get_command(build_app(first))
    if first in COMMANDS:
        context = typer.Context(parser, **parser.context_settings)
        for parameter in (*parser.get_params(context), *parser.commands[first].get_params(context)):
            _trust_default(parameter)
    parser(args=arguments, prog_name="podium")


def _trust_default(parameter: Any) -> None:
    """Skip validating a plain default. Typer validates with pydantic, which is slow to import."""
    validate, default = parameter.process_value, parameter.default
    single = parameter.nargs == 1 and not parameter.multiple
    if single and not parameter.required and type(default) in (str, int, type(None)):
        parameter.process_value = lambda ctx, value: value if value is default else validate(ctx, value)

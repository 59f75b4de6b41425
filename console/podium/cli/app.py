"""Builds the parser from `table`. Only the module of the command that was named is imported."""

import shlex
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

import typer

from podium.cli.table import COMMANDS, HELP_OPTIONS, examples
from podium.core.errors import UsageError
from podium.core.text import one_line, suggest

_COMPLETION_OPTIONS = ("--install-completion", "--show-completion")


def build_parser(command: str = "") -> Any:
    """The parser for one command's module, or for all of them if `command` names none."""
    app = typer.Typer(
        name="podium",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": list(HELP_OPTIONS)},
    )
    wanted = [COMMANDS[command]] if command in COMMANDS else COMMANDS.values()
    for module in dict.fromkeys(each.module for each in wanted):
        app.add_typer(import_module(f"podium.cli.{module}").app)
    parser = typer.main.get_command(app)
    for path, each in walk(parser):
        # After a line that holds only \b, the help formatter keeps line breaks.
        each.epilog = "\n  ".join(["\b\nExamples:", *examples(*path)])
    return parser


def walk(parser: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each command below `parser` with the words that name it, followed by its subcommands."""
    for name, command in getattr(parser, "commands", {}).items():
        yield (*path, name), command
        yield from walk(command, (*path, name))


def no_such_command(word: str, known: Iterable[str], arguments: list[str]) -> UsageError:
    return UsageError(
        f"There is no command '{one_line(word, 60)}'.{suggest(word.lower(), known)} "
        "`podium help` lists them. To send it as a prompt: "
        f"podium console {one_line(shlex.join(arguments), 200)}"
    )


def run_command(arguments: list[str]) -> None:
    """Parse and run a command line. One that does not begin with a command is a prompt for the console."""
    first = arguments[0] if arguments else ""
    if arguments and first not in COMMANDS and first not in _COMPLETION_OPTIONS:
        # A capital marks a prompt, unless all that was typed is a command's name.
        mistyped = first.islower() or (len(arguments) == 1 and first.lower() in COMMANDS)
        if mistyped and first.isalpha() and suggest(first.lower(), COMMANDS):
            raise no_such_command(first, COMMANDS, arguments)
        first, arguments = "console", ["console", *arguments]
    parser = build_parser(first)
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

"""The page of commands, from the parser and the command table."""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer

from podium.cli import table as cli
from podium.cli.app import build_parser, walk
from podium_servers.__main__ import build_parser as server_parser
from scripts.reference.markdown import code, prose, table

_HEADER = ("Argument or option", "Default", "Meaning")
_SHARED_BY = 3
"""An option that this many commands take is described once."""
_VALUES = {"<str>": "TEXT", "<int>": "N", "<float>": "NUMBER", "<path>": "PATH"}
Row = tuple[str, str, str]


def blocks() -> Iterator[str]:
    commands = dict(walk(build_parser()))
    uses = Counter(row for command in commands.values() for row in _rows(command) if row[0].startswith("`-"))
    shared = [row for row, count in uses.items() if count >= _SHARED_BY]
    yield "# Commands"
    yield table(("Without a command", "Does"), ((code(line), about) for line, about in cli.ALONE.items()))
    yield prose(
        f"{cli.RUNS} Results go to stdout and progress to stderr. Every command takes --help, "
        "and the options that several take are under [Shared options](#shared-options)."
    )
    yield table(("Exit code", "Meaning"), ((str(number), text) for number, text in cli.EXIT_CODES.items()))
    for title, group in cli.GROUPS.items():
        yield f"## {title}"
        for entry in group:
            for path, command in commands.items():
                if path[0] == entry.name:
                    yield from _command(path, command, shared)
    yield from _server()
    yield "## Shared options"
    yield table(("Option", *_HEADER[1:]), shared)


def _command(path: tuple[str, ...], command: Any, shared: list[Row]) -> Iterator[str]:
    yield f"### podium {' '.join(path)}"
    theirs = {line for name in getattr(command, "commands", ()) for line in cli.examples(*path, name)}
    if examples := [line for line in cli.examples(*path) if line not in theirs]:
        yield "\n".join(["```sh", *examples, "```"])
    yield from map(prose, command.help.split("\n\n"))
    rows = _rows(command)
    if own := [row for row in rows if row not in shared]:
        yield table(_HEADER, own)
    if common := [code(row[0].strip("`").split()[0].rstrip(",")) for row in rows if row in shared]:
        yield f"[Shared options](#shared-options): {', '.join(common)}."


def _rows(command: Any) -> list[Row]:
    context = typer.Context(command)
    return [_row(each, context) for each in command.params if not each.hidden]


def _row(parameter: Any, context: typer.Context) -> Row:
    if not parameter.help:
        raise ValueError(f"Give '{parameter.name}' of the command '{context.command.name}' a help text.")
    kind = re.sub(r"list\[(\w+)\]| range", r"\1", parameter.display_type(context))
    value = parameter.metavar or (kind.strip("<>") if "|" in kind else "")
    meaning, default = parameter.help, parameter.default
    if parameter.param_type_name == "argument":
        name = (value or parameter.name.upper()) + ("" if parameter.nargs == 1 else "...")
    elif parameter.is_flag:
        name = ", ".join([*parameter.opts, *parameter.secondary_opts])
        default = default and parameter.opts[0]
    else:
        name = f"{', '.join(parameter.opts)} {value or _VALUES[kind]}"
        meaning += " Can be repeated." if parameter.multiple and "repeat" not in meaning else ""
    default = getattr(default, "value", default)
    shown = "" if default is None or default is False or default == "" else code(default)
    return code(name), "Required" if parameter.required else shown, meaning


def _server() -> Iterator[str]:
    parser = server_parser()
    yield "### podium-server"
    yield "```sh\npodium-server files --root ~/notes\n```"
    yield str(parser.description)
    rows = []
    for action in parser._actions:
        if action.default == argparse.SUPPRESS:
            continue
        value = "" if action.nargs == 0 else f" {action.metavar or action.dest.upper()}"
        name = "|".join(action.choices) if action.choices else action.option_strings[0] + value
        text = action.help or "the server"
        rows.append((code(name), f"{text[0].upper()}{text[1:]}."))
    yield table((_HEADER[0], _HEADER[2]), rows)

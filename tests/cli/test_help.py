"""Help and its examples, and the words that a newcomer tries first."""

import shlex
import tomllib

import pytest
import typer

from podium import __version__
from podium.cli import table
from podium.cli.app import build_parser, run_command, walk
from podium.core.errors import UsageError
from tests.support.unattended import Terminal


@pytest.fixture(scope="module")
def parser():
    return build_parser()


def printed(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        run_command(list(arguments))
    assert not end.value.code
    return capsys.readouterr().out


def parse(parser, line):
    """The path of the command that would run. A bad option or a missing argument raises."""
    words, path = shlex.split(line)[1:], ()
    while words and words[0] in getattr(parser, "commands", ()):
        path += (words.pop(0),)
        parser = parser.commands[path[-1]]
    with parser.make_context("podium", words) as context:
        assert not context.args
    return path


def test_the_table_names_each_command_and_its_module(parser):
    assert sorted(parser.commands) == sorted(each.name for group in table.GROUPS.values() for each in group)
    assert all(name in build_parser(name).commands for name in table.COMMANDS)


def test_every_example_parses_and_every_command_has_one(parser):
    shown = {parse(parser, line) for name in table.COMMANDS for line in table.examples(name)}
    assert shown >= {path for path, command in walk(parser) if not hasattr(command, "commands")}


def test_help_fits_80_columns_and_has_the_examples(parser):
    assert max(map(len, table.overview().splitlines())) < 80
    assert all(f"podium {command.example} " in table.overview() for command in table.COMMANDS.values())
    for path, command in walk(parser):
        text = typer.Context(command, info_name=" ".join(path), terminal_width=78).get_help()
        assert all(f" {line}\n" in f"{text}\n" for line in table.examples(*path)), path
        assert max(map(len, text.splitlines())) <= 80, path


def test_help_and_version_do_what_was_meant(capsys):
    assert printed(capsys, "help") == table.overview() + "\n"
    assert printed(capsys, "help", "run") == printed(capsys, "run", "--help")
    assert printed(capsys, "help", "MCP", "add") == printed(capsys, "mcp", "add", "-h")
    assert printed(capsys, "version") == f"podium {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("help aprove", "Did you mean 'approve'"),
        ("help mcp lst", "Did you mean 'list'"),
        ("help me fix it", "podium console help me fix it"),
        ("Help", "Did you mean 'help'"),
        ("configure", "Did you mean 'config'"),
    ],
)
def test_a_near_miss_is_not_sent_to_a_model(typed, said):
    with pytest.raises(UsageError, match=said):
        run_command(typed.split())


def test_config_shows_what_applies_without_keys_or_a_model_call(place, model):
    endpoint = model([])
    place.home.mkdir(exist_ok=True)
    (place.home / "podium.toml").write_text(
        '[model_options.box]\nheaders = { X-Api-Key = "s3cr3t-value-991" }\n'
        '[database]\nurl = "postgresql://ada:hunter2@db.example.com/shop"\n'
    )
    place.write("podium.toml", "[limits]\ncost = 2.5\n[sandbox]\nnetwork = true\n")
    done = place.podium("config")
    shown = tomllib.loads(done.stdout)
    assert shown["limits"] == {"cost": 2.5} and "sandbox" not in shown and "podium trust" in done.stderr
    assert str(place.root / "podium.toml") in done.stdout and "X-Api-Key" in done.stdout
    assert "s3cr3t" not in done.stdout and "hunter2" not in done.stdout and not endpoint.requests


@pytest.mark.slow
def test_dash_c_opens_the_last_run(place, model):
    endpoint = model(["Plums.", "Pears.", "Quinces."])
    assert "no runs yet" in place.podium("-c", code=2).stderr
    for prompt in ("First", "Second"):
        place.podium("run", prompt)
    with Terminal(place, "-c", "Third") as terminal:
        terminal.sees("Pears.")
        terminal.sees("Quinces.")
    assert [seen.texts("user") for seen in endpoint.requests[1:]] == [["Second"], ["Second", "Third"]]

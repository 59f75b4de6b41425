"""Commands that add, list, update and remove plugins."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.core.text import counted

if TYPE_CHECKING:
    from podium.client.plugins.installing import Change
    from podium.client.plugins.listing import Listed
    from podium.workspace.workspace import Workspace

app = typer.Typer()
plugin = typer.Typer()
app.add_typer(plugin, name="plugin")


@plugin.callback(invoke_without_command=True)
def plugins(context: typer.Context, as_json: Json = False) -> None:
    """Add, list, update and remove plugins."""
    if context.invoked_subcommand is None:
        list_plugins(as_json)


@plugin.command("list")
def list_plugins(as_json: Json = False) -> None:
    """List the plugins that are on, with those installed for Claude Code."""
    from podium.client.plugins.listing import listed

    found = listed(bootstrap.workspace())
    rows = [
        asdict(each)
        if as_json
        else asdict(each) | {"commit": each.commit[:12], "holds": _holds(each), "trust": _trust(each)}
        for each in found
    ]
    empty = "No plugins. Add one with: podium plugin add SOURCE"
    output.listing(
        rows, ("name", "version", "commit", "trust", "holds", "source"), as_json=as_json, empty=empty
    )


@plugin.command()
def add(
    source: Annotated[
        str, typer.Argument(help="A folder, or a git URL with an optional #branch, #tag or #commit.")
    ],
    names: Annotated[list[str] | None, typer.Argument(help="Plugins of a marketplace.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Add every plugin of a marketplace.")] = False,
    as_json: Json = False,
) -> None:
    """Copy plugins as they are now, and show what they would run. None of their code runs."""
    from podium.client.plugins import installing

    workspace = bootstrap.workspace(quiet=True)
    changes = installing.add(
        workspace.paths, workspace.process_env, source, names or (), everything=everything
    )
    _show(workspace, changes, as_json)


@plugin.command()
def update(
    names: Annotated[list[str] | None, typer.Argument(help="Default: all that were added.")] = None,
    as_json: Json = False,
) -> None:
    """Fetch plugins again from their sources."""
    from podium.client.plugins import installing

    workspace = bootstrap.workspace(quiet=True)
    changes = installing.update(workspace.paths, workspace.process_env, names or ())
    _show(workspace, changes, as_json)
    raise typer.Exit(int(any(change.outcome == "failed" for change in changes)))


@plugin.command()
def remove(names: Annotated[list[str], typer.Argument(help="The plugins.")], as_json: Json = False) -> None:
    """Remove plugins, with their data."""
    from podium.client.plugins import installing

    workspace = bootstrap.workspace(quiet=True)
    _show(workspace, installing.remove(workspace.paths, names), as_json)


def _show(before: "Workspace", changes: "list[Change]", as_json: bool) -> None:
    from podium.client.plugins.listing import Listed, listed

    now = {each.name: each for each in listed(before.reload())}
    shown = [
        (change, Listed(change.name, "") if change.outcome == "removed" else now[change.name])
        for change in changes
    ]
    if as_json:
        output.data([asdict(found) | asdict(change) for change, found in shown])
        return
    for change, found in shown:
        at = f" at {found.commit[:12]}" if found.commit else ""
        heading = {
            "added": f"Added {found.name}{at}",
            "updated": f"Updated {found.name}, now{at or ' as its folder is'}",
            "unchanged": f"{found.name} is up to date{at}.",
            "removed": f"Removed {found.name}.",
            "failed": f"{found.name} was not updated.",
        }[change.outcome]
        lines = [*change.notes]
        if change.outcome in ("added", "updated"):
            heading += f": {holds}." if (holds := _holds(found)) else "."
            lines += found.problems
        if not found.trusted and change.outcome != "failed":
            lines += ["After `podium trust` it will:", *(f"  {grant}" for grant in found.grants)]
        output.result("\n  ".join([heading, *lines]))
    if not changes:
        output.note("No plugin was added with `podium plugin add`.")


def _holds(found: "Listed") -> str:
    parts = {"agent": found.agents, "skill": found.skills, "command": found.commands, "server": found.servers}
    held = [counted(len(names), noun) for noun, names in parts.items() if names]
    return ", ".join(held + ["hooks"] * bool(found.hooks))


def _trust(found: "Listed") -> str:
    return "" if not found.grants else "given" if found.trusted else "needed"

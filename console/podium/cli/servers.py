"""The `mcp` commands."""

import re
import sys
from typing import Annotated, Any

import typer

from podium.cli import bootstrap, output, serve_mcp
from podium.cli.options import Json
from podium.core.errors import PodiumError, UsageError
from podium.core.text import counted

app = typer.Typer()
group = typer.Typer(help="Add, list and remove MCP servers, or be one.", no_args_is_help=True)
group.command()(serve_mcp.serve)
app.add_typer(group, name="mcp")

Name = Annotated[str, typer.Argument(help="The server's name.")]
User = Annotated[bool, typer.Option("--user", help="For all your workspaces.")]
_BARE_ADDRESS = re.compile(r"[\w.-]+:\d+(/.*)?|[\w-]+(\.[\w-]+)+/(mcp|sse)/?|\w+://.*")


def _pairs(items: list[str] | None, separator: str, option: str) -> dict[str, str]:
    if any(separator not in item for item in items or ()):
        raise UsageError(f"Write each {option} as NAME{separator}VALUE.")
    return {
        name.strip(): value.strip() for name, _, value in (item.partition(separator) for item in items or ())
    }


@group.command(context_settings={"ignore_unknown_options": True})
def add(
    name: Name,
    target: Annotated[list[str], typer.Argument(help="A URL, or after `--` a command with its arguments.")],
    env: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="May hold ${VARIABLE}.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME:VALUE", help="May hold ${VARIABLE}.")
    ] = None,
    transport: Annotated[str | None, typer.Option(help="stdio, http or sse; found out if not given.")] = None,
    user: User = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the server of this name.")] = False,
) -> None:
    """Add a server to Podium's own file. Other tools' files are never changed."""
    from podium.workspace.edits.servers import add_server

    # Unknown options pass through to the server's command, so a mistyped one would be taken for it.
    stray = [word for word in target if word.startswith("-")]
    if stray and target[0].startswith(("-", "http://", "https://")):
        raise UsageError(
            f"'{stray[0].partition('=')[0]}' is not an option. They are --env, --header, --transport, "
            "--user and --replace, and a command goes after `--`."
        )
    is_url = target[0].startswith(("http://", "https://"))
    if not is_url and _BARE_ADDRESS.fullmatch(target[0]):
        raise UsageError(f"'{target[0]}' looks like an address. Start it with http:// or https://.")
    if transport not in (None, *(("http", "sse") if is_url else ("stdio",))) or (is_url and target[1:]):
        raise UsageError("Give one URL (with --transport http or sse), or a command after `--`.")
    entry: dict[str, Any] = {"url": target[0]} if is_url else {"command": target[0], "args": target[1:]}
    extras = {"type": transport, "env": _pairs(env, "=", "--env"), "headers": _pairs(header, ":", "--header")}
    workspace = bootstrap.workspace(quiet=True)
    entry |= {key: value for key, value in extras.items() if value}
    path = add_server(workspace, name, entry, user=user, overwrite=replace)
    output.note(f"Added '{name}' to {path}.")
    if not user and not workspace.reload().trusted:
        output.note("This workspace has settings that are not trusted, so it starts only after: podium trust")


@group.command("list")
@bootstrap.blocking
async def list_(as_json: Json = False) -> None:
    """List the servers, without starting them. `podium doctor` tries each."""
    from podium.client.servers import Servers

    async with bootstrap.session(runs=False) as session:
        keys = ("name", "state", "transport", "source", "detail", "tools")
        items = [{key: getattr(status, key) for key in keys} for status in Servers(session).statuses()]
    for item in () if as_json else items:
        item["tools"] = len(item["tools"])
    output.listing(
        items, ("name", "state", "transport", "tools", "source", "detail"), as_json=as_json, empty="None."
    )


@group.command()
def remove(name: Name, user: User = False) -> None:
    """Remove a server from Podium's own file."""
    from podium.workspace.edits.servers import remove_server

    workspace = bootstrap.workspace(quiet=True)
    output.note(f"Removed '{name}' from {remove_server(workspace, name, user=user or None)}.")
    if workspace.trusted and not workspace.reload().trusted:
        output.note(f"Another file here also has a server '{name}'. Read it, then run: podium trust")


@group.command()
@bootstrap.blocking
async def login(name: Name) -> None:
    """Sign in to a server that uses OAuth."""
    from podium.client.servers import Servers

    async with bootstrap.session(runs=False, interactive=sys.stdin.isatty()) as session:
        status = await Servers(session).sign_in(name, lambda url: output.note(f"To sign in, open: {url}"))
    if status.state != "ready":
        raise PodiumError(f"The server '{name}' is {status.state}. {status.detail}")
    output.note(f"Signed in to '{name}', which has {counted(len(status.tools), 'tool')}.")


@group.command()
@bootstrap.blocking
async def logout(name: Name) -> None:
    """Forget a server's OAuth tokens."""
    from podium.client.servers import Servers

    async with bootstrap.session(quiet=True, runs=False) as session:
        await Servers(session).sign_out(name)
    output.note(f"Signed out of '{name}'.")

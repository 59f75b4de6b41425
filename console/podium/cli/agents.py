"""`podium agents`: listing the team, and adding, draining and removing its outside and remote agents."""

from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.core.errors import UsageError

app = typer.Typer(
    help="List the agents; add outside or remote ones, and drain or remove those.",
    invoke_without_command=True,
)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The agent's name.")]
_UNTRUSTED = "It is left out until `podium trust`, as other settings here are not trusted yet."


@app.callback()
@bootstrap.blocking
async def listing(
    invoked: typer.Context,
    check: Annotated[
        bool, typer.Option("--check", help="Check each remote agent now, in place of its cached card.")
    ] = False,
    as_json: Json = False,
) -> None:
    if invoked.invoked_subcommand:
        return
    from dataclasses import asdict

    from podium.client import team

    async with bootstrap.session(runs=False) as session:
        for warning in await team.check_remotes(session, every=check):
            output.note(f"Warning: {warning}")
        members = team.members(session)
    health = ["health"] if any(member.remote for member in members) else []
    kind = ["kind"] if any(member.kind != "local" for member in members) else []
    columns = ("name", *kind, "model", *health, "source", "description")
    output.listing([asdict(member) for member in members], columns, as_json=as_json, empty="No agents.")


@app.command()
def add(
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="URL|NAME", help="An A2A agent's address or card; or a known agent, such as codex."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="By default, from the card. A name in use gains a replica.")
    ] = None,
    token_env: Annotated[str | None, typer.Option(metavar="VAR", help="Holds a bearer token.")] = None,
    api_key_env: Annotated[str | None, typer.Option(metavar="VAR", help="Holds an API key.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the agent's other addresses.")] = False,
    user: Annotated[bool, typer.Option("--user", help="For every workspace.")] = False,
) -> None:
    """Add an A2A agent to podium.toml, or write an outside agent's file. Alone, offer those installed."""
    if url is None or "://" not in url:
        if token_env or api_key_env or replace:
            raise UsageError(
                "--token-env, --api-key-env and --replace need a URL, starting http:// or https://."
            )
        if url is None and name is not None:
            raise UsageError(
                "--name needs a URL or a known agent, as in: podium agents add codex --name NAME"
            )
        for wanted in _offer() if url is None else [url]:
            _add_outside(wanted, name, user=user)
        return
    from podium.client.remote_agents import add_remote

    workspace = bootstrap.workspace(quiet=True)
    added = bootstrap.wait(
        add_remote(
            workspace, url, name, token_env=token_env, api_key_env=api_key_env, user=user, replace=replace
        )
    )
    capabilities = ", ".join(added.capabilities) or "none named"
    output.result(f"Added {added.name} to {added.path}. Capabilities: {capabilities}.")
    if added.warning:
        output.note(f"Warning: {added.warning}")
    if added.name not in workspace.reload().remotes:
        output.note(_UNTRUSTED)


def _offer() -> list[str]:
    """List the known agents. At a terminal, return the installed ones that the user chooses."""
    from dataclasses import asdict

    from podium.client.outside_agents import offers

    found = offers(bootstrap.workspace(quiet=True))
    output.listing(
        [asdict(each) for each in found], ("name", "title", "state", "next"), as_json=False, empty=""
    )
    output.note("For an A2A agent: podium agents add URL")
    ready = [each for each in found if each.state == "installed" and bootstrap.has_terminal()]
    return [each.name for each in ready if typer.confirm(f"Add {each.title} to the team?")]


def _add_outside(wanted: str, name: str | None, *, user: bool) -> None:
    from podium.client.outside_agents import add_outside

    workspace = bootstrap.workspace(quiet=True)
    name, path = add_outside(workspace, wanted, name, user=user)
    output.result(f"Added {name} in {path}. Address it as @{name}; `podium doctor` tries it.")
    if not user and not workspace.reload().trusted:
        output.note(_UNTRUSTED)


@app.command()
def remove(name: Name) -> None:
    """Remove a remote or joined agent."""
    from podium.client import joining
    from podium.workspace.edits.agents import remove_remote

    workspace = bootstrap.workspace(quiet=True)
    if joining.forget(workspace, name):
        output.result(f"Removed {name}, and freed its name. It can join again while its token is valid.")
    else:
        output.result(f"Removed {name} from {remove_remote(workspace, name)}.")


@app.command()
def drain(
    name: Name, undo: Annotated[bool, typer.Option("--undo", help="Give it work again.")] = False
) -> None:
    """Let a remote agent finish its tasks, and give it no new ones."""
    from podium.client import joining
    from podium.workspace.edits.agents import set_draining

    workspace = bootstrap.workspace(quiet=True)
    if not joining.set_draining(workspace, name, not undo):
        set_draining(workspace, name, not undo)
    output.result(f"{name} takes work again." if undo else f"{name} is draining: it gets no new tasks.")

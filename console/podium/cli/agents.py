"""`podium agents`: listing the team, and adding, draining and removing remote agents."""

from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.core.errors import UsageError

app = typer.Typer(help="List the agents; add, drain or remove remote ones.", invoke_without_command=True)
Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.callback()
def listing(
    invoked: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Check each remote agent now.")] = False,
    as_json: Json = False,
) -> None:
    if invoked.invoked_subcommand:
        return
    from dataclasses import asdict

    async def show() -> None:
        async with bootstrap.runtime() as runtime:
            registry = runtime.registry
            await (registry.monitor.check(registry.monitor.all()) if check else registry.introduce())
            items = [asdict(member) for member in registry.members()]
            for replica in registry.monitor.all():
                if replica.health == "down":
                    output.note(f"Warning: {replica.seen.error}")
            for name in runtime.workspace.remotes.keys() - registry.remotes.keys():
                output.note(f"Warning: the remote agent '{name}' has a local agent's name. Rename it.")
        columns = ("name", "model", *(["health"] if registry.remotes else []), "source", "description")
        output.listing(items, columns, as_json=as_json, empty="No agents.")

    bootstrap.wait(show())


@app.command()
def add(
    url: Annotated[str, typer.Argument(metavar="URL", help="The agent's address, or its card's.")],
    name: Annotated[
        str | None, typer.Option(help="By default, from the card. A name in use gains a replica.")
    ] = None,
    token_env: Annotated[str | None, typer.Option(metavar="VAR", help="Holds a bearer token.")] = None,
    api_key_env: Annotated[str | None, typer.Option(metavar="VAR", help="Holds an API key.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the agent's other addresses.")] = False,
    user: Annotated[bool, typer.Option("--user", help="For every workspace.")] = False,
) -> None:
    """Read an A2A agent's card, and add the agent to podium.toml."""
    from podium.team import agent_cards
    from podium.workspace import config_writer
    from podium.workspace.frontmatter import slug
    from podium.workspace.settings import check_url
    from podium.workspace.specs import RemoteSpec

    try:
        url = check_url(url.strip())
    except ValueError as error:
        raise UsageError(f"Cannot add the agent. {error}") from error
    if not all(each.isascii() and each.isidentifier() for each in (token_env, api_key_env) if each):
        raise UsageError("Give the name of an environment variable, such as MY_TOKEN, and not its value.")
    workspace = bootstrap.workspace(quiet=True)
    old = workspace.remotes.get(name or "") or RemoteSpec("", ())
    spec = RemoteSpec("", (url,), token_env or old.token_env, api_key_env or old.api_key_env)
    seen = bootstrap.wait(agent_cards.look(url, spec, workspace.env, None))
    if (card := seen.card) is None:
        raise UsageError(f"{seen.error} Nothing was added.")
    if not card.usable:
        raise UsageError(f"'{card.name}' offers neither JSON-RPC nor HTTP+JSON, so Podium cannot call it.")
    if name is None:
        name = next(
            (each.name for each in workspace.remotes.values() if url in each.urls), slug(card.name.lower())
        )
        namesake = workspace.remotes.get(name)
        # A stranger's card must not be able to join an agent, and so get its work and its credentials.
        if not name or name in workspace.agents or (namesake and url not in namesake.urls):
            aim = "move it" if replace else "add a replica of it"
            replica = f", or pass --name {name} to {aim}" if namesake else ""
            raise UsageError(
                f"The card's name, '{card.name}', is taken or unusable. Choose one with --name{replica}."
            )
    agent_cards.keep(workspace.paths, url, seen)
    path = config_writer.add_remote(
        workspace, name, url, token_env=token_env, api_key_env=api_key_env, user=user, alone=replace
    )
    output.result(f"Added {name} to {path}. Capabilities: {', '.join(card.capabilities) or 'none named'}.")
    if card.lacks_credentials(spec):
        output.note(f"Warning: {agent_cards.NO_CREDENTIALS}")
    if name not in workspace.reload().remotes:
        output.note("It is left out until `podium trust`, as other settings here are not trusted yet.")


@app.command()
def remove(name: Name) -> None:
    """Remove a remote agent."""
    from podium.workspace import config_writer

    output.result(
        f"Removed {name} from {config_writer.remove_remote(bootstrap.workspace(quiet=True), name)}."
    )


@app.command()
def drain(
    name: Name, undo: Annotated[bool, typer.Option("--undo", help="Give it work again.")] = False
) -> None:
    """Let a remote agent finish its tasks, and give it no new ones."""
    from podium.workspace import config_writer

    config_writer.set_draining(bootstrap.workspace(quiet=True), name, not undo)
    output.result(f"{name} takes work again." if undo else f"{name} is draining: it gets no new tasks.")

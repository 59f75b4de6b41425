"""Commands that list what is available."""

from typing import Annotated

import typer

from podium.cli import agents, bootstrap, output
from podium.cli.options import Json
from podium.core.text import clean, one_line

app = typer.Typer()
app.add_typer(agents.app, name="agents")

_DISCOVERY_SECONDS = 20.0


@app.command()
@bootstrap.blocking
async def commands(as_json: Json = False) -> None:
    """List what /NAME starts: your commands, skills and MCP prompts."""
    from dataclasses import asdict

    async with bootstrap.session(runs=False) as session:
        items = [asdict(each) for each in session.list_commands()]
    items = items if as_json else [each | {"hint": one_line(each["hint"], 24)} for each in items]
    output.listing(items, ("name", "hint", "kind", "description"), as_json=as_json, empty="No commands.")


@app.command()
def skills(as_json: Json = False) -> None:
    """List the skills."""
    found = bootstrap.workspace().skills.values()
    items = [
        {"name": skill.name, "description": skill.description, "source": skill.source} for skill in found
    ]
    output.listing(items, ("name", "source", "description"), as_json=as_json, empty="No skills.")


@app.command()
def flows(as_json: Json = False) -> None:
    """List the saved flows."""
    found = bootstrap.workspace().flows.items()
    items = [
        {"name": name, "steps": len(flow.steps), "description": flow.description} for name, flow in found
    ]
    output.listing(
        items, ("name", "steps", "description"), as_json=as_json, empty="No flows in .podium/flows."
    )


@app.command()
@bootstrap.blocking
async def tools(
    message: Annotated[
        str | None, typer.Option("--for", metavar="TEXT", help="The ten best for this.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the MCP tools."""
    from podium.client.servers import Servers

    async with bootstrap.session(runs=False) as session:
        servers = Servers(session)
        await servers.discover(_DISCOVERY_SECONDS)
        for server in servers.statuses():
            if server.state in ("failed", "starting", "needs sign-in"):
                why = server.detail or "It has not answered yet, so its tools may be missing."
                output.note(f"Warning: the server '{server.name}' is not ready. {why}")
        best = None if message is None else await servers.best_tools(clean(message), 10)
        items = [
            {"name": name, "server": tool.server, "description": tool.description, "parameters": tool.schema}
            | ({"why": best[name]} if best else {})
            for name in (servers.tools if best is None else best)
            if (tool := servers.tools.get(name))
        ]
    output.listing(items, ("name", "description"), as_json=as_json, empty="No tool fits that.")

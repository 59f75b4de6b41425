"""`podium serve`: the team, or one agent, as an A2A server."""

from pathlib import Path
from typing import Annotated

import typer

from podium.cli import bootstrap, interrupts
from podium.cli.output import note
from podium.cli.runs import Model, Yes

app = typer.Typer()


@app.command()
@bootstrap.blocking
async def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")],
    agent: Annotated[str | None, typer.Option(help="Serve one agent in place of the team.")] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    name: Annotated[
        str | None, typer.Option(help="The card's name. Default: the agent's or folder's.")
    ] = None,
    description: Annotated[str, typer.Option(help="What the card says that this team is for.")] = "",
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where callers reach a proxy.")
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="NAME=TOKEN lines. See also PODIUM_SERVE_TOKEN[_NAME]."),
    ] = None,
    approver: Annotated[
        list[str] | None,
        typer.Option(metavar="CALLER", help="May approve; `local` when there are no tokens."),
    ] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="CALLER=NAME,…", help="The only servers and tools that this caller may use."),
    ] = None,
    allow_push: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A private host that may be sent notifications.")
    ] = None,
    join: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Join the team served there, with the token in PODIUM_JOIN_TOKEN."),
    ] = None,
    lease: Annotated[
        int,
        typer.Option(
            min=1, max=600, metavar="SECONDS", help="The silence after which that team drops this agent."
        ),
    ] = 30,
    allow_join: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST", help="A private host or network that an agent may name when it joins this team."
        ),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Requests a minute for each caller.")] = 1200,
    max_body: Annotated[int, typer.Option(min=1, metavar="MIB", help="The largest request.")] = 10,
    max_open: Annotated[int, typer.Option(min=1, help="Unfinished tasks for each caller.")] = 100,
    model: Model = None,
    yes: Yes = False,
) -> None:
    """Serve the team, or one agent, over A2A."""
    import asyncio

    from podium.client.model_check import NO_MODEL
    from podium.client.servers import Servers
    from podium.core.events import Turn
    from podium.serve.a2a.config import (
        JOIN_VARIABLE,
        Join,
        ServeConfig,
        read_tokens,
        read_tools,
        with_team_caller,
    )

    stopped = asyncio.Event()
    for number in interrupts.stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with bootstrap.session() as session:
        workspace = session.workspace
        # A cluster's workers may have servers that this machine lacks.
        known = tools and session.driver.runs_here
        servers = [each.name for each in Servers(session).statuses()] if known else None
        tokens_given, join_tokens = (
            read_tokens(workspace, tokens),
            read_tokens(workspace, None, JOIN_VARIABLE),
        )
        # The token that admits this server elsewhere admits nobody here.
        joining = None if join is None else Join(join.strip(), join_tokens.pop("default", ""), lease)
        if joining:
            tokens_given = with_team_caller(tokens_given, host.strip("[]"), public_url)
        config = ServeConfig(
            name=name if name is not None else agent or workspace.root.name or "podium",
            agent=agent,
            host=host.strip("[]"),
            port=port,
            public_url=public_url,
            description=description,
            model=model,
            assume_yes=yes,
            tokens=tokens_given,
            approvers=frozenset(each.lower() for each in approver or ()),
            tools=read_tools(tools or (), servers),
            push_hosts=frozenset(each.lower().strip("[]") for each in allow_push or ()),
            per_minute=rate,
            max_bytes=max_body << 20,
            max_open=max_open,
            join_tokens=join_tokens,
            join_hosts=frozenset(each.lower().strip("[]") for each in allow_join or ()),
        )
        from podium.serve.a2a.membership import stay_joined
        from podium.serve.a2a.server import serving

        async with serving(session, config) as server:
            if session.lacks_model(Turn(agent=agent), model):
                note(f"Warning: {NO_MODEL}")
            callers = ", ".join(config.tokens) or "any program on this machine"
            deciders = (
                "--yes" if config.assume_yes else ", ".join([*sorted(config.approvers), "podium approve"])
            )
            note(f"Serving '{config.name}' at {server.url}")
            note(f"Callers: {callers}. Approvals: {deciders}. Unfinished runs resumed: {server.recovered}.")
            if join_tokens:
                note(f"Agents may join, with the tokens: {', '.join(join_tokens)}.")
            await (stay_joined(joining, config, server.url, note, stopped) if joining else stopped.wait())
    note("Stopped. Unfinished tasks carry on when this server starts again.")

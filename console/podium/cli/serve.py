"""`podium serve`: the team, or one agent, as an A2A server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from podium.cli import bootstrap
from podium.cli.output import note
from podium.cli.runs import Model, Yes

if TYPE_CHECKING:
    from collections.abc import Callable

    from podium.serve.a2a.config import ServeConfig
    from podium.workspace.workspace import Workspace

app = typer.Typer()


@app.command()
def serve(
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
    allow_push: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A private host that may be sent notifications.")
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Requests a minute for each caller.")] = 1200,
    max_body: Annotated[int, typer.Option(min=1, metavar="MIB", help="The largest request.")] = 10,
    max_open: Annotated[int, typer.Option(min=1, help="Unfinished tasks for each caller.")] = 100,
    model: Model = None,
    yes: Yes = False,
) -> None:
    """Serve the team, or one agent, over A2A."""
    from podium.serve.a2a.config import ServeConfig, read_tokens

    def configure(workspace: "Workspace") -> ServeConfig:
        return ServeConfig(
            name=name if name is not None else agent or workspace.root.name or "podium",
            agent=agent,
            host=host.strip("[]"),
            port=port,
            public_url=public_url,
            description=description,
            model=model,
            assume_yes=yes,
            tokens=read_tokens(workspace, tokens),
            approvers=frozenset(each.lower() for each in approver or ()),
            push_hosts=frozenset(each.lower().strip("[]") for each in allow_push or ()),
            per_minute=rate,
            max_bytes=max_body << 20,
            max_open=max_open,
        )

    bootstrap.wait(_serve(configure))


async def _serve(configure: "Callable[[Workspace], ServeConfig]") -> None:
    import asyncio
    import signal

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with bootstrap.driver() as driver:
        config = configure(driver.runtime.workspace)
        from podium.agent.task_context import NO_MODEL
        from podium.serve.a2a.server import serving

        async with serving(driver, config) as server:
            if driver.runs_here and not (config.model or driver.runtime.workspace.model):
                note(f"Warning: {NO_MODEL}")
            callers = ", ".join(config.tokens) or "any program on this machine"
            deciders = (
                "--yes" if config.assume_yes else ", ".join([*sorted(config.approvers), "podium approve"])
            )
            note(f"Serving '{config.name}' at {server.url}")
            note(f"Callers: {callers}. Approvals: {deciders}. Unfinished runs taken up: {server.recovered}.")
            await stopped.wait()
    note("Stopped. Unfinished tasks carry on when this server starts again.")

"""`podium acp`: Podium as an editor's agent."""

import os
import stat
from typing import TYPE_CHECKING, Annotated

import typer

from podium.cli import bootstrap, interrupts
from podium.cli.runs import Calls, Cost, Mode, Model, Reasoning, Seconds, Tokens, Turns
from podium.core.errors import UsageError

if TYPE_CHECKING:
    from podium.client.options import RunOptions

app = typer.Typer()


@app.command()
def acp(
    model: Model = None,
    reasoning: Reasoning = None,
    mode: Mode = None,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
    max_turns: Turns = None,
    login: Annotated[
        bool, typer.Option("--login", help="Only run `podium login`. Editors pass this.")
    ] = False,
) -> None:
    """Be an editor's agent, over the Agent Client Protocol on stdin and stdout."""
    if login:
        from podium.cli.login import login as connect

        connect()
        return
    from podium.client.options import run_options

    options = run_options(
        {
            "model": model,
            "reasoning": reasoning,
            "mode": mode,
            "max_calls": max_calls,
            "max_tokens": max_tokens,
            "max_cost": max_cost,
            "max_seconds": max_seconds,
            "max_turns": max_turns,
        }
    )
    if not all(stat.S_IFMT(os.fstat(each).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for each in (0, 1)):
        raise UsageError(
            "`podium acp` talks to an editor through pipes. Name it as the agent's command in the editor's "
            "settings. To work in this terminal, run `podium`."
        )
    bootstrap.wait(_serve(options))


async def _serve(options: "RunOptions") -> None:
    import asyncio

    from podium.telemetry.log_file import start_logging
    from podium.workspace.library_imports import load_sdk

    reader, writer = await load_sdk("acp:stdio_streams")()
    # The streams are copies. From here on, no library or child process can touch the protocol's pipes.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    from podium.serve.acp.agent import serve

    for number in interrupts.stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, reader.feed_eof)
    await serve(reader, writer, os.environ, options, start_logging)

"""`podium mcp serve`: the team as an MCP server, on stdio."""

import os
from pathlib import Path
from typing import Annotated

import typer

from podium.cli import bootstrap
from podium.cli.output import note
from podium.cli.runs import Calls, Cost, Mode, Model, Reasoning, Scope, Seconds, Tokens, Turns, Worktree, Yes
from podium.core.errors import UsageError


@bootstrap.blocking
async def serve(
    workspace: Annotated[
        Path, typer.Option(metavar="FOLDER", help="For a client that starts its servers elsewhere.")
    ] = Path(),
    model: Model = None,
    reasoning: Reasoning = None,
    mode: Mode = None,
    yes: Yes = False,
    worktree: Worktree = False,
    detach: Annotated[bool, typer.Option("--detach", help="Runs go on after the client has gone.")] = False,
    max_calls: Calls = None,
    max_tokens: Tokens = None,
    max_cost: Cost = None,
    max_seconds: Seconds = None,
    max_turns: Turns = None,
    scope: Scope = None,
) -> None:
    """Offer the team to another agent, as an MCP server on stdio. The options apply to each run."""
    import asyncio
    from dataclasses import replace

    from podium.cli.headless import stop_on_signal
    from podium.client.options import run_options
    from podium.serve.mcp import nesting
    from podium.serve.mcp.server import on_stdio, serving

    options = run_options(
        {
            "model": model,
            "reasoning": reasoning,
            "mode": mode,
            "yes": yes,
            "worktree": worktree,
            "scope": scope,
            "max_calls": max_calls,
            "max_tokens": max_tokens,
            "max_cost": max_cost,
            "max_seconds": max_seconds,
            "max_turns": max_turns,
        }
    )
    try:
        os.chdir(os.path.expanduser(workspace))
    except OSError as error:
        raise UsageError(f"Cannot open --workspace {workspace}: {error.strerror}. Name a folder.") from error
    os.environ.update(nesting.environment(Path.cwd()))
    if bootstrap.has_terminal():
        note("Waiting for an MCP client on stdin. Give this command to one as a server; Ctrl+C stops it.")
    stopped = stop_on_signal()
    async with (
        bootstrap.session() as session,
        serving(session, replace(options, detached=detach, patient=detach)) as server,
    ):
        talking = asyncio.create_task(on_stdio(server))
        await asyncio.wait([talking, stopped], return_when=asyncio.FIRST_COMPLETED)
    if not talking.done():
        # The SDK reads stdin in a thread, which nothing but the client can wake.
        os._exit(0)
    # A client that vanishes in mid-reply breaks the pipe, which is only another way to leave.
    if (fault := talking.exception()) and not (isinstance(fault, ExceptionGroup) and fault.subgroup(OSError)):
        raise fault

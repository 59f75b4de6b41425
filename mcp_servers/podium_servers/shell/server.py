"""The `shell` server."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from mcp.server.mcpserver import Context, MCPServer

from podium_servers.config import MAX_SECONDS, ServerConfig
from podium_servers.errors import Refused
from podium_servers.result import Result
from podium_servers.shell import sandbox
from podium_servers.shell.jobs import Jobs
from podium_servers.shell.layout import Permit
from podium_servers.shell.process import Command, Outcome
from podium_servers.toolkit import for_program, meta, meta_list, new_server, tool

# Linux takes no single argument over 128 KiB.
MAX_COMMAND_BYTES = 128_000
_PROGRESS_SECONDS = 0.25
_REMEMBERED = 64
_calls: dict[str, Command] = {}


async def killed_output(call: str) -> str | None:
    """What the call with this `podium/call` id printed, once all its processes are dead. None if unknown.

    For a call that the client gave up on: if the cancellation has not arrived yet, this kills it.
    """
    if (command := _calls.get(call)) is None:
        return None
    command.stop()
    try:
        return (await asyncio.wait_for(asyncio.wrap_future(command.outcome), 30)).output
    except TimeoutError:
        return None


def _remember(call: str, command: Command) -> None:
    # Finished calls are kept too: one may end just as its client cancels it.
    for old in [key for key, known in _calls.items() if known.outcome.done()][:-_REMEMBERED]:
        del _calls[old]
    _calls[call] = command


def _check(command: str) -> None:
    if not command.strip():
        raise Refused("`command` is empty.")
    if "\0" in command or command.encode(errors="replace").decode() != command:
        raise Refused("`command` holds NUL or invalid Unicode.")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise Refused(f"`command` is over {MAX_COMMAND_BYTES:,} bytes. Write it to a file and run that.")


def _permit(ctx: Context, config: ServerConfig, access: Sequence[str]) -> Permit:
    """Access comes from the gate. The argument only asks for it."""
    if meta(ctx, "podium/access") is None and sandbox.confines(config):
        for kind in set(access) - ({"network"} if sandbox.has_network(config) else set()):
            raise Refused(f"Nobody here can grant {kind} access. The server's own options set its sandbox.")
    return Permit(
        meta_list(ctx, "podium/closed"),
        meta_list(ctx, "podium/read-only"),
        meta_list(ctx, "podium/access"),
        frozen=meta(ctx, "podium/frozen") is True,
    )


async def _follow(ctx: Context, command: Command, seconds: float = math.inf) -> AsyncIterator[None]:
    """Report the output as progress until the command ends, or for `seconds`. Yields after each look."""
    ended, deadline, shown = asyncio.wrap_future(command.outcome), time.monotonic() + seconds, ""
    for count in itertools.count(1):
        if ended.done() or (left := deadline - time.monotonic()) <= 0:
            return
        yield
        await asyncio.wait([ended], timeout=min(_PROGRESS_SECONDS, left))
        if not ended.done() and command.latest != shown:
            shown = command.latest
            await ctx.report_progress(count, message=shown)


def _result(outcome: Outcome, seconds: float, cap: float, news: Sequence[str]) -> Result:
    notes = [*outcome.notes, *news]
    if outcome.timed_out and seconds < cap:
        notes.append(f"[If it needs longer, give a `timeout` of up to {cap:g}, or use background: true.]")
    elif outcome.timed_out:
        notes.append(f"[{cap:g} s is the most that is allowed. The user can raise [shell] max_timeout.]")
    if not (outcome.failure or notes):
        return Result(outcome.output, outcome.stdout, outcome.cut)
    text = "\n".join(filter(None, (outcome.failure, outcome.output.rstrip(), *notes)))
    return Result(text, outcome.stdout, outcome.cut, failed=bool(outcome.failure))


def build(config: ServerConfig) -> MCPServer:
    server, cap = new_server("shell"), config.shell_cap or MAX_SECONDS

    def run_of(ctx: Context) -> str:
        return str(meta(ctx, "podium/run") or "")

    about = (
        "Run a bash command in the workspace. No stdin. timeout is in seconds. background returns a job id "
        "at once, for servers. access asks the user for more than the sandbox gives."
    )

    @tool(server, "run", about, read_only=False, open_world=True)
    async def run(
        ctx: Context,
        command: str,
        timeout: float = 0,
        background: bool = False,
        access: tuple[Literal["git", "network", "host"], ...] = (),
    ) -> Result:
        _check(command)
        permit, jobs = await asyncio.to_thread(_permit, ctx, config, access), Jobs(config, run_of(ctx))
        preamble = str(meta(ctx, "podium/preamble") or "")
        if background:
            limit = min(timeout, cap) if timeout > 0 else config.shell_cap
            name = meta(ctx, "podium/job")
            job = await asyncio.to_thread(
                jobs.start, command, limit, permit, str(name) if name else None, preamble
            )
            ends = f" It is killed after {limit:g} s." if limit else ""
            return Result(f"Started job {job.id}.{ends}", job.id)
        seconds = min(timeout if timeout > 0 else config.shell_timeout, cap)
        whole, stdin = for_program(ctx), str(meta(ctx, "podium/stdin") or "")
        running = Command(
            config,
            command,
            seconds,
            whole=whole,
            permit=permit,
            run=run_of(ctx),
            stdin=stdin,
            preamble=preamble,
        )
        if isinstance(call := meta(ctx, "podium/call"), str):
            _remember(call, running)
        try:
            async for _ in _follow(ctx, running):
                pass
        finally:
            running.stop()
        return _result(running.outcome.result(), seconds, cap, await asyncio.to_thread(jobs.news))

    about = "A job's state and new output. Waits up to `wait` seconds for it to end, or to print `until`."

    @tool(server, "output", about, read_only=True)
    async def output(ctx: Context, job: str, wait: float = 0, until: str = "") -> Result:
        found = await asyncio.to_thread(Jobs(config, run_of(ctx)).find, job)
        if found.command:
            seconds = wait if wait > 0 else config.shell_timeout if until else 0
            async for _ in _follow(ctx, found.command, min(seconds, cap)):
                printed = await asyncio.to_thread(found.has_printed, until) if until else False
                if printed:
                    break
            if found.command.outcome.done():
                await asyncio.wrap_future(found.ended)
        text, failed = await asyncio.to_thread(found.report)
        return Result(text, failed=failed)

    @tool(server, "stop", "End a job.", read_only=False)
    async def stop(ctx: Context, job: str) -> str:
        found = await asyncio.to_thread(Jobs(config, run_of(ctx)).find, job)
        found.stop("Stopped on request.")
        await asyncio.wrap_future(found.ended)
        return (await asyncio.to_thread(found.report))[0]

    return server

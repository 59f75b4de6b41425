"""The `shell` server."""

import asyncio

from mcp.server.mcpserver import Context, MCPServer

from podium_servers.config import ServerConfig
from podium_servers.errors import Refused
from podium_servers.result import Result
from podium_servers.shell.process import Command
from podium_servers.shell.sandbox import PathRules
from podium_servers.toolkit import for_program, meta, meta_list, new_server, tool

# Linux takes no single argument over 128 KiB.
MAX_COMMAND_BYTES = 128_000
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


def build(config: ServerConfig) -> MCPServer:
    server = new_server("shell")
    about = (
        "Run a bash command in the workspace. No stdin; background jobs end with it. timeout is in seconds."
    )

    @tool(server, "run", about, read_only=False, open_world=True)
    async def run(ctx: Context, command: str, timeout: float = 0) -> Result:
        if not command.strip():
            raise Refused("`command` is empty.")
        if "\0" in command or command.encode(errors="replace").decode() != command:
            raise Refused("`command` holds NUL or invalid Unicode.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise Refused(f"`command` is over {MAX_COMMAND_BYTES:,} bytes. Write it to a file and run that.")
        seconds = min(timeout, config.shell_timeout) if timeout > 0 else config.shell_timeout
        rules = PathRules(meta_list(ctx, "podium/closed"), meta_list(ctx, "podium/read-only"))
        running = Command(config, command, seconds, whole=for_program(ctx), rules=rules)
        if isinstance(call := meta(ctx, "podium/call"), str):
            _remember(call, running)
        try:
            outcome = await asyncio.wrap_future(running.outcome)
        finally:
            running.stop()
        text = f"{outcome.failure}\n{outcome.output}".rstrip() if outcome.failure else outcome.output
        return Result(text, outcome.stdout, outcome.cut, failed=bool(outcome.failure))

    return server

"""The `files` server."""

import asyncio
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from pydantic import StrictBool

from podium_servers.config import ServerConfig
from podium_servers.errors import Forbidden
from podium_servers.files import changes, finding, reading, search
from podium_servers.files.confine import Bounds, Located, locate
from podium_servers.result import Result
from podium_servers.toolkit import meta, meta_list, new_server, tool

MIN_ROOM = 2_000


def room(ctx: Context) -> int | None:
    """How many characters fit in one result for a model. None if the caller did not say that it is one."""
    given = meta(ctx, "podium/room")
    return max(given, MIN_ROOM) if isinstance(given, int) else None


def build(config: ServerConfig) -> MCPServer:
    server = new_server("files")

    def target(ctx: Context, path: str, *, write: bool = False) -> Located:
        located = locate(config, path, write=write)
        if located.secret and meta(ctx, "podium/secrets") is not True:
            raise Forbidden(f"{path} holds secrets. It stays closed unless a permission rule names it.")
        return located

    def change(ctx: Context, name: str, **arguments: Any) -> Result:
        base = meta(ctx, "podium/base")
        located = target(ctx, arguments["path"], write=True)
        return changes.apply(Bounds(config), located, name, arguments, None if base is None else str(base))

    about = "Read a text file, image, PDF, Word, Excel or notebook. offset and limit count lines."

    @tool(server, "read", about, read_only=True)
    async def read(ctx: Context, path: str, offset: int = 1, limit: int = 2000, column: int = 1) -> Result:
        return await asyncio.to_thread(
            lambda: reading.read(Bounds(config), target(ctx, path), offset, limit, column, room(ctx))
        )

    @tool(server, "write", "Create a file, or replace all of its content.", read_only=False)
    async def write(ctx: Context, path: str, content: str) -> Result:
        return await asyncio.to_thread(change, ctx, "write", path=path, content=content)

    @tool(server, "edit", "Replace the exact text old (no line numbers) with new.", read_only=False)
    async def edit(ctx: Context, path: str, old: str, new: str, replace_all: StrictBool = False) -> Result:
        return await asyncio.to_thread(
            change, ctx, "edit", path=path, old=old, new=new, replace_all=replace_all
        )

    @tool(server, "list", "List a folder. With glob (*.py), find files at any depth.", read_only=True)
    async def listing(ctx: Context, path: str = ".", glob: str = "") -> Result:
        return await asyncio.to_thread(lambda: finding.listing(Bounds(config), target(ctx, path), glob))

    about = "Find lines in files that match a regular expression. context adds lines around each."

    @tool(server, "search", about, read_only=True)
    async def find(ctx: Context, pattern: str, path: str = ".", glob: str = "", context: int = 0) -> Result:
        closed = meta_list(ctx, "podium/closed")
        return await asyncio.to_thread(
            lambda: search.search(
                Bounds(config), target(ctx, path), pattern, glob, context, closed, room(ctx)
            )
        )

    return server

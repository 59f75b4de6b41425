"""The `files` server."""

import asyncio
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from pydantic import StrictBool

from podium_servers.config import ServerConfig
from podium_servers.errors import Forbidden
from podium_servers.files import browse, changes
from podium_servers.files.confine import Bounds, Located, locate
from podium_servers.result import Result
from podium_servers.toolkit import meta, meta_list, new_server, tool


def build(config: ServerConfig) -> MCPServer:
    server = new_server("files")

    def target(ctx: Context, path: str, *, write: bool = False) -> Located:
        located = locate(config, path, write=write)
        if located.secret and meta(ctx, "podium/secrets") is not True:
            raise Forbidden(f"{path} holds secrets. It stays closed unless a permission rule names it.")
        return located

    def change(ctx: Context, name: str, **arguments: Any) -> str:
        base = meta(ctx, "podium/base")
        located = target(ctx, arguments["path"], write=True)
        return changes.apply(located, name, arguments, None if base is None else str(base))

    @tool(server, "read", "Read a text file. offset and limit count lines.", read_only=True)
    async def read(ctx: Context, path: str, offset: int = 1, limit: int = 2000) -> Result:
        return await asyncio.to_thread(lambda: browse.read(target(ctx, path), offset, limit))

    @tool(server, "write", "Create a file, or replace all of its content.", read_only=False)
    async def write(ctx: Context, path: str, content: str) -> str:
        return await asyncio.to_thread(change, ctx, "write", path=path, content=content)

    @tool(server, "edit", "Replace the exact text old with new in a file.", read_only=False)
    async def edit(ctx: Context, path: str, old: str, new: str, replace_all: StrictBool = False) -> str:
        return await asyncio.to_thread(
            change, ctx, "edit", path=path, old=old, new=new, replace_all=replace_all
        )

    @tool(server, "list", "List a folder. With glob (*.py), find files at any depth.", read_only=True)
    async def listing(ctx: Context, path: str = ".", glob: str = "") -> Result:
        return await asyncio.to_thread(lambda: browse.listing(Bounds(config), target(ctx, path), glob))

    @tool(server, "search", "Find lines in files that match a regular expression.", read_only=True)
    async def search(ctx: Context, pattern: str, path: str = ".", glob: str = "") -> Result:
        closed = meta_list(ctx, "podium/closed")
        return await asyncio.to_thread(
            lambda: browse.search(Bounds(config), target(ctx, path), pattern, glob, closed)
        )

    return server

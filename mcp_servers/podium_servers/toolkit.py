"""The little that all four servers need from the MCP SDK."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from podium_servers.errors import Refused

Handler = Callable[..., Awaitable[str]]


def new_server(name: str) -> MCPServer:
    return MCPServer(name, log_level=None, subscriptions=False)


def tool(
    server: MCPServer, name: str, description: str, *, read_only: bool, open_world: bool = False
) -> Callable[[Handler], Handler]:
    """Registers a handler that returns text. A refusal becomes an error result with just its message."""

    def register(handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def call(**arguments: Any) -> CallToolResult:
            try:
                text, failed = await handler(**arguments), False
            except Refused as refusal:
                text, failed = str(refusal), True
            # File names can hold lone surrogates, which JSON on the wire cannot.
            text = text.encode(errors="replace").decode()
            return CallToolResult(content=[TextContent(type="text", text=text)], is_error=failed)

        hints = ToolAnnotations(read_only_hint=read_only, open_world_hint=open_world)
        server.add_tool(call, name, description=description, annotations=hints, structured_output=False)
        return handler

    return register


def meta(context: Context, key: str) -> object:
    entries: dict[str, object] = dict(context.request_context.meta or {})
    return entries.get(key)

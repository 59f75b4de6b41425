"""The MCP SDK helpers that the four servers share."""

import base64
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, ImageContent, TextContent, ToolAnnotations

from podium_servers.errors import Refused
from podium_servers.result import Result

Handler = Callable[..., Awaitable[str | Result]]


def new_server(name: str) -> MCPServer:
    return MCPServer(name, log_level=None, subscriptions=False)


def tool(
    server: MCPServer, name: str, description: str, *, read_only: bool, open_world: bool = False
) -> Callable[[Handler], Handler]:
    """Registers a handler that returns text. A refusal becomes an error result with just its message.

    A result that was cut has the note as `podium/cut` in its `_meta`. If the request's `_meta` has
    `podium/whole`, the result's has `podium/output`, the data without notes.
    """

    def register(handler: Handler) -> Handler:
        @functools.wraps(handler)
        async def call(**arguments: Any) -> CallToolResult:
            try:
                answer = await handler(**arguments)
            except Refused as refusal:
                answer = Result(str(refusal), failed=True)
            result = Result(answer) if isinstance(answer, str) else answer
            facts = {"podium/cut": _valid(result.cut)} if result.cut else {}
            if result.output not in (None, result.text) and for_program(arguments["ctx"]):
                facts["podium/output"] = _valid(result.output or "")
            content = TextContent(type="text", text=_valid(result.text))
            images = (
                ImageContent(
                    type="image", data=base64.b64encode(each.data).decode(), mime_type=each.media_type
                )
                for each in result.pictures
            )
            return CallToolResult(content=[content, *images], is_error=result.failed, _meta=facts or None)

        hints = ToolAnnotations(read_only_hint=read_only, open_world_hint=open_world)
        server.add_tool(call, name, description=description, annotations=hints, structured_output=False)
        return handler

    return register


def _valid(text: str) -> str:
    """Replace lone surrogates, which file names can hold and JSON cannot."""
    return text.encode(errors="replace").decode()


def for_program(context: Context) -> bool:
    """Whether the result is for a program rather than a model."""
    return meta(context, "podium/whole") is True


def meta_list(context: Context, key: str) -> list[str]:
    return [str(each) for each in given] if isinstance(given := meta(context, key), list) else []


def meta(context: Context, key: str) -> object:
    entries: dict[str, object] = dict(context.request_context.meta or {})
    return entries.get(key)

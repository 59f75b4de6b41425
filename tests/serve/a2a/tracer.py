"""An MCP server whose one tool returns the trace context that it was called with."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tracer", log_level=None)


@server.tool()
def trace(ctx: Context) -> str:
    return ctx.request_context.meta["traceparent"]


server.run()

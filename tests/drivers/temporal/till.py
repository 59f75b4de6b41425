"""An MCP server whose effects are counted in a file outside every workspace."""

import asyncio
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("till", log_level=None)


@server.tool()
async def charge(what: str) -> str:
    """Has its effect at once, and answers when no file holds it up."""
    folder = Path(sys.argv[1])
    with (folder / "effects").open("a") as effects:
        print(what, file=effects)
    while (folder / f"hold-{what}").exists():
        await asyncio.sleep(0.05)
    return f"charged {what}"


if __name__ == "__main__":
    server.run()

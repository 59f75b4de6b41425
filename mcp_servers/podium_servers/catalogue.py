"""The bundled servers and their tools, known without importing the MCP SDK.

After changing a tool, run `python -m podium_servers.catalogue` to write catalogue.json again.
"""

import importlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

NAMES = ("files", "shell", "database", "web")
_MODULES = {
    "files": "files.server",
    "shell": "shell.server",
    "database": "database.server",
    "web": "web.server",
}
_FILE = Path(__file__).with_name("catalogue.json")


def tools(name: str) -> list[dict[str, Any]]:
    """Each tool's `name`, `description` and `input_schema`."""
    listed: list[dict[str, Any]] = json.loads(_FILE.read_bytes())[name]
    return listed


def build(name: str, config: ServerConfig) -> "MCPServer":
    server: MCPServer = importlib.import_module(f"podium_servers.{_MODULES[name]}").build(config)
    return server


async def live_tools(name: str) -> list[dict[str, Any]]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in await build(name, ServerConfig(Path.cwd())).list_tools()
    ]


if __name__ == "__main__":
    import asyncio

    _FILE.write_text(json.dumps({name: asyncio.run(live_tools(name)) for name in NAMES}, indent=2) + "\n")

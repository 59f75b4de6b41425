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
_POSTGRES = "database on Postgres"
_FILE = Path(__file__).with_name("catalogue.json")


def tools(name: str, config: ServerConfig | None = None) -> list[dict[str, Any]]:
    """Each tool's `name`, `description` and `input_schema`."""
    if name == "database" and config and config.database_url is not None:
        name = _POSTGRES
    listed: list[dict[str, Any]] = json.loads(_FILE.read_bytes())[name]
    return listed


def build(name: str, config: ServerConfig) -> "MCPServer":
    server: MCPServer = importlib.import_module(f"podium_servers.{_MODULES[name]}").build(config)
    return server


async def live_tools(name: str, database_url: str | None = None) -> list[dict[str, Any]]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in await build(name, ServerConfig(Path.cwd(), database_url=database_url)).list_tools()
    ]


if __name__ == "__main__":
    import asyncio

    found = {name: asyncio.run(live_tools(name)) for name in NAMES}
    found[_POSTGRES] = asyncio.run(live_tools("database", ""))
    _FILE.write_text(json.dumps(found, indent=2) + "\n")

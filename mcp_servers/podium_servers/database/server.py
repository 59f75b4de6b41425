"""The `database` server."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError
from pydantic import WithJsonSchema

from podium_servers.config import ServerConfig
from podium_servers.database.sqlite import Database
from podium_servers.errors import Forbidden, Refused
from podium_servers.files.confine import Bounds
from podium_servers.result import Result
from podium_servers.toolkit import new_server, tool

T = TypeVar("T")
Parameters = Annotated[
    Sequence[Any],
    WithJsonSchema({"type": "array", "items": {"type": ["string", "number", "boolean", "null"]}}),
]


def build(config: ServerConfig) -> MCPServer:
    server = new_server("database")

    def find() -> Database:
        if config.database is None:
            raise Refused("No database is configured. Set `path` under [database] in podium.toml.")
        path = (config.root / config.database).resolve()
        if Bounds(config).hides(path):
            raise Forbidden(f"{config.database} is in Podium's own data, which agents cannot use.")
        return Database(path)

    async def use(work: Callable[[Database], T]) -> T:
        database = await asyncio.to_thread(find)
        try:
            return await asyncio.to_thread(work, database)
        finally:
            database.stop.set()

    about = "Run one read-only SQLite query; returns JSON rows. Tables: SELECT sql FROM sqlite_master."

    @tool(server, "query", about, read_only=True)
    async def query(sql: str, parameters: Parameters = ()) -> Result:
        return await use(lambda database: database.query(sql, parameters))

    about = "Change the SQLite database, in one transaction. parameters fill each ? in sql."

    @tool(server, "execute", about, read_only=False)
    async def execute(sql: str, parameters: Parameters = ()) -> Result:
        return await use(lambda database: database.execute(sql, parameters))

    @server.resource(
        "database://schema", description="The database's tables, as SQL.", mime_type="text/plain"
    )
    async def schema() -> str:
        try:
            return await use(Database.schema)
        except Refused as refusal:
            raise ResourceError(str(refusal)) from refusal

    return server

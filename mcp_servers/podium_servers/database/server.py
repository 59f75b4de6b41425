"""The `database` server."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError
from pydantic import WithJsonSchema

from podium_servers.config import ServerConfig
from podium_servers.database.sqlite import Database
from podium_servers.errors import Forbidden, Refused
from podium_servers.files.confine import Bounds
from podium_servers.result import Result
from podium_servers.toolkit import new_server, tool

Parameters = Annotated[
    Sequence[Any],
    WithJsonSchema({"type": "array", "items": {"type": ["string", "number", "boolean", "null"]}}),
]


def _postgres(url: str) -> object:
    if not url:
        raise Refused("The variable that [database] url_env names is not set. Put the database's URL in it.")
    try:
        from podium_servers.database import postgres
    except ModuleNotFoundError as error:
        raise Refused("Postgres needs a driver. Install it with: pip install 'podium[postgres]'") from error
    return postgres.Database(url)


def build(config: ServerConfig) -> MCPServer:
    server = new_server("database")

    def find() -> Database:
        if config.database is None:
            raise Refused("No database is configured. Set `path` or `url` under [database] in podium.toml.")
        path = (config.root / config.database).resolve()
        if Bounds(config).hides(path):
            raise Forbidden(f"{config.database} is in Podium's own data, which agents cannot use.")
        return Database(path)

    async def use(method: Literal["query", "execute", "schema"], *arguments: Any) -> Any:
        if config.database_url is not None:
            postgres = await asyncio.to_thread(_postgres, config.database_url)
            return await getattr(postgres, method)(*arguments)
        database = await asyncio.to_thread(find)
        try:
            return await asyncio.to_thread(getattr(database, method), *arguments)
        finally:
            database.stop.set()

    name, tables = ("SQLite", "SELECT sql FROM sqlite_master")
    if config.database_url is not None:
        name, tables = "Postgres", "see information_schema.columns"
    about = f"Run one read-only {name} query; returns JSON rows. Tables: {tables}."

    @tool(server, "query", about, read_only=True)
    async def query(sql: str, parameters: Parameters = ()) -> Result:
        return cast(Result, await use("query", sql, parameters))

    about = f"Change the {name} database, in one transaction. parameters fill each ? in sql."

    @tool(server, "execute", about, read_only=False)
    async def execute(sql: str, parameters: Parameters = ()) -> Result:
        return cast(Result, await use("execute", sql, parameters))

    @server.resource(
        "database://schema", description="The database's tables, as SQL.", mime_type="text/plain"
    )
    async def schema() -> str:
        try:
            return cast(str, await use("schema"))
        except Refused as refusal:
            raise ResourceError(str(refusal)) from refusal

    return server

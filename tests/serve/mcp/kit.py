"""Another agent as the client of Podium's MCP server."""

from contextlib import asynccontextmanager

from mcp import Client

from podium.client.options import run_options
from podium.client.session import Session
from podium.serve.mcp.server import serving
from tests.support.endpoint import call

WRITE = call("files__write", path="a.txt", content="x")


def writes(seen):
    return f"Result: {seen.results[-1]}" if seen.results else WRITE


class Agent:
    """Another agent, which has Podium among its servers."""

    def __init__(self, client):
        self.client, self.progress = client, []

    async def result(self, tool, **arguments):
        async def heard(done, total, message):
            self.progress.append(message)

        return await self.client.call_tool(tool, arguments, progress_callback=heard)

    async def __call__(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refused(self, tool, **arguments):
        result = await self.result(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text


@asynccontextmanager
async def connected(place, **flags):
    async with (
        Session(place.root, env=place.env) as session,
        serving(session, run_options(flags)) as server,
        Client(server) as client,
    ):
        yield Agent(client)


async def from_terminal(place, run, command):
    async with Session(place.root, env=place.env) as session:
        await session.send(run, command)

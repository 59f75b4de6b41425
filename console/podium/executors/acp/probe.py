"""Tries an outside agent without giving it a task."""

import asyncio

from podium.core.text import one_line
from podium.executors.acp import launch
from podium.executors.acp.connection import START_SECONDS, Connection
from podium.tools.environment import ToolEnvironment
from podium.workspace.specs import AgentSpec


async def probe(environment: ToolEnvironment, agent: AgentSpec, seconds: float = START_SECONDS) -> str:
    """Start the agent as a task would, open a session, and stop it. Returns its name and version.

    Raises a `PodiumError` that names the cause and the fix.
    """
    connection = Connection(await asyncio.to_thread(launch.plan, environment, agent, (), frozen=True))
    try:
        await connection.open("probe", seconds=seconds)
    finally:
        await connection.close()
    about = connection.greeting.agent_info
    return one_line(f"{about.title or about.name} {about.version}") if about else agent.name

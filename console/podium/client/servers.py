"""A session's MCP servers: their state, what they offer, and signing in."""

from collections.abc import Callable, Mapping

from podium.client.session import Session
from podium.tools.mcp.types import ResourceInfo, ServerStatus, ToolInfo

__all__ = ["ServerStatus", "Servers", "ToolInfo"]


class Servers:
    def __init__(self, session: Session) -> None:
        self._runtime, self._manager = session.runtime, session.runtime.mcp

    @property
    def tools(self) -> Mapping[str, ToolInfo]:
        return self._manager.tools

    @property
    def resources(self) -> Mapping[str, ResourceInfo]:
        return self._manager.resources

    def statuses(self) -> list[ServerStatus]:
        return self._manager.statuses()

    async def discover(self, seconds: float) -> None:
        """Start the servers whose tools are not known yet, and wait up to `seconds` for their lists."""
        self._manager.start()
        await self._manager.discover(seconds)

    async def best_tools(self, text: str, count: int) -> dict[str, str]:
        """The tools that best fit `text`, each with the reason."""
        runtime = self._runtime
        found = await runtime.search.search(runtime.inventory.entries, text, {"tool": count}, rank=True)
        return {hit.entry.name: hit.why for hit in found["tool"]}

    async def restart(self, name: str) -> None:
        await self._manager.restart(name)

    async def sign_in(self, name: str, show_url: Callable[[str], None]) -> ServerStatus:
        return await self._manager.sign_in(name, show_url)

    async def sign_out(self, name: str) -> None:
        await self._manager.sign_out(name)

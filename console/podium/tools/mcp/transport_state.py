"""What a transport and the session on top of it share."""

import asyncio
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from podium.storage.paths import Paths
from podium.tools.mcp.log import ServerLog
from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

MAX_MESSAGE = 64 * 1024 * 1024


@dataclass(frozen=True)
class ServerContext:
    """What is needed to start any server. `bundled.root` is the working folder."""

    paths: Paths
    bundled: ServerConfig
    child_env: Mapping[str, str] = field(repr=False)
    secrets: Collection[str] = field(repr=False)
    in_process: Mapping[str, "MCPServer"] = field(default_factory=dict)
    """Servers that the host program supplied, by name."""


@dataclass
class TransportState:
    """The state of one connection attempt."""

    log: ServerLog
    lost: str | None = None
    """Why it can no longer carry a request."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    stale: asyncio.Event = field(default_factory=asyncio.Event)
    """The server said that a list changed."""
    status: int | None = None
    """The HTTP status that the latest POST got."""

    def lose(self, reason: str) -> None:
        self.lost = self.lost or reason
        self.ended.set()


@dataclass
class Exchange:
    """One request's HTTP status and raw result, both of which the SDK may hide."""

    meta: Mapping[str, Any] = field(default_factory=dict)
    status: int | None = None
    result: dict[str, Any] | None = None


current_exchange: ContextVar[Exchange | None] = ContextVar("current_exchange", default=None)

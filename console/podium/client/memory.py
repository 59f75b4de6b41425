"""Long-term memory, for the front ends that list, search and edit it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from podium.core.memory_scope import SHARED
from podium.memory.items import Item, Progress
from podium.memory.postgres import open_memory
from podium.memory.service import Memory
from podium.workspace.workspace import Workspace

if TYPE_CHECKING:
    from podium.client.session import Session
    from podium.journal.base import Journal

__all__ = ["Item", "Memory", "Progress", "forget", "memory_of", "standalone"]


def memory_of(session: "Session") -> Memory:
    """The memory that the session's runs use. Erase from it with `forget`."""
    return session.runtime.memory


@asynccontextmanager
async def standalone(workspace: Workspace, report: Callable[[str], None]) -> AsyncIterator[Memory]:
    """Open a workspace's memory without a session. `report` gets notices for the user."""
    memory = open_memory(workspace, report, workspace.secrets)
    try:
        yield memory
    finally:
        await memory.close()


async def forget(memory: Memory, journal: "Journal", id: str, scope: str | None = None) -> Item:
    """Erase a memory, and its text from the runs that recalled it."""
    # The journal goes first, so that after a crash in between the memory can be forgotten again.
    item = await memory.get(id, scope=scope)
    if not (scope and item.scope in SHARED):
        await journal.erase_blobs(item.hashes)
    item = await memory.forget(id, scope=scope)
    await journal.erase_blobs(item.hashes)
    return item

"""What front ends need of runs that work on a branch."""

import asyncio

from podium.client.session import Session
from podium.worktrees.repository import branch_point


async def preflight(session: Session) -> list[str]:
    """What to tell the user about a run on a branch here. Raises `UsageError` if there can be none."""
    _, notes = await asyncio.to_thread(branch_point, session.workspace)
    return notes

"""Erases a scope of memory, for someone who asks to be forgotten."""

from podium.client.delete import delete
from podium.client.session import Session
from podium.core import codec
from podium.core import events as ev
from podium.core.memory_scope import scope_named, scope_of


async def erase_scope(session: Session, scope: str, *, runs: bool) -> tuple[int, list[str]]:
    """Erase the scope's memories, and with `runs` its runs. Returns how many memories, and the runs' ids."""
    scope, memory, journal = scope_named(scope), session.runtime.memory, session.journal
    # The journal goes first, so that after a crash in between the scope can be erased again.
    await journal.erase_blobs([key for item in await memory.own(scope) for key in item.hashes])
    erased = await memory.erase(scope)
    found = []
    for info in await journal.runs(session.driver.scope):
        for _, line in await journal.read(info.id, 0, 1):
            if isinstance(began := codec.decode(line), ev.RunStarted) and scope_of(began) == scope:
                found.append(info.id)
    for run in found if runs else ():
        await delete(session, run)
    return len(erased), found

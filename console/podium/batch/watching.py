"""Reads a batch that another process may be working on."""

import asyncio
from contextlib import closing

from podium.batch import row_state
from podium.batch.job import stored_state
from podium.client.session import Session
from podium.journal.batch_ledger import About, Ledger, Row


async def current_rows(session: Session, about: About) -> list[Row]:
    """The rows as they stand, including those that a person has moved on since the ledger was written."""

    def read() -> list[Row]:
        with closing(Ledger.of(session.workspace.paths, about.id)) as ledger:
            return list(ledger.rows())

    rows = await asyncio.to_thread(read)
    unsettled = [row for row in rows if row.run and row.status != "completed"]
    runs = {info.id: info for info in await session.journal.runs(about.workspace)} if unsettled else {}
    for row in unsettled:
        moved = row.run in runs and runs[row.run].status != row.status
        if moved and (state := await stored_state(session.journal, row.run)):
            row_state.observe(row, state)
    return rows

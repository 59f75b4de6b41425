"""Choosing the journal."""

from collections.abc import Mapping

from podium.journal.port import Journal
from podium.journal.sqlite import SqliteJournal
from podium.workspace.paths import Paths


async def open_journal(paths: Paths, env: Mapping[str, str]) -> Journal:
    return await SqliteJournal.open(paths)

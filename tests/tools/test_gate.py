"""The gate's record of a call."""

import sqlite3
from contextlib import closing

import aiosqlite
import pytest

from podium.tools.mcp.manager import McpManager

FULL = 2
"""The value of SQLite's `synchronous` at which a commit waits for the disk."""


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("files__write", {"path": "a", "content": "A"}), ("shell__run", {"command": "touch a"})],
)
async def test_a_start_is_synced_to_disk_before_the_effect(place, open_team, monkeypatch, tool, arguments):
    commit, send = aiosqlite.Connection.commit, McpManager.call
    order = []

    def starts_on_disk():
        with closing(sqlite3.connect(place.home / "journal.db")) as other:
            return sum('"call.started"' in str(row) for row in other.execute("SELECT * FROM events"))

    async def watched_commit(connection):
        [(level,)] = await connection.execute_fetchall("PRAGMA synchronous")
        before = starts_on_disk()
        await commit(connection)
        if starts_on_disk() > before:
            order.append("start synced" if level >= FULL else "start not synced")

    async def watched_send(*given, **options):
        order.append("effect")
        return await send(*given, **options)

    team = await open_team()
    monkeypatch.setattr(aiosqlite.Connection, "commit", watched_commit)
    monkeypatch.setattr(McpManager, "call", watched_send)
    await team.flow({"step": "s", "tool": tool, "arguments": arguments}, yes=True)
    assert order == ["start synced", "effect"] and (place.root / "a").exists()

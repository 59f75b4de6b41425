"""The SQLite journal's format, and its upgrades.

The table `waypoints` holds state snapshots, and `landmarks` holds the seek index's markers.
"""

APPLICATION_ID = 0x506F6469

MIGRATIONS: list[list[str]] = [
    [
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY, workspace TEXT NOT NULL, title TEXT NOT NULL, status TEXT NOT NULL,
            model TEXT, started REAL NOT NULL, updated REAL NOT NULL, events INTEGER NOT NULL,
            model_calls INTEGER NOT NULL,
            tokens INTEGER NOT NULL, cost REAL, caller TEXT, imported INTEGER NOT NULL,
            epoch INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX runs_by_workspace ON runs (workspace, started)",
        """CREATE TABLE events (
            run TEXT NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, crc INTEGER NOT NULL,
            UNIQUE (run, seq))""",
        "CREATE TABLE blobs (run TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (run, key))",
        "CREATE INDEX blobs_by_key ON blobs (key)",
        "CREATE TABLE commands (id TEXT PRIMARY KEY, run TEXT NOT NULL, body TEXT NOT NULL, outcome TEXT)",
        """CREATE TABLE waypoints (
            run TEXT NOT NULL, seq INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (run, seq))""",
        """CREATE TABLE landmarks (
            run TEXT NOT NULL, kind TEXT NOT NULL, seq INTEGER NOT NULL,
            PRIMARY KEY (run, kind, seq)) WITHOUT ROWID""",
    ],
    [
        """CREATE TABLE outbox (
            run TEXT NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, due REAL NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0, sent TEXT NOT NULL DEFAULT '', PRIMARY KEY (run, seq))""",
        "ALTER TABLE runs ADD COLUMN tally TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX runs_by_status ON runs (status, workspace, started)",
    ],
]
"""The statements that take a journal from each version to the next. Released entries never change."""

VERSION = len(MIGRATIONS)

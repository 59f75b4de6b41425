"""A local copy of a cluster's memory: an ordinary store that also records which rows have changed."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from podium.memory.schema import SCHEMA, UPGRADES, VERSION
from podium.memory.store import Store, index_words
from podium.storage.sqlite import Database

Change = tuple[str, str, str | None]
"""A table, a row's key, and the row, or None if it is gone. Both are JSON."""

_TABLES = {
    "items": (
        ("id",),
        ("text", "space", "kind", "source", "run", "time", "file", "likeness", "hashes", "basis"),
    ),
    "origins": (("id", "run"), ("source",)),
    "keys": (("key",), ("id",)),
    "files": (("space", "path"), ("stamp",)),
}
"""What is shared: each table's key, and its other columns. Indexes and vectors are each copy's own."""

_OUTBOX = (
    "CREATE TABLE outbox (n INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, key TEXT NOT NULL)",
    "CREATE INDEX outbox_by_row ON outbox (kind, key)",
    "CREATE TABLE source (identity TEXT NOT NULL, version INTEGER NOT NULL)",
    "INSERT INTO source VALUES ('', 0)",
    *(
        f"CREATE TRIGGER {table}_{verb} AFTER {verb} ON {table} BEGIN "
        + "".join(
            f"INSERT INTO outbox (kind, key) VALUES ('{table}', "
            f"json_array({', '.join(f'{row}.{column}' for column in key)}));"
            for row in rows
        )
        + " END"
        for table, (key, _) in _TABLES.items()
        for verb, rows in (("INSERT", ["new"]), ("UPDATE", ["old", "new"]), ("DELETE", ["old"]))
    ),
)


class Replica(Store):
    def __init__(self, path: Path) -> None:
        self.db = Database(path, (*SCHEMA, *_OUTBOX), VERSION, upgrades=UPGRADES)
        self.space = self.shared = "project"

    def position(self, identity: str) -> int:
        """The last version that was read. The copy of a database that has been replaced is emptied."""
        with self.db.read() as db:
            known, version = db.execute("SELECT identity, version FROM source").fetchone()
        if known == identity:
            return int(version)
        with self.db.write() as db:
            if db.execute(
                "UPDATE source SET identity = ?1, version = 0 WHERE identity <> ?1", (identity,)
            ).rowcount:
                for table in (*_TABLES, "outbox"):
                    db.execute(f"DELETE FROM {table}")
        if known:
            self.scrub()
        return 0

    def pending(self, limit: int) -> tuple[int, list[Change]]:
        """Rows that were changed here, and the mark to give `sent` once Postgres has them."""
        with self.db.read() as db:
            noted = db.execute("SELECT n, kind, key FROM outbox ORDER BY n LIMIT ?", (limit,)).fetchall()
            rows = dict.fromkeys((table, key) for _, table, key in noted)
            return (noted[-1][0] if noted else 0), [
                (table, key, _read(db, table, key)) for table, key in rows
            ]

    def sent(self, mark: int) -> None:
        with self.db.write() as db:
            db.execute("DELETE FROM outbox WHERE n <= ?", (mark,))

    def apply(self, changes: Sequence[Change], version: int) -> None:
        erased = False
        with self.db.write() as db:
            # Another process in this home may have got further.
            if not db.execute("UPDATE source SET version = ?1 WHERE version < ?1", (version,)).rowcount:
                return
            (mark,) = db.execute("SELECT coalesce(max(n), 0) FROM outbox").fetchone()
            for table, key, body in (change for change in changes if change[0] in _TABLES):
                sql = "SELECT 1 FROM outbox WHERE kind = ? AND key = ? AND n <= ?"
                unsent = db.execute(sql, (table, key, mark)).fetchone()
                if not unsent or (table == "items" and body is None):
                    erased |= _write(db, table, key, body)
            db.execute("DELETE FROM outbox WHERE n > ?", (mark,))
        if erased:
            self.scrub()


def _where(table: str) -> str:
    return " AND ".join(f"{column} = ?" for column in _TABLES[table][0])


def _read(db: sqlite3.Connection, table: str, key: str) -> str | None:
    columns = _TABLES[table][1]
    row = db.execute(
        f"SELECT {', '.join(columns)} FROM {table} WHERE {_where(table)}", json.loads(key)
    ).fetchone()
    return json.dumps(dict(zip(columns, row, strict=True))) if row else None


def _write(db: sqlite3.Connection, table: str, key: str, body: str | None) -> bool:
    """Apply one change. Return True if it deleted an item's text."""
    old = _read(db, table, key)
    if old == body:
        return False
    names, columns = _TABLES[table]
    keys, row = json.loads(key), json.loads(body or "{}")
    values = [row.get(column) for column in columns]
    # An item keeps its number, and so its vector, for as long as it keeps its text.
    if old and body and json.loads(old).get("text") == row.get("text"):
        marks = ", ".join(f"{column} = ?" for column in columns)
        db.execute(f"UPDATE {table} SET {marks} WHERE {_where(table)}", (*values, *keys))
        return False
    db.execute(f"DELETE FROM {table} WHERE {_where(table)}", keys)
    if body:
        marks = ", ".join("?" * (len(names) + len(columns)))
        sql = f"INSERT INTO {table} ({', '.join((*names, *columns))}) VALUES ({marks})"
        seq = db.execute(sql, (*keys, *values)).lastrowid
        if table == "items":
            index_words(db, seq, row["text"], row["space"])
    return table == "items" and old is not None

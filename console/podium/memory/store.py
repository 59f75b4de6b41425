"""The text of every memory, in SQLite. Every index can be rebuilt from it."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import digest, one_line
from podium.memory.items import Item, Kind, Scope
from podium.memory.schema import MARK_TERMS, SCHEMA, USER, VERSION
from podium.search.tokenizer import TERMS_VERSION, terms
from podium.storage.sqlite import Database

_COLUMNS = "id, text, source, kind, space, run, time, hashes"
_VISIBLE = f"space IN (?, '{USER}')"


class Store:
    def __init__(self, path: Path, root: Path) -> None:
        self.db = Database(path, SCHEMA, VERSION)
        self.space = "w" + digest(str(root))[:20]

    def is_empty(self, but_run: str | None = None) -> bool:
        if not self.db.path.exists():
            return True
        with self.db.read() as db:
            sql = f"SELECT 1 FROM items WHERE {_VISIBLE} AND (run IS NULL OR run IS NOT ?) LIMIT 1"
            return not db.execute(sql, (self.space, but_run)).fetchone()

    def of_run(self, run: str | None, kind: Kind | None = None) -> frozenset[int]:
        """The `seq` of each item that this run was the last to add."""
        with self.db.read() as db:
            sql = "SELECT seq FROM origins CROSS JOIN items USING (id, run) WHERE origins.run = ?"
            rows = db.execute(f"{sql} AND kind = coalesce(?, kind)", (run, kind))
            return frozenset(seq for (seq,) in rows)

    def count(self) -> int:
        with self.db.read() as db:
            return int(
                db.execute(f"SELECT count(*) FROM items WHERE {_VISIBLE}", (self.space,)).fetchone()[0]
            )

    def add(self, item: Item, replaces: str | None = None, key: str | None = None) -> Item:
        key = key and digest(f"{self.space} {key}")
        with self.db.write() as db:
            if key and (known := db.execute("SELECT id FROM keys WHERE key = ?", (key,)).fetchone()):
                kept = _select(db, f"id = ? AND {_VISIBLE}", known[0], self.space)
                return kept[0] if kept else replace(item, id=known[0], hashes=(digest(item.text),))
            if replaces:
                old = self._find(db, replaces)
                if old.scope == "user" and item.scope != "user":
                    raise UsageError(
                        f"Every workspace sees {old.id}, so a fact for this one alone cannot replace it. "
                        "Add the fact beside it, or use `podium memory edit`."
                    )
                db.execute("DELETE FROM items WHERE id = ?", (old.id,))
                item = replace(item, hashes=old.hashes)
            item = self._merge(db, item)
            db.execute(
                "INSERT OR REPLACE INTO origins VALUES (?, ?, ?)", (item.id, item.run or "", item.source)
            )
            if key:
                db.execute("INSERT INTO keys VALUES (?, ?)", (key, item.id))
            return item

    def get(self, prefix: str) -> Item:
        with self.db.read() as db:
            return self._find(db, prefix)

    def newest(self, kind: Kind | None, limit: int | None) -> list[Item]:
        with self.db.read() as db:
            where = f"{_VISIBLE} AND kind = coalesce(?, kind) ORDER BY time DESC, seq DESC LIMIT ?"
            return _select(db, where, self.space, kind, -1 if limit is None else max(limit, 0))

    def numbered(self, seqs: Iterable[int]) -> dict[int, Item]:
        with self.db.read() as db:
            rows = db.execute(
                f"SELECT seq, {_COLUMNS} FROM items WHERE seq IN (SELECT value FROM json_each(?)) "
                f"AND +{_VISIBLE}",
                (json.dumps(list(seqs)), self.space),
            )
            return {row[0]: _item(row[1:]) for row in rows}

    def edit(self, prefix: str, text: str) -> Item:
        with self.db.write() as db:
            old = self._find(db, prefix)
            (file,) = db.execute("SELECT file FROM items WHERE id = ?", (old.id,)).fetchone()
            db.execute("DELETE FROM items WHERE id = ?", (old.id,))
            item = replace(old, text=text, time=time.time())
            item = self._insert(db, item, file) if file else self._merge(db, item)
        self.scrub()
        return item

    def forget(self, prefix: str) -> Item:
        with self.db.write() as db:
            item = self._find(db, prefix)
            db.execute("DELETE FROM items WHERE id = ?", (item.id,))
            db.execute("DELETE FROM origins WHERE id = ?", (item.id,))
        self.scrub()
        return item

    def forget_run(self, run: str) -> list[Item]:
        """Delete the items that only this run added. Those that others also added become theirs."""
        if not run or not self.db.path.exists():
            return []
        gone: list[Item] = []
        with self.db.write() as db:
            ids = [row[0] for row in db.execute("SELECT id FROM origins WHERE run = ?", (run,))]
            db.execute("DELETE FROM origins WHERE run = ?", (run,))
            for id in ids:
                other = db.execute("SELECT run, source FROM origins WHERE id = ?", (id,)).fetchone()
                if other:
                    db.execute("UPDATE items SET run = nullif(?, ''), source = ? WHERE id = ?", (*other, id))
                else:
                    gone += _select(db, "id = ?", id)
                    db.execute("DELETE FROM items WHERE id = ?", (id,))
        if ids:
            self.scrub()
        return gone

    def stamps(self) -> dict[str, str]:
        """Each indexed file, with its size and time when it was read."""
        with self.db.read() as db:
            return dict(db.execute("SELECT path, stamp FROM files WHERE space = ?", (self.space,)))

    def put_file(self, path: str, stamp: str | None, passages: Sequence[tuple[int, str]]) -> int:
        """Replace a file's passages, and count the new ones. One that only moved keeps its vector."""
        added = 0
        with self.db.write() as db:
            old = {item.text: item.id for item in _select(db, "space = ? AND file = ?", self.space, path)}
            for text, line in {text: line for line, text in reversed(passages)}.items():
                source = f"{path}:{line}"
                if id := old.pop(text, None):
                    db.execute("UPDATE items SET source = ? WHERE id = ?", (source, id))
                else:
                    self._insert(db, Item("", text, source, "document", time=time.time()), path)
                    added += 1
            db.executemany("DELETE FROM items WHERE id = ?", [(id,) for id in old.values()])
            if stamp:
                db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (self.space, path, stamp))
            else:
                db.execute("DELETE FROM files WHERE space = ? AND path = ?", (self.space, path))
        return added

    def upgrade_words(self) -> None:
        """Fill the keyword index again if another version of the tokenizer filled it."""
        with self.db.read() as db:
            if db.execute("PRAGMA application_id").fetchone()[0] == TERMS_VERSION:
                return
        with self.db.write() as db:
            _retokenize(db)

    def rebuild_words(self) -> None:
        with self.db.write() as db:
            try:
                db.execute("INSERT INTO words (words) VALUES ('rebuild')")
            except sqlite3.DatabaseError:
                # FTS5 cannot open with its list of segments, record 10, damaged. Zeros are an empty list.
                db.execute("INSERT OR REPLACE INTO words_data VALUES (10, zeroblob(7))")
                db.execute("INSERT INTO words (words) VALUES ('rebuild')")
            _retokenize(db)

    def _merge(self, db: sqlite3.Connection, item: Item) -> Item:
        """Store the item, as the newer wording of its duplicate if it has one."""
        for twin in _select(db, "likeness = ? AND file IS NULL", self._likeness(item)):
            db.execute("UPDATE OR IGNORE origins SET id = ? WHERE id = ?", (twin.id, item.id))
            hashes = tuple(dict.fromkeys(twin.hashes + item.hashes))
            item = replace(item, id=twin.id, hashes=hashes)
            if twin.text == item.text:
                db.execute(
                    "UPDATE items SET source = ?, run = ?, time = ?, hashes = ? WHERE id = ?",
                    (item.source, item.run, item.time, " ".join(hashes), item.id),
                )
                return item
            db.execute("DELETE FROM items WHERE id = ?", (twin.id,))
        return self._insert(db, item)

    def _insert(self, db: sqlite3.Connection, item: Item, file: str | None = None) -> Item:
        hashes = tuple(dict.fromkeys((*item.hashes, digest(item.text))))
        item = replace(item, id=item.id or secrets.token_hex(6), hashes=hashes)
        space = USER if item.scope == "user" else self.space
        row = (item.id, item.text, item.source, item.kind, space, item.run, item.time, " ".join(hashes))
        seq = db.execute(
            f"INSERT INTO items ({_COLUMNS}, file, likeness) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, file, self._likeness(item)),
        ).lastrowid
        index_words(db, seq, item.text, space)
        return item

    def _likeness(self, item: Item) -> str:
        space = USER if item.scope == "user" else self.space
        return digest(f"{space} {item.kind} {' '.join(item.text.casefold().split()).rstrip('.!。')}")[:32]

    def _find(self, db: sqlite3.Connection, prefix: str) -> Item:
        start = prefix.strip().lower() if prefix.isascii() else ""
        # The plus keeps the planner on the id's index.
        where = f"id >= ? AND id < ? AND +{_VISIBLE} LIMIT 2"
        found = _select(db, where, start, start + "~", self.space) if start else []
        if not found:
            raise UsageError(f"No memory has the id '{one_line(prefix, 40)}'. See `podium memory list`.")
        if len(found) > 1:
            raise UsageError(f"Several memories have an id that starts with '{start}'. Give more of it.")
        return found[0]

    def scrub(self) -> None:
        with self.db.write() as db:
            # A deleted row's words stay in the full-text index until its segments are merged.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.db.scrub()


def _retokenize(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM words")
    for seq, text, space in db.execute("SELECT seq, text, space FROM items"):
        index_words(db, seq, text, space)
    db.execute(MARK_TERMS)


def index_words(db: sqlite3.Connection, seq: int | None, text: str, space: str) -> None:
    db.execute(
        "INSERT INTO words (rowid, terms, space) VALUES (?, ?, ?)", (seq, " ".join(terms(text)), space)
    )


def _select(db: sqlite3.Connection, where: str, *values: object) -> list[Item]:
    return [_item(row) for row in db.execute(f"SELECT {_COLUMNS} FROM items WHERE {where}", values)]


def _item(row: Sequence[Any]) -> Item:
    id, text, source, kind, space, run, when, hashes = row
    scope: Scope = "user" if space == USER else "workspace"
    return Item(id, text, source, kind, scope, run, when, hashes=tuple(hashes.split()))

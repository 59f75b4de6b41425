"""The text of every memory, in SQLite. Every index can be rebuilt from it."""

import copy
import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from podium.core.errors import UsageError
from podium.core.text import digest, one_line
from podium.memory.items import Item, Kind
from podium.memory.retirement import basis_of, retire, retire_with
from podium.memory.schema import MARK_TERMS, SCHEMA, UPGRADES, USER, VERSION
from podium.search.language import is_foreign
from podium.search.tokenizer import TERMS_VERSION, terms
from podium.storage.sqlite import Database

_COLUMNS = "id, text, source, kind, space, run, time, hashes, file, basis"
_FOREIGN = "foreign"
"""Stands beside the space, in the keyword index, for an item that is not in English."""


class Store:
    """A workspace's memories, or with `within` those that one of its scopes sees."""

    scope: str | None = None

    def __init__(self, path: Path, root: Path) -> None:
        self.db = Database(path, SCHEMA, VERSION, upgrades=UPGRADES)
        self.space = self.shared = "w" + digest(str(root))[:20]

    def within(self, scope: str | None) -> Self:
        """The same store as a scope sees it. It reads the workspace's items too, and changes only its own."""
        view = copy.copy(self)
        view.scope, view.space = scope, f"{self.shared}s{digest(scope)[:32]}" if scope else self.shared
        return view

    @property
    def layers(self) -> list[Self]:
        """The workspace's view, and then this scope's."""
        return [self.within(None), self] if self.scope else [self]

    @property
    def spaces(self) -> tuple[str, ...]:
        """The spaces that are visible. Their names hold only letters and digits."""
        return tuple(dict.fromkeys((self.space, self.shared, USER)))

    @property
    def _visible(self) -> str:
        return f"space IN {self.spaces}"

    def is_empty(self, but_run: str | None = None) -> bool:
        if not self.db.path.exists():
            return True
        with self.db.read() as db:
            sql = f"SELECT 1 FROM items WHERE {self._visible} AND (run IS NULL OR run IS NOT ?) LIMIT 1"
            return not db.execute(sql, (but_run,)).fetchone()

    def of_run(self, run: str | None, kind: Kind | None = None) -> frozenset[int]:
        """The `seq` of each item that this run was the last to add."""
        with self.db.read() as db:
            sql = "SELECT seq FROM origins CROSS JOIN items USING (id, run) WHERE origins.run = ?"
            rows = db.execute(f"{sql} AND kind = coalesce(?, kind)", (run, kind))
            return frozenset(seq for (seq,) in rows)

    def foreign(self) -> frozenset[int]:
        """The `seq` of each item that is not in English."""
        tags = f"space: ({_FOREIGN} AND ({' OR '.join(self.spaces)}))"
        with self.db.read() as db:
            return frozenset(
                seq for (seq,) in db.execute("SELECT rowid FROM words WHERE words MATCH ?", (tags,))
            )

    def has_vectors_of(self, embedder: str) -> bool:
        with self.db.read() as db:
            sql = "SELECT 1 FROM shelves WHERE space = ? AND instr(model, ?) = 1"
            return bool(db.execute(sql, (self.shared, f"{embedder} ")).fetchone())

    def count(self) -> int:
        with self.db.read() as db:
            return int(db.execute(f"SELECT count(*) FROM items WHERE {self._visible}").fetchone()[0])

    def add(
        self,
        item: Item,
        replaces: str | None = None,
        key: str | None = None,
        used: Mapping[str, str | None] | None = None,
    ) -> Item:
        """A task is not stored, and gets no id, if an item that it `used` has changed or gone since."""
        key = key and digest(f"{self.space} {key}")
        with self.db.write() as db:
            if key and (known := db.execute("SELECT id FROM keys WHERE key = ?", (key,)).fetchone()):
                kept = self._select(db, f"id = ? AND {self._visible}", known[0])
                return kept[0] if kept else replace(item, id=known[0], hashes=(digest(item.text),))
            if (basis := basis_of(db, used or {})) is None:
                return item
            item = replace(item, basis=basis)
            if replaces:
                old = self._find_own(db, replaces)
                if old.scope == "user" and item.scope != "user":
                    raise UsageError(
                        f"Every workspace sees {old.id}, so a fact for this one alone cannot replace it. "
                        "Add the fact beside it, or use `podium memory edit`."
                    )
                item = replace(item, hashes=old.hashes + self._delete(db, old))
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
            where = f"{self._visible} AND kind = coalesce(?, kind) ORDER BY time DESC, seq DESC LIMIT ?"
            return self._select(db, where, kind, -1 if limit is None else max(limit, 0))

    def numbered(self, seqs: Iterable[int]) -> dict[int, Item]:
        with self.db.read() as db:
            rows = db.execute(
                f"SELECT seq, {_COLUMNS} FROM items WHERE seq IN (SELECT value FROM json_each(?)) "
                f"AND +{self._visible}",
                (json.dumps(list(seqs)),),
            )
            return {row[0]: self._item(row[1:]) for row in rows}

    def sources_of(self, item: Item) -> list[Item] | None:
        """The facts and passages that a task rested on. None if one of them has gone."""
        with self.db.read() as db:
            found = self._select(db, "id IN (SELECT value FROM json_each(?))", json.dumps(item.basis))
        return found if len(found) == len(item.basis) else None

    def edit(self, prefix: str, text: str) -> Item:
        with self.db.write() as db:
            old = self._find_own(db, prefix)
            item = replace(old, text=text, time=time.time(), hashes=old.hashes + self._delete(db, old))
            item = self._insert(db, item) if item.file else self._merge(db, item)
        self.scrub()
        return item

    def forget(self, prefix: str) -> Item:
        """Delete an item. Its hashes then include those of the task memories that were retired with it."""
        with self.db.write() as db:
            item = self._find_own(db, prefix)
            retired = self._delete(db, item)
            db.execute("DELETE FROM origins WHERE id = ?", (item.id,))
        self.scrub()
        return replace(item, hashes=item.hashes + retired)

    def has_own(self) -> bool:
        with self.db.read() as db:
            return bool(db.execute("SELECT 1 FROM items WHERE space = ? LIMIT 1", (self.space,)).fetchone())

    def own(self) -> list[Item]:
        with self.db.read() as db:
            return self._select(db, "space = ?", self.space)

    def erase(self) -> list[Item]:
        """Delete everything of this scope, and return its items."""
        assert self.scope
        with self.db.write() as db:
            gone = self._select(db, "space = ?", self.space)
            db.executemany("DELETE FROM origins WHERE id = ?", [(item.id,) for item in gone])
            db.execute("DELETE FROM items WHERE space = ?", (self.space,))
            db.execute("DELETE FROM files WHERE space = ?", (self.space,))
            db.execute(
                "DELETE FROM removed WHERE shelf IN (SELECT shelf FROM shelves WHERE space = ?)",
                (self.space,),
            )
            db.execute("DELETE FROM shelves WHERE space = ?", (self.space,))
        self.scrub()
        return gone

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
                    gone += self._select(db, "id = ?", id)
                    db.execute("DELETE FROM items WHERE id = ?", (id,))
            gone = [replace(item, hashes=item.hashes + retire(db, [item.id])) for item in gone]
        if ids:
            self.scrub()
        return gone

    def stamps(self) -> dict[str, str]:
        """Each indexed file, with its size and time when it was read."""
        with self.db.read() as db:
            return dict(db.execute("SELECT path, stamp FROM files WHERE space = ?", (self.space,)))

    def put_file(self, path: str, stamp: str | None, passages: Sequence[tuple[str, str]]) -> int:
        """Replace a file's passages, each a source and a text, and count the new ones.

        One that only moved keeps its vector.
        """
        added = 0
        with self.db.write() as db:
            old = {
                item.text: item.id for item in self._select(db, "space = ? AND file = ?", self.space, path)
            }
            for text, source in {text: source for source, text in reversed(passages)}.items():
                if id := old.pop(text, None):
                    db.execute("UPDATE items SET source = ? WHERE id = ?", (source, id))
                else:
                    self._insert(db, Item("", text, source, "document", time=time.time(), file=path))
                    added += 1
            db.executemany("DELETE FROM items WHERE id = ?", [(id,) for id in old.values()])
            retire(db, old.values())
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
        for twin in self._select(db, "likeness = ? AND file IS NULL", self._likeness(item)):
            db.execute("UPDATE OR IGNORE origins SET id = ? WHERE id = ?", (twin.id, item.id))
            item = replace(item, id=twin.id, hashes=twin.hashes + item.hashes)
            if twin.text == item.text:
                item = _hashed(item)
                db.execute(
                    "UPDATE items SET source = ?, run = ?, time = ?, hashes = ?, basis = ? WHERE id = ?",
                    (item.source, item.run, item.time, " ".join(item.hashes), " ".join(item.basis), item.id),
                )
                return item
            db.execute("DELETE FROM items WHERE id = ?", (twin.id,))
        return self._insert(db, item)

    def _insert(self, db: sqlite3.Connection, item: Item) -> Item:
        item = _hashed(replace(item, id=item.id or secrets.token_hex(6)))
        space = USER if item.scope == "user" else self.space
        row = (item.id, item.text, item.source, item.kind, space, item.run, item.time, " ".join(item.hashes))
        seq = db.execute(
            f"INSERT INTO items ({_COLUMNS}, likeness) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, item.file, " ".join(item.basis), self._likeness(item)),
        ).lastrowid
        index_words(db, seq, item.text, space)
        return item

    def _likeness(self, item: Item) -> str:
        space = USER if item.scope == "user" else self.space
        return digest(f"{space} {item.kind} {' '.join(item.text.casefold().split()).rstrip('.!。')}")[:32]

    def _find(self, db: sqlite3.Connection, prefix: str) -> Item:
        start = prefix.strip().lower() if prefix.isascii() else ""
        # The plus keeps the planner on the id's index.
        where = f"id >= ? AND id < ? AND +{self._visible} LIMIT 2"
        found = self._select(db, where, start, start + "~") if start else []
        if not found:
            raise UsageError(f"No memory has the id '{one_line(prefix, 40)}'. See `podium memory list`.")
        if len(found) > 1:
            raise UsageError(f"Several memories have an id that starts with '{start}'. Give more of it.")
        return found[0]

    def _find_own(self, db: sqlite3.Connection, prefix: str) -> Item:
        item = self._find(db, prefix)
        if self.scope and item.scope != self.scope:
            raise UsageError(
                f"Every scope sees {item.id}, so it cannot be changed from within one. "
                "Add a fact beside it, or change it with no scope."
            )
        return item

    def _delete(self, db: sqlite3.Connection, item: Item) -> tuple[str, ...]:
        """Delete an item and the task memories that rested on it. Return the hashes of those."""
        db.execute("DELETE FROM items WHERE id = ?", (item.id,))
        return retire_with(db, item, USER if item.scope == "user" else self.space)

    def _select(self, db: sqlite3.Connection, where: str, *values: object) -> list[Item]:
        return [self._item(row) for row in db.execute(f"SELECT {_COLUMNS} FROM items WHERE {where}", values)]

    def _item(self, row: Sequence[Any]) -> Item:
        id, text, source, kind, space, run, when, hashes, file, basis = row
        scope = "user" if space == USER else (space == self.space and self.scope) or "workspace"
        rested = tuple((basis or "").split())
        return Item(id, text, source, kind, scope, run, when, 0.0, tuple(hashes.split()), file, rested)

    def scrub(self) -> None:
        with self.db.write() as db:
            # A deleted row's words stay in the full-text index until its segments are merged.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.db.scrub()


def _hashed(item: Item) -> Item:
    """The item with its text's hash as the last of its hashes."""
    current = digest(item.text)
    return replace(item, hashes=(*dict.fromkeys(each for each in item.hashes if each != current), current))


def _retokenize(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM words")
    for seq, text, space in db.execute("SELECT seq, text, space FROM items"):
        index_words(db, seq, text, space)
    db.execute(MARK_TERMS)


def index_words(db: sqlite3.Connection, seq: int | None, text: str, space: str) -> None:
    tags = f"{space} {_FOREIGN}" if is_foreign(text) else space
    db.execute("INSERT INTO words (rowid, terms, space) VALUES (?, ?, ?)", (seq, " ".join(terms(text)), tags))

"""Ties task memories to the facts and passages that they rested on, and retires them with those."""

import json
import sqlite3
from collections.abc import Collection, Mapping

from podium.memory.items import Item
from podium.memory.schema import USER
from podium.search.tokenizer import terms


def basis_of(db: sqlite3.Connection, used: Mapping[str, str | None]) -> tuple[str, ...] | None:
    """The facts and passages behind the items that a task used. None if one has changed or gone since.

    `used` maps each id to the hash of the text that the task saw, if that is known.
    """
    query = "SELECT id, kind, basis, hashes FROM items WHERE id IN (SELECT value FROM json_each(?))"
    rows = db.execute(query, (json.dumps(list(used)),)).fetchall()
    if len(rows) < len(used) or any(used[id] in hashes.split()[:-1] for id, _, _, hashes in rows):
        return None
    behind = ((basis or "").split() if kind == "task" else [id] for id, kind, basis, _ in rows)
    return tuple(sorted({id for ids in behind for id in ids}))


def retire(db: sqlite3.Connection, ids: Collection[str]) -> tuple[str, ...]:
    """Delete the task memories, of any scope, that rested on these items. Return their texts' hashes."""
    gone = set(ids)
    rows = db.execute("SELECT id, basis FROM items WHERE basis <> ''").fetchall() if gone else []
    return _delete(db, [id for id, basis in rows if not gone.isdisjoint(basis.split())])


def retire_with(db: sqlite3.Connection, item: Item, space: str) -> tuple[str, ...]:
    """The same for one item of `space`. A task with no recorded basis goes if it repeats a fact's words."""
    hashes = retire(db, [item.id])
    if item.kind == "fact" and (words := set(terms(item.text))):
        query = f"SELECT id, text FROM items WHERE kind = 'task' AND basis IS NULL AND ? IN (space, '{USER}')"
        rows = db.execute(query, (space,)).fetchall()
        hashes += _delete(db, [id for id, text in rows if words.issubset(terms(text))])
    return hashes


def _delete(db: sqlite3.Connection, ids: list[str]) -> tuple[str, ...]:
    hashes: list[str] = []
    for id in ids:
        hashes += db.execute("SELECT hashes FROM items WHERE id = ?", (id,)).fetchone()[0].split()
        db.execute("DELETE FROM items WHERE id = ?", (id,))
        db.execute("DELETE FROM origins WHERE id = ?", (id,))
    return tuple(hashes)

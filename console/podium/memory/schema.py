"""The tables of memory.db."""

from podium.search.tokenizer import TERMS_VERSION

VERSION = 2
USER = "user"
"""The space of items that every workspace sees. A workspace's own is a hash of its path, and a
named scope's adds a hash of the name."""

MARK_TERMS = f"PRAGMA application_id = {TERMS_VERSION}"
"""Records which tokenizer filled `words`. That table is derived, so the file's version does not cover it."""

SCHEMA = (
    MARK_TERMS,
    # A row's text never changes: an edit makes a new row under the same id. So `seq` names one text for good.
    """CREATE TABLE items (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, space TEXT NOT NULL,
        kind TEXT NOT NULL, source TEXT NOT NULL, run TEXT, time REAL NOT NULL, file TEXT,
        likeness TEXT NOT NULL, hashes TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE INDEX items_by_space ON items (space, seq, kind)",
    "CREATE INDEX items_by_likeness ON items (likeness)",
    "CREATE INDEX items_by_file ON items (space, file) WHERE file IS NOT NULL",
    # Who said it. Merged duplicates have several origins; '' is a person.
    "CREATE TABLE origins (id TEXT, run TEXT, source TEXT NOT NULL, PRIMARY KEY (id, run)) WITHOUT ROWID",
    "CREATE INDEX origins_by_run ON origins (run)",
    # A key outlives its item, so that a repeated step cannot bring back what was forgotten.
    "CREATE TABLE keys (key TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE files (space TEXT, path TEXT, stamp TEXT, PRIMARY KEY (space, path)) WITHOUT ROWID",
    "CREATE VIRTUAL TABLE words USING fts5(terms, space, tokenize = 'ascii')",
    # What one workspace sees through one embedder. Items up to `embedded` have vectors; vectors up to
    # `stored` are in the Chroma at `place`.
    """CREATE TABLE shelves (
        shelf INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, space TEXT NOT NULL, model TEXT NOT NULL,
        embedded INTEGER NOT NULL DEFAULT 0, stored INTEGER NOT NULL DEFAULT 0,
        place TEXT NOT NULL DEFAULT '', UNIQUE (space, model))""",
    """CREATE TABLE vectors (
        n INTEGER PRIMARY KEY AUTOINCREMENT, shelf INTEGER NOT NULL, seq INTEGER NOT NULL, data BLOB NOT NULL,
        UNIQUE (seq, shelf))""",
    "CREATE INDEX vectors_by_shelf ON vectors (shelf, n)",
    "CREATE TABLE removed (n INTEGER PRIMARY KEY, shelf INTEGER NOT NULL, seq INTEGER NOT NULL)",
    """CREATE TRIGGER item_removed AFTER DELETE ON items BEGIN
        DELETE FROM words WHERE rowid = old.seq;
        INSERT INTO removed SELECT n, shelf, seq FROM vectors WHERE seq = old.seq;
        DELETE FROM vectors WHERE seq = old.seq;
    END""",
)

UPGRADES = (
    (
        # The ids of the facts and passages that a task rested on. NULL if that was not recorded.
        "ALTER TABLE items ADD COLUMN basis TEXT",
        "CREATE INDEX items_by_basis ON items (basis, id) WHERE basis <> ''",
    ),
)

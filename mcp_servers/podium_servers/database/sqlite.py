"""Runs an agent's SQL. SQLite's authorizer confines it to one database file."""

import contextlib
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from podium_servers.database import common, sqlite_plan
from podium_servers.errors import Refused
from podium_servers.result import Result

MAX_VALUE_BYTES = 32 * 2**20
MAX_TRIGGER_STATEMENTS = 500
TRIAL_SECONDS = 1.0

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_ROW_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_BOOKKEEPING = ("sqlite_master", "_node", "_rowid", "_parent")
_LOOKUPS = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
}
_VALUES = {
    *("user_version", "schema_version", "data_version", "application_id", "encoding", "foreign_keys"),
    *("page_count", "page_size", "freelist_count", "journal_mode", "database_list", "compile_options"),
}
_FOREIGN_KEYS = re.compile(r"""PRAGMA\s+foreign_keys\s*[=(]\s*['"]?(\w+)['"]?[\s);]*""", re.IGNORECASE)
_OFF = ("off", "0", "no", "false")
_FOREIGN_KEYS_PLACE = (
    "PRAGMA foreign_keys lasts for one call. Put it first in the script that it is for, or leave it out."
)
_TOKEN = re.compile(
    r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|--[^\n]*|/\*.*?(?:\*/|\Z)|[^'"`\[;/-]+|.""", re.DOTALL
)


class Database:
    """Serves one call. `stop` may be set from another thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stop = threading.Event()
        self._denied: str | None = None
        self._excess, self._trial_ends = "", float("inf")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        statements = split(sql)
        if len(statements) > 1:
            raise Refused("Send one statement in each query.")
        with self._connect(write=False) as connection:
            returned, cut = self._run(connection, statements[0], parameters)
            return Result(common.as_json({"rows": []} | returned), cut=cut)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        statements, foreign_keys = _unwrapped(split(sql))
        if parameters and len(statements) > 1:
            raise Refused("With parameters, send one statement.")
        with self._connect(write=True, foreign_keys=foreign_keys) as connection:
            returned, cut = dict[str, Any](), ""
            for statement in statements:
                returned, cut = self._run(connection, statement, parameters)
            connection.set_authorizer(None)
            if self.stop.is_set():
                raise Refused("Cancelled. Nothing was changed.")
            connection.execute("COMMIT")
            return Result(common.as_json({"changed": connection.total_changes, **returned}), cut=cut)

    def schema(self) -> str:
        with self._connect(write=False) as connection:
            found = connection.execute(
                "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
            )
            return "\n".join(f"{sql};" for (sql,) in found) or "-- The database has no tables."

    def _run(
        self, connection: sqlite3.Connection, statement: str, parameters: Sequence[Any]
    ) -> tuple[dict[str, Any], str]:
        """Run a statement. A costly plan gets a short trial, as a filter or LIMIT may end it early."""
        planned = common.first_word(statement) != "EXPLAIN" and re.search(r"\bFROM\b", statement, re.I)
        excess = sqlite_plan.excess(connection, statement, parameters) if planned else None
        if excess:
            self._excess, self._trial_ends = excess, time.monotonic() + TRIAL_SECONDS
        with contextlib.closing(connection.execute(statement, parameters)) as cursor:
            columns = [name for name, *_ in cursor.description or ()]
            returned, cut = common.rows(columns, cursor) if columns else ({}, "")
        if excess and "truncated" in returned:
            raise Refused(common.too_costly(excess))
        self._trial_ends = float("inf")
        return returned, cut

    @contextlib.contextmanager
    def _connect(self, *, write: bool, foreign_keys: bool = True) -> Iterator[sqlite3.Connection]:
        if not write and not self.path.is_file():
            raise Refused(f"There is no database at {self.path}. Check the path, or create a table first.")
        deadline = time.monotonic() + common.SECONDS
        uri = f"{self.path.absolute().as_uri()}?mode={'rwc' if write else 'ro'}"
        try:
            # Closing without a commit rolls back.
            with contextlib.closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
                connection.execute("BEGIN IMMEDIATE" if write else "PRAGMA query_only = ON")
                connection.set_authorizer(lambda action, a, b, *_: self._authorize(write, action, a, b))
                connection.set_progress_handler(
                    lambda: self.stop.is_set() or time.monotonic() > min(deadline, self._trial_ends), 1_000
                )
                yield connection
        except (sqlite3.Error, OverflowError, ValueError) as error:
            late = time.monotonic() > deadline
            why = (
                f"Stopped after {common.SECONDS:g} s. Narrow the statement." if late else f"SQLite: {error}."
            )
            if time.monotonic() > self._trial_ends:
                why = common.too_costly(self._excess)
            elif str(error).startswith(("no such table", "no such column")):
                why += " `SELECT sql FROM sqlite_master` shows the schema."
            raise Refused((self._denied or why) + (" Nothing was changed." if write else "")) from error

    def _authorize(self, write: bool, action: int, first: str | None, second: str | None) -> int:
        if action == sqlite3.SQLITE_PRAGMA:
            name = (first or "").lower()
            settable = write and name in ("user_version", "defer_foreign_keys")
            if name in _LOOKUPS or (name in _VALUES and second is None) or settable:
                return sqlite3.SQLITE_OK
            misplaced = write and name == "foreign_keys"
            self._denied = _FOREIGN_KEYS_PLACE if misplaced else f"PRAGMA {name} is not allowed here."
        elif action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH):
            self._denied = "ATTACH and VACUUM are not allowed: only the configured database can be used."
        elif write and action == sqlite3.SQLITE_TRANSACTION:
            self._denied = common.ONE_TRANSACTION
        # Opening a virtual table prepares writes that it never makes. The file is open read-only anyway.
        elif write or action in _READS or (action in _ROW_WRITES and (first or "").endswith(_BOOKKEEPING)):
            return sqlite3.SQLITE_OK
        else:
            self._denied = common.READ_ONLY
        return sqlite3.SQLITE_DENY


def split(sql: str) -> list[str]:
    """The statements of a script, without comments. SQLite judges where a trigger ends."""
    statements, pieces, unfinished = [], [], 0
    for token in _TOKEN.findall(common.checked(sql)):
        pieces.append(" " if token.startswith(("--", "/*")) else token)
        if token == ";" and sqlite3.complete_statement(statement := "".join(pieces)):
            statements.append(statement)
            pieces, unfinished = [], 0
        elif token == ";" and (unfinished := unfinished + 1) > MAX_TRIGGER_STATEMENTS:
            raise Refused(f"A trigger lacks its END, or has over {MAX_TRIGGER_STATEMENTS} statements.")
    statements = [text.strip() for text in (*statements, "".join(pieces)) if text.strip() not in ("", ";")]
    if not statements:
        raise Refused("`sql` holds no statement.")
    return statements


def _unwrapped(statements: list[str]) -> tuple[list[str], bool]:
    """A script without what is put around it, and whether it wants foreign keys enforced.

    SQLite ignores that pragma inside a transaction. Rebuilding a table would then delete the rows that refer
    to it, by cascade.
    """
    setting = _FOREIGN_KEYS.fullmatch(statements[0])
    statements = statements[1:] if setting else statements
    last = _FOREIGN_KEYS.fullmatch(statements[-1]) if statements else None
    if last and last[1].lower() not in _OFF:
        statements = statements[:-1]
    if not statements:
        raise Refused(_FOREIGN_KEYS_PLACE)
    return common.without_transaction(statements), not (setting and setting[1].lower() in _OFF)

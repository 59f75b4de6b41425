"""The limits, the form of results and the advice that both databases share."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from podium_servers.errors import Refused

MAX_ROWS = 1_000
MAX_RESULT_CHARS = 500_000
MAX_CELL_CHARS = 20_000
MAX_SQL_CHARS = 2_000_000
SECONDS = 30.0
READ_ONLY = "query is read-only. Use execute to change the database."
ONE_TRANSACTION = "Leave out BEGIN, COMMIT and ROLLBACK: each call is one transaction."


def checked(sql: str) -> str:
    """The SQL as valid text."""
    if len(sql) > MAX_SQL_CHARS or "\0" in sql:
        raise Refused(f"`sql` must be at most {MAX_SQL_CHARS:,} characters, without NUL.")
    return sql.encode(errors="replace").decode()


def without_transaction(statements: list[str]) -> list[str]:
    """Models often wrap a script in the very transaction that it gets anyway."""
    first, final = (first_word(each) for each in (statements[0], statements[-1]))
    return statements[1:-1] if first in ("BEGIN", "START") and final in ("COMMIT", "END") else statements


def first_word(statement: str) -> str:
    return "".join(statement[:40].upper().replace(";", " ").replace("(", " ").split()[:1])


def too_costly(plan: str) -> str:
    return (
        f"Refused: this plan is far too costly, as {plan}. Check that each table is joined on a key "
        "(JOIN b ON b.a_id = a.id). Otherwise filter or aggregate each table before joining, or add a LIMIT."
    )


def rows(columns: Iterable[str], found: Iterable[Sequence[Any]]) -> tuple[dict[str, Any], str]:
    """Format the rows, and return the truncation note if any were left out."""
    names: dict[str, None] = {}
    for index, name in enumerate(columns, 1):
        names[f"{name}:{index}" if name in names else name] = None
    kept, size, cuts = list[dict[str, Any]](), 0, list[str]()
    for values in found:
        if len(kept) == MAX_ROWS or size > MAX_RESULT_CHARS:
            note = f"Only the first {len(kept)} rows. Use LIMIT and OFFSET."
            return {"truncated": note, "rows": kept}, note
        kept.append({name: _cell(value, cuts) for name, value in zip(names, values, strict=True)})
        size += len(as_json(kept[-1]))
    return {"rows": kept}, cuts[0] if cuts else ""


def _cell(value: Any, cuts: list[str]) -> Any:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'" if len(value) <= 64 else f"[blob of {len(value):,} bytes]"
    text = as_json(value) if isinstance(value, list | dict) else value
    if isinstance(text, str) and len(text) > MAX_CELL_CHARS:
        cuts.append(f"[cut; {len(text):,} characters in all]")
        return text[:MAX_CELL_CHARS] + cuts[-1]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)

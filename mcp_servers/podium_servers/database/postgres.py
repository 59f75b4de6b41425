"""Runs an agent's SQL on Postgres. A query runs in a read-only transaction, which is then rolled back."""

import asyncio
import contextlib
import itertools
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import asyncpg

from podium_servers.database import common
from podium_servers.errors import Refused
from podium_servers.result import Result

MAX_COST = 20_000_000
"""In the planner's units. A join of a billion pairs of rows costs about 15,000,000."""
CONNECT_SECONDS = 10

_TOKEN = re.compile(
    r"""[eE]'(?:[^'\\]|\\.|'')*'? | '[^']*'? | "[^"]*"? | --[^\n]* | /\*.*?(?:\*/|\Z)
    | (\$(?:[^\W\d]\w*)?\$).*?(?:\1|\Z) | [\w$]+ | \s+ | .""",
    re.DOTALL | re.VERBOSE,
)
_EXPLAIN = re.compile(r"EXPLAIN\s*(\([^)]*\)|(?:\s*(?:ANALY[SZ]E|VERBOSE))*)(.*)", re.I | re.DOTALL)
_PLANNED = ("SELECT", "WITH", "VALUES", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE")
_READS = ("SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN")
_TRANSACTION = re.compile(r"(BEGIN|START|COMMIT|END|ABORT|ROLLBACK(?!\s+TO\b)|PREPARE\s+TRANSACTION)\b", re.I)
_TABLES = "`SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'`"
_SCHEMA = """
SELECT definition FROM (
  SELECT c.oid, c.relnamespace, 0 AS place, CASE WHEN c.relkind IN ('v', 'm')
    THEN format('CREATE VIEW %s AS%s', c.oid::regclass, pg_get_viewdef(c.oid, true))
    ELSE format('CREATE TABLE %s (%s);', c.oid::regclass, concat_ws(', ',
      (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                                CASE WHEN attnotnull THEN ' NOT NULL' END,
                                ' DEFAULT ' || pg_get_expr(adbin, adrelid)), ', ' ORDER BY attnum)
       FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
      (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY oid)
       FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'n'))) END AS definition
  FROM pg_class c WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
  UNION ALL
  SELECT c.oid, c.relnamespace, 1, pg_get_indexdef(indexrelid) || ';'
  FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE NOT indisprimary AND NOT c.relispartition
) AS found JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname !~ '^(pg_|information_schema$)' ORDER BY found.oid, place
"""


def _number(text: str) -> object:
    """A JSON number where that loses no digits, and otherwise the text."""
    if re.fullmatch(r"-?\d{1,100}", text):
        return int(text)
    return float(text) if text[-1].isdigit() and Decimal(repr(float(text))) == Decimal(text) else text


# These travel as text, so that Postgres converts a parameter such as "2026-01-31" to the right type.
_AS_TEXT: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("text", "varchar", "bpchar", "date", "time", "timetz", "timestamp"), str),
    **dict.fromkeys(("timestamptz", "interval", "uuid", "inet", "cidr", "bit", "varbit"), str),
    **dict.fromkeys(
        ("int4range", "int8range", "numrange", "daterange", "tsrange", "tstzrange", "point"), str
    ),
    **dict.fromkeys(("int2", "int4", "int8"), int),
    **dict.fromkeys(("float4", "float8"), float),
    **dict.fromkeys(("json", "jsonb"), json.loads),
    "numeric": _number,
    "bool": "t".__eq__,
}


class Database:
    """Serves one call, on a connection of its own."""

    def __init__(self, url: str) -> None:
        self._url = url

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        statement, *more = split(sql, numbered=bool(parameters))
        if more:
            raise Refused("Send one statement in each query.")
        # A read-only transaction still allows COPY to a file, and DO.
        if common.first_word(statement) not in _READS:
            raise Refused(f"{common.READ_ONLY} A query starts with {', '.join(_READS)}.")
        async with self._connect(write=False) as connection:
            await _check_plan(connection, statement, parameters)
            prepared = await connection.prepare(statement)
            found = await (await prepared.cursor(*parameters)).fetch(common.MAX_ROWS + 1)
            returned, cut = common.rows((each.name for each in prepared.get_attributes()), found)
            return Result(common.as_json(returned), cut=cut)

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        statements = common.without_transaction(split(sql, numbered=bool(parameters)))
        if parameters and len(statements) > 1:
            raise Refused("With parameters, send one statement.")
        if any(map(_TRANSACTION.match, statements)):
            raise Refused(f"{common.ONE_TRANSACTION} Nothing was changed.")
        if any(common.first_word(each) == "COPY" for each in statements):
            raise Refused("COPY is not allowed here. Use INSERT or SELECT. Nothing was changed.")
        async with self._connect(write=True) as connection:
            returned, cut, changed = dict[str, Any](), "", 0
            for statement in statements:
                await _check_plan(connection, statement, parameters)
                prepared = await connection.prepare(statement)
                found, columns = await prepared.fetch(*parameters), prepared.get_attributes()
                returned, cut = common.rows((each.name for each in columns), found) if columns else ({}, "")
                verb, *counts = (prepared.get_statusmsg() or "none").split()
                changed += int(counts[-1]) if verb in ("INSERT", "UPDATE", "DELETE", "MERGE") else 0
            try:
                await connection.execute("COMMIT")
            except (OSError, asyncpg.PostgresConnectionError, asyncpg.InterfaceError) as error:
                raise Refused("The connection broke during COMMIT. Query to see whether it took.") from error
            return Result(common.as_json({"changed": changed, **returned}), cut=cut)

    async def schema(self) -> str:
        async with self._connect(write=False) as connection:
            return "\n".join(row[0] for row in await connection.fetch(_SCHEMA)) or "-- There are no tables."

    @contextlib.asynccontextmanager
    async def _connect(self, *, write: bool) -> AsyncIterator[Any]:
        try:
            connection = await asyncpg.connect(self._url, timeout=CONNECT_SECONDS, statement_cache_size=0)
        except (ValueError, IndexError, asyncpg.InterfaceError):
            # The library's message may quote a piece of the password.
            raise Refused(
                "The database's URL is not valid. Write postgresql://USER:PASSWORD@HOST/NAME."
            ) from None
        except (OSError, asyncpg.PostgresError) as error:
            why = str(error) or "it did not answer"
            raise Refused(f"Cannot connect to Postgres: {why}. Check the server and its URL.") from error
        try:
            for name, decoder in _AS_TEXT.items():
                with contextlib.suppress(ValueError, asyncpg.InterfaceError):
                    await connection.set_type_codec(
                        name, schema="pg_catalog", encoder=str, decoder=decoder, format="text"
                    )
            begin = "BEGIN" if write else "BEGIN READ ONLY"
            await connection.execute(f"{begin}; SET LOCAL statement_timeout = {common.SECONDS * 1000:.0f}")
            if not write and connection.get_settings().is_superuser == "on":
                # Read-only does not keep a superuser from the server's files and other sessions.
                await connection.execute("SET LOCAL ROLE pg_read_all_data; SET LOCAL row_security = off")
            async with asyncio.timeout(2 * common.SECONDS):
                yield connection
        except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError, Refused) as error:
            unsure = isinstance(error, Refused) and error.__cause__
            raise Refused(_explained(error) + " Nothing was changed." * (write and not unsure)) from error
        finally:
            # Closing cancels a running statement, and rolls back.
            with contextlib.suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
                await connection.close(timeout=2)


def _explained(error: Exception) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, asyncpg.QueryCanceledError | TimeoutError):
        return f"Stopped after {common.SECONDS:g} s. Narrow the statement."
    why = f"Postgres: {' '.join(str(error).split()).rstrip('.')}."
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return f"{why} {common.READ_ONLY}"
    if isinstance(error, asyncpg.UndefinedTableError | asyncpg.UndefinedColumnError):
        return f"{why} {_TABLES} shows the schema."
    return why


async def _check_plan(connection: Any, statement: str, parameters: Sequence[Any]) -> None:
    if (explained := _EXPLAIN.fullmatch(statement)) and "ANALY" in explained[1].upper():
        statement = explained[2]
    if common.first_word(statement) not in _PLANNED:
        return
    plan = (await connection.fetchval(f"EXPLAIN (FORMAT JSON) {statement}", *parameters))[0]["Plan"]
    if plan["Total Cost"] > MAX_COST:
        nodes = list(_nodes(plan))
        tables = ", ".join(dict.fromkeys(node["Relation Name"] for node in nodes if "Relation Name" in node))
        raise Refused(
            common.too_costly(
                f"it would handle about {max(node['Plan Rows'] for node in nodes):,.0f} rows"
                f"{tables and f' from {tables}'}, at a cost of {plan['Total Cost']:,.0f} (limit {MAX_COST:,})"
            )
        )


def _nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for inner in plan.get("Plans", ()):
        yield from _nodes(inner)


def split(sql: str, *, numbered: bool = False) -> list[str]:
    """The statements of a script, without comments. `numbered` turns each ? into $1, $2 and so on."""
    tokens = [found[0] for found in _TOKEN.finditer(common.checked(sql))]
    if numbered and "$1" not in tokens:
        numbers = itertools.count(1)
        tokens = [f"${next(numbers)}" if token == "?" else token for token in tokens]
    statements, depth, previous = [list[str]()], 0, ""
    for token in tokens:
        word = token.upper()
        # The body of a function may be BEGIN ATOMIC ... END, with semicolons inside.
        depth += (previous, word) == ("BEGIN", "ATOMIC") or (depth > 0 and word == "CASE")
        depth -= depth > 0 and word == "END"
        previous = previous if token.isspace() else word
        if token == ";" and not depth:
            statements.append([])
        else:
            statements[-1].append(" " if token.startswith(("--", "/*")) else token)
    if not (found := [text for each in statements if (text := "".join(each).strip())]):
        raise Refused("`sql` holds no statement.")
    return found

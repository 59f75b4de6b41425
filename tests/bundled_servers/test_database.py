import contextlib
import json
import os
import sqlite3
from dataclasses import replace
from pathlib import Path

import mcp
import pytest

from podium_servers import catalogue
from podium_servers.database import common, sqlite
from tests.bundled_servers.kit import ok, refused

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture
def shop(config, root):
    with contextlib.closing(sqlite3.connect(root / "shop?.db")) as db:
        db.executescript("""
            CREATE TABLE orders(id INTEGER PRIMARY KEY, item TEXT UNIQUE);
            INSERT INTO orders VALUES (1, '茶');
            CREATE VIRTUAL TABLE notes USING fts5(body);
            CREATE VIRTUAL TABLE areas USING rtree(id, low, high);
            INSERT INTO notes VALUES ('late parcel');""")
    return replace(config, database=Path("shop?.db"))


async def rows(config, sql, *parameters):
    return json.loads(await ok(config, "database.query", sql=sql, parameters=parameters))["rows"]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM orders; -- all; of them", [{"id": 1, "item": "茶"}]),
        ("SELECT 1 a, ';--' a, x'00ff' b, 1e999 c", [{"a": 1, "a:2": ";--", "b": "x'00ff'", "c": "inf"}]),
        ("SELECT name FROM pragma_table_info('orders')", [{"name": "id"}, {"name": "item"}]),
        ("SELECT value FROM json_each('[7]')", [{"value": 7}]),
        ("SELECT body FROM notes WHERE notes MATCH 'parcel'", [{"body": "late parcel"}]),
        ("SELECT count(*) n FROM areas", [{"n": 0}]),
        ("PRAGMA user_version", [{"user_version": 0}]),
    ],
)
async def test_queries(shop, sql, expected):
    assert await rows(shop, sql) == expected


@pytest.mark.parametrize(
    ("tool", "sql"),
    [
        ("query", "DELETE FROM orders"),
        ("query", "WITH x AS (SELECT 1) INSERT INTO orders(item) SELECT * FROM x RETURNING id"),
        ("query", "DELETE FROM areas_node"),
        ("query", "SELECT 1; DROP TABLE orders"),
        ("query", "CREATE TEMP TABLE t(a)"),
        ("query", "UPDATE sqlite_master SET sql = ''"),
        ("query", "PRAGMA user_version = 3"),
        ("query", "PRAGMA query_only = OFF"),
        ("query", "ATTACH '{root}/other.db' AS other"),
        ("query", "VACUUM INTO '{root}/copy.db'"),
        ("query", "-- nothing"),
        ("execute", "ATTACH '{root}/other.db' AS other"),
        ("execute", "VACUUM INTO '{root}/copy.db'"),
        ("execute", "PRAGMA writable_schema = ON"),
        ("execute", "DELETE FROM orders; COMMIT; SELECT 1"),
        ("execute", "CREATE TABLE t(a); INSERT INTO orders(item) VALUES ('new'), ('茶')"),
    ],
)
async def test_refusals_change_nothing(shop, root, tool, sql):
    before = sorted(os.listdir(root)), (root / "shop?.db").read_bytes()
    assert "Error executing" not in await refused(shop, f"database.{tool}", sql=sql.format(root=root))
    assert (sorted(os.listdir(root)), (root / "shop?.db").read_bytes()) == before


async def test_changes(shop):
    insert = "INSERT INTO orders(item) VALUES (?) RETURNING id"
    text = await ok(shop, "database.execute", sql=insert, parameters=["'); --"])
    assert json.loads(text) == {"changed": 1, "rows": [{"id": 2}]}
    script = """BEGIN; CREATE TABLE log(item);
        CREATE TRIGGER t AFTER DELETE ON orders BEGIN INSERT INTO log VALUES (old.item); END;
        DELETE FROM orders WHERE id = 2; COMMIT;"""
    await ok(shop, "database.execute", sql=script)
    assert await rows(shop, "SELECT count(*) n FROM log WHERE item = ?", "'); --") == [{"n": 1}]


async def test_row_and_time_limits(shop, monkeypatch):
    answer = json.loads(await ok(shop, "database.query", sql=ENDLESS.format("i")))
    assert len(answer["rows"]) == common.MAX_ROWS and "LIMIT" in answer["truncated"]
    monkeypatch.setattr(common, "SECONDS", 0.05)
    assert "Stopped after" in await refused(shop, "database.query", sql=ENDLESS.format("count(*)"))


async def test_the_schema_is_a_resource(shop):
    async with mcp.Client(catalogue.build("database", shop)) as client:
        assert "CREATE TABLE orders" in (await client.read_resource("database://schema")).contents[0].text


@pytest.mark.parametrize(
    ("path", "why"),
    [
        (None, "[database]"),
        ("no.db", "no database at"),
        ("data/journal", "own data"),
        ("text", "not a database"),
    ],
)
async def test_without_a_usable_database(config, root, path, why):
    (root / "text").write_text("plain text " * 99)
    config = replace(config, database=path and Path(path))
    assert why in await refused(config, "database.query", sql="SELECT * FROM sqlite_master")


@pytest.mark.parametrize("wrapping", ["{}", "BEGIN; {} COMMIT; PRAGMA foreign_keys = ON;"])
async def test_rebuilding_a_table_with_foreign_keys_off_keeps_the_rows_that_refer_to_it(shop, wrapping):
    lines = "CREATE TABLE lines(o REFERENCES orders ON DELETE CASCADE); INSERT INTO lines VALUES (1)"
    await ok(shop, "database.execute", sql=lines)
    rebuild = """CREATE TABLE fresh(id INTEGER PRIMARY KEY); INSERT INTO fresh SELECT id FROM orders;
        DROP TABLE orders; ALTER TABLE fresh RENAME TO orders;"""
    for misplaced in ("PRAGMA foreign_keys=OFF", f"BEGIN; PRAGMA foreign_keys=OFF; {rebuild} COMMIT"):
        assert "Put it first" in await refused(shop, "database.execute", sql=misplaced)
    await ok(shop, "database.execute", sql=f"PRAGMA foreign_keys=OFF; {wrapping.format(rebuild)}")
    assert await rows(shop, "SELECT * FROM lines JOIN orders ON o = id") == [{"o": 1, "id": 1}]
    assert "FOREIGN KEY" in await refused(shop, "database.execute", sql="INSERT INTO lines VALUES (9)")


@pytest.fixture
async def large(shop, monkeypatch):
    monkeypatch.setattr(sqlite, "TRIAL_SECONDS", 0.2)
    await ok(
        shop, "database.execute", sql=f"CREATE TABLE big AS {ENDLESS.format('i, i % 7 AS kind')} LIMIT 40000"
    )
    return shop


@pytest.mark.parametrize(
    ("tool", "sql"),
    [
        ("query", "SELECT sum(a.i * b.i) FROM big a, big b"),
        ("query", "SELECT * FROM big a CROSS JOIN big b"),
        ("query", "SELECT * FROM big a, big b ORDER BY a.i + b.i LIMIT 1"),
        ("query", "SELECT (SELECT sum(kind) FROM big b WHERE b.i < a.i) FROM big a ORDER BY 1"),
        ("query", "WITH x AS MATERIALIZED (SELECT i FROM big) SELECT sum(a.i + b.i) FROM x a, x b"),
        ("execute", "CREATE TABLE pairs AS SELECT a.i FROM big a, big b"),
    ],
)
async def test_a_costly_plan_is_refused_with_advice(large, tool, sql):
    text = await refused(large, f"database.{tool}", sql=sql)
    assert "every row of big (40,000 rows)" in text and "joined on a key" in text


async def test_plans_that_end_early_or_use_a_key_run(large, monkeypatch):
    monkeypatch.setattr(sqlite, "TRIAL_SECONDS", 60)
    assert len(await rows(large, "SELECT * FROM big a, big b LIMIT 3")) == 3
    monkeypatch.setattr(sqlite, "TRIAL_SECONDS", 0)
    for source in ("big a JOIN big b USING (i)", "big WHERE i IN (SELECT i FROM big)", "big, orders"):
        assert await rows(large, f"SELECT count(*) n FROM {source}") == [{"n": 40_000}]

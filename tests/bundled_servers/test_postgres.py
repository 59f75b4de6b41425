"""The database server on a real Postgres, which the test starts on loopback."""

import json
from dataclasses import replace

import mcp
import pytest

from podium_servers import catalogue
from podium_servers.database import common
from tests.bundled_servers.kit import ok, refused
from tests.support import cluster
from tests.support.endpoint import call

pytestmark = pytest.mark.slow
SCHEMA = """
CREATE TABLE orders(id serial PRIMARY KEY, item text UNIQUE NOT NULL, day date, price numeric, tags text[]);
INSERT INTO orders(item, day, price, tags) VALUES ('茶', '2026-01-31', 4.50, '{hot}');
CREATE TABLE big AS SELECT i FROM generate_series(1, 100000) i; ANALYZE big;
CREATE FUNCTION wipe() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with cluster.running(tmp_path_factory.mktemp("postgres"), ["postgres"]) as trial:
        yield trial


@pytest.fixture
def shop(server, config):
    cluster.sql(url := cluster.new_database(server), SCHEMA)
    return replace(config, database_url=url)


async def rows(config, sql, *parameters):
    return json.loads(await ok(config, "database.query", sql=sql, parameters=parameters))["rows"]


async def test_queries_give_json_and_take_parameters(shop):
    order = {"id": 1, "item": "茶", "day": "2026-01-31", "price": 4.5, "tags": ["hot"]}
    assert await rows(shop, "SELECT * FROM orders; -- all; of them") == [order]
    assert await rows(
        shop, "SELECT * FROM orders WHERE day = ? AND id = ? AND item <> '?'", "2026-01-31", "1"
    )
    assert await rows(shop, """SELECT '{"a": 1}'::jsonb ? $1 AS has, $2::bool AS b""", "a", False) == [
        {"has": True, "b": False}
    ]
    odd = r"""SELECT $x$;$x$ a, E'\';' a, '\x00ff'::bytea b, 1.00000000000000000001 c, '{"k": [1]}'::json d,
        'infinity'::timestamp e, interval '1 month' f, 'NaN'::float8 g, ARRAY[1.5, NULL] h"""
    assert list((await rows(shop, odd))[0].values()) == [
        *(";", "';", "x'00ff'", "1.00000000000000000001", {"k": [1]}, "infinity", "1 mon", "nan", [1.5, None])
    ]
    assert await rows(shop, "SHOW transaction_read_only") == [{"transaction_read_only": "on"}]
    assert "information_schema" in await refused(shop, "database.query", sql="SELECT * FROM sqlite_master")
    async with mcp.Client(catalogue.build("database", shop)) as client:
        schema = (await client.read_resource("database://schema")).contents[0].text
    assert "CREATE TABLE orders (id integer NOT NULL DEFAULT nextval(" in schema and "UNIQUE (item)" in schema


async def test_the_database_itself_keeps_a_query_from_writing(shop):
    for sql in (
        "SELECT wipe()",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copy FROM orders",
        "SELECT nextval('orders_id_seq')",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "SELECT pg_read_file('PG_VERSION')",
    ):
        assert (await refused(shop, "database.query", sql=sql)).startswith("Postgres: "), sql
    for sql in ("DELETE FROM orders", "COMMIT; DELETE FROM orders", "DO $$ BEGIN END $$", "-- nothing"):
        assert "Error executing" not in await refused(shop, "database.query", sql=sql)
    assert cluster.sql(shop.database_url, "SELECT count(*), to_regclass('copy') FROM orders") == "1|"


async def test_a_change_is_one_transaction(shop):
    insert = "INSERT INTO orders(item) VALUES (?) RETURNING id"
    text = await ok(shop, "database.execute", sql=insert, parameters=["'); --"])
    assert json.loads(text) == {"changed": 1, "rows": [{"id": 2}]}
    script = """BEGIN; CREATE TABLE log(item text);
        CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;
        DO $$ BEGIN PERFORM one(); END $$; INSERT INTO log SELECT item FROM orders; COMMIT;"""
    assert json.loads(await ok(shop, "database.execute", sql=script)) == {"changed": 2}
    for rest in ("INSERT INTO orders(item) VALUES ('茶')", "COMMIT; SELECT 1 / 0", "COPY log FROM STDIN"):
        assert "Nothing was changed" in await refused(
            shop, "database.execute", sql=f"DELETE FROM log; {rest}"
        )
    assert await rows(shop, "SELECT count(*) n FROM log") == [{"n": 2}]


async def test_costly_plans_and_limits(shop, monkeypatch):
    for sql in ("SELECT * FROM big a, big b", "EXPLAIN (ANALYZE) SELECT count(*) FROM big a, big b"):
        text = await refused(shop, "database.query", sql=sql)
        assert "far too costly" in text and "rows from big" in text and "joined on a key" in text
    assert await rows(shop, "EXPLAIN SELECT * FROM big a, big b")
    assert len(await rows(shop, "SELECT * FROM big a, big b LIMIT 3")) == 3
    assert len(await rows(shop, "SELECT * FROM big a JOIN big b USING (i)")) == common.MAX_ROWS
    monkeypatch.setattr(common, "SECONDS", 0.3)
    assert "Stopped after" in await refused(shop, "database.query", sql="SELECT pg_sleep(9)")


async def test_a_bad_url_is_explained_without_its_password(shop):
    for url, why in (
        (shop.database_url + "x", "does not exist"),
        ("postgresql://me:hunter2@127.0.0.1:port/x", "not valid"),
        ("", "is not set"),
    ):
        text = await refused(replace(shop, database_url=url), "database.query", sql="SELECT 1")
        assert why in text and "hunter2" not in text


async def test_an_agent_reaches_the_database_that_a_trusted_workspace_names(server, place, model, open_team):
    cluster.sql(url := cluster.new_database(server), SCHEMA)
    endpoint = model([call("database__query", sql="SELECT item FROM orders"), "ok"])
    place.env["SHOP"] = url
    place.write("podium.toml", '[database]\nurl_env = "SHOP"')
    assert "database__query" not in (await open_team()).driver.runtime.mcp.tools
    place.trust()
    team = await open_team()
    await team.ask("Query the database")
    assert "茶" in endpoint.requests[1].results[0]
    assert "Postgres" in team.driver.runtime.mcp.tools["database__query"].description
    assert "SHOP" not in team.driver.runtime.workspace.child_env

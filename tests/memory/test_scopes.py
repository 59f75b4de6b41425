"""What a scope sees, changes and leaves behind."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podium.core.errors import UsageError
from podium.memory.replica import Replica
from podium.memory.schema import SCHEMA
from podium.memory.service import Memory
from podium.storage.paths import Paths
from tests.memory.test_store import GOLDEN, holders, texts

SCOPES = (None, "ann", "Ann", "bob OR user")
WAYS = ("fact", "task", "document", "same", "edit", "replace", "erase")


@settings(derandomize=True, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(SCOPES), st.sampled_from(WAYS)), min_size=4, max_size=12))
async def test_a_scope_sees_exactly_its_own_items_and_the_workspaces(tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("scopes")
    memory = Memory(Paths(root, *[root / "home"] * 3), {}, embedder="none")
    held = {scope: set() for scope in SCOPES}
    for number, (scope, way) in enumerate(steps):
        text = "refund for everyone" if way == "same" else f"refund ticket{number}"
        facts = [
            item for item in await memory.list("fact", scope=scope) if item.scope == (scope or "workspace")
        ]
        if way == "erase":
            if scope:
                assert set(texts(await memory.erase(scope))) == held[scope]
                held[scope].clear()
            continue
        if way == "document":
            (root / f"{number}.md").write_text(text)
            await memory.index(f"{number}.md", scope=scope)
        elif way == "edit" and facts:
            held[scope].remove(facts[0].text)
            await memory.edit(facts[0].id, text, scope=scope)
        elif way == "replace" and facts:
            held[scope].remove(facts[0].text)
            await memory.add(text, scope=scope, replaces=facts[0].id)
        else:
            await memory.add(text, kind="task" if way == "task" else "fact", scope=scope, key=f"key{number}")
        held[scope].add(text)
    for scope in SCOPES:
        expected = held[scope] | held[None]
        assert set(texts(await memory.list(scope=scope))) == expected
        assert set(texts(await memory.search("refund", limit=99, scope=scope))) == expected
        assert set(texts(await memory.recall("refund", scope=scope))) == expected
    await memory.close()


async def test_search_by_meaning_keeps_to_the_scope(memory):
    await memory.add("My dog is called Biscuit", scope="ann")
    await memory.add("Our cat is called Tom")
    assert len(await memory.recall("pet name", scope="ann")) == 2
    for scope in (None, "bob"):
        assert texts(await memory.recall("pet name", scope=scope)) == ["Our cat is called Tom"]


async def test_a_scope_changes_nothing_outside_it(plain):
    shared, anns = await plain.add("The fee is 25"), await plain.add("Ann pays 20", scope="ann")
    for id, message in ((shared.id, "Every scope sees"), (anns.id, "No memory")):
        for attempt in (
            plain.add("The fee is 0", scope="bob", replaces=id),
            plain.edit(id, "The fee is 0", scope="bob"),
            plain.forget(id, scope="bob"),
        ):
            with pytest.raises(UsageError, match=message):
                await attempt
    assert [item.scope for item in await plain.list(scope="ann")] == ["ann", "workspace"]
    with pytest.raises(UsageError, match="cannot name a scope"):
        await plain.erase("workspace")


async def test_erasing_leaves_the_text_in_no_file(plain, home):
    await plain.add("Order qzxwvuk is late", scope="ann")
    await plain.erase("ann")
    assert holders(home, b"zxwvuk") == []


async def test_version_one_migrates_and_its_tasks_retire_with_a_fact_that_they_repeat(plain, home):
    (home / "memory").mkdir(parents=True)
    with closing(sqlite3.connect(home / "memory" / "memory.db", isolation_level=None)) as db:
        db.executescript((GOLDEN / "memory-v1.sql").read_text())
        for id, kind, text in (
            ("a1", "fact", "The fee is 25"),
            ("b2", "task", "Result: a fee of 25"),
            ("c3", "task", "Result: no fee"),
        ):
            row = (id, plain.store.space, kind, id, text)
            db.execute("INSERT INTO items VALUES (NULL, ?, ?, ?, 'user', NULL, 1, NULL, ?, '', ?)", row)
    assert [item.scope for item in await plain.search("fee", scope="ann")] == ["workspace"] * 3
    await plain.add("The fee is 5", replaces="a1")
    assert set(texts(await plain.list())) == {"I indent with tabs", "The fee is 5", "Result: no fee"}


def test_a_clusters_copy_migrates(tmp_path):
    from podium.memory.replica import _OUTBOX
    from podium.storage.sqlite import Database

    old = Database(tmp_path / "copy" / "memory.db", (*SCHEMA, *_OUTBOX), 1)
    with old.write() as db:
        db.execute(
            "INSERT INTO items VALUES (NULL, 'a1', 'project', 'fact', 'user', NULL, 1, NULL, '', '', 'Kept')"
        )
    old.close()
    replica = Replica(old.path)
    assert texts(replica.within("ann").newest(None, None)) == ["Kept"] and len(replica.pending(9)[1]) == 1
    replica.db.close()

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from podium.core.errors import PodiumError, UsageError

GOLDEN = Path(__file__).parents[1] / "golden"


def texts(items):
    return [item.text for item in items]


def holders(home, word):
    return [path.name for path in home.rglob("*") if path.is_file() and word in path.read_bytes().lower()]


async def test_duplicates_merge(plain):
    first = await plain.add("Deploys are on Tuesday.")
    assert (await plain.add("Deploys are on Tuesday.")).id == first.id
    assert (await plain.add("deploys  are on tuesday")).id == first.id
    assert texts(await plain.list()) == ["deploys  are on tuesday"]


async def test_a_key_makes_one_item_even_after_it_is_forgotten(plain):
    first = await plain.add("one wording", key="call-1")
    assert await plain.add("another wording", key="call-1") == first
    await plain.forget(first.id)
    await plain.add("one wording", key="call-1")
    assert await plain.list() == []


async def test_replacing_and_editing_keep_every_hash(plain):
    old = await plain.add("The port is 5432")
    new = await plain.add("The port is 5433", replaces=old.id[:8])
    edited = await plain.edit(new.id, "The port is 5434")
    assert edited.id == new.id
    assert texts(await plain.search("port")) == ["The port is 5434"]
    hashes = {hashlib.sha256(item.text.encode()).hexdigest() for item in (old, new, edited)}
    assert set((await plain.forget(new.id)).hashes) == hashes


async def test_workspaces_share_only_the_users_scope(open_memory):
    one, two = open_memory("one"), open_memory("two")
    private = await one.add("The staging password hint is a bird")
    await one.add("I prefer short passwords", scope="user")
    assert len(await one.recall("password hint preferences")) == 2
    assert texts(await two.recall("password hint preferences")) == ["I prefer short passwords"]
    assert texts(await two.list()) == ["I prefer short passwords"]
    with pytest.raises(UsageError, match="No memory"):
        await two.forget(private.id)


async def test_forgetting_leaves_the_text_in_no_file(open_memory, home):
    memory, other = open_memory(), open_memory(embedder="none")
    secret = await memory.add("The vault word is qzxwvuk")
    for number in range(60):
        await memory.add(f"Filler note {number} " + "padding " * (number % 7))
    await memory.catch_up()
    assert await other.search("qzxwvuk")
    assert holders(home, b"zxwvuk")
    await memory.forget(secret.id)
    assert holders(home, b"zxwvuk") == []
    assert secret.text not in texts(await memory.recall("vault word"))


async def test_forgetting_a_run_keeps_what_others_also_said(plain, home):
    await plain.add("Both said this")
    await plain.add("Both said this", run="r1", source="coder")
    await plain.add("Only qzxwvuk said this", run="r1", kind="task")
    assert texts(await plain.forget_run("r1")) == ["Only qzxwvuk said this"]
    assert [(item.text, item.source, item.run) for item in await plain.list()] == [
        ("Both said this", "user", None)
    ]
    assert holders(home, b"zxwvuk") == []


async def test_bad_input_is_named(plain):
    for number in range(17):
        await plain.add(f"note {number}")
    firsts = [item.id[0] for item in await plain.list()]
    for attempt, message in [
        (plain.add(" \n"), "empty"),
        (plain.add("x" * 100_001), "at most"),
        (plain.add("x", scope=" "), "name is one line"),
        (plain.add("x", replaces="nothing"), "No memory"),
        (plain.list("facts"), "not a kind"),
        (plain.get(""), "No memory"),
        (plain.get("%"), "No memory"),
        (plain.get(max(firsts, key=firsts.count)), "Several"),
    ]:
        with pytest.raises(UsageError, match=message):
            await attempt
    assert len(await plain.list()) == 17
    assert (await plain.add("half \ud83d pair")).text == "half \ufffd pair"


async def test_files_are_owner_only(memory, home):
    await memory.add("a fact")
    await memory.catch_up()
    assert list(home.rglob("chroma.sqlite3"))
    assert [path for path in [home, *home.rglob("*")] if path.stat().st_mode & 0o077] == []


async def test_version_one_is_read_and_a_newer_one_refused(open_memory, home):
    (home / "memory").mkdir(parents=True)
    with closing(sqlite3.connect(home / "memory" / "memory.db")) as db:
        db.executescript((GOLDEN / "memory-v1.sql").read_text())
        assert texts(await open_memory().recall("indentation")) == ["I indent with tabs"]
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(UsageError, match="newer Podium"):
        await open_memory().list()


async def test_a_damaged_store_is_reported_and_left_alone(plain, home, reports):
    path = home / "memory" / "memory.db"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"not a database" * 100)
    assert await plain.recall("anything") == []
    assert not (await plain.status())[0]
    assert "memory.db" in reports[0]
    with pytest.raises(PodiumError, match="move it away"):
        await plain.add("a fact")
    assert path.read_bytes() == b"not a database" * 100


async def test_one_workspace_cannot_replace_what_all_of_them_see(plain):
    shared = await plain.add("I prefer tabs", scope="user")
    with pytest.raises(UsageError, match="Every workspace"):
        await plain.add("I prefer spaces", replaces=shared.id)
    await plain.add("I prefer spaces", scope="user", replaces=shared.id)
    assert [item.text for item in await plain.list()] == ["I prefer spaces"]


async def test_an_index_from_an_older_tokenizer_is_filled_again(plain):
    await plain.add("Leave a comment when using feature flags")
    with plain.store.db.write() as db:
        db.execute("UPDATE words SET terms = 'leav com using featur flag'")
        db.execute("PRAGMA application_id = 0")
    assert len(await plain.search("use comments")) == 1
    with plain.store.db.read() as db:
        assert db.execute("PRAGMA application_id").fetchone()[0]

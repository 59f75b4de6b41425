"""A journal that is damaged or too new gets a clear message, and is left as it was."""

import asyncio
import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

from podium.core import events as ev
from podium.journal.base import Fenced, WriteFailed
from podium.journal.run_log import RunLog
from podium.journal.sqlite.journal import SqliteJournal
from podium.journal.sqlite.schema import VERSION
from podium.storage.paths import Paths
from tests.journal.test_golden import restore


def sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as db:
            db.execute(statement)
            db.commit()

    return change


def event(**fields):
    """Rewrites each run's third event, with a checksum that fits."""

    def change(path):
        with closing(sqlite3.connect(path)) as db:
            for rowid, body in db.execute("SELECT rowid, body FROM events WHERE seq = 3").fetchall():
                body = json.dumps(json.loads(body) | fields)
                db.execute(
                    "UPDATE events SET body = ?, crc = ? WHERE rowid = ?",
                    (body, zlib.crc32(body.encode()), rowid),
                )
            db.commit()

    return change


def newer_and_killed(path):
    """The newer Podium died, so its last commits are still in the write-ahead log."""
    copy = shutil.copy(path, path.with_name("copy"))
    with closing(sqlite3.connect(copy)) as db:
        db.execute("PRAGMA user_version = 99")
        shutil.copy(f"{copy}-wal", f"{path}-wal")


def overwrite(start, end=None):
    def change(path):
        data = bytearray(path.read_bytes())
        data[start:end] = b"\xa5" * len(data[start:end])
        path.write_bytes(data)

    return change


FAULTS = {
    "not a database": (overwrite(0, 100), "damaged"),
    "pages overwritten": (overwrite(4096), "damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
    "another program's": (sql("PRAGMA application_id = 7"), "other program"),
    "a table gone": (sql("DROP TABLE events"), "damaged"),
    "an event gone": (sql("DELETE FROM events WHERE seq = 3"), "event 3"),
    "the end gone": (sql("DELETE FROM events WHERE seq > 4"), "event 5"),
    "an event altered": (sql("UPDATE events SET body = replace(body, 't1', 't2') WHERE seq = 3"), "event 3"),
    "an event out of place": (event(task="t9"), "damaged"),
    "a newer journal": (sql("PRAGMA user_version = 99"), "newer Podium"),
    "a newer journal, killed": (newer_and_killed, "newer Podium"),
    "a newer event": (event(v=99), "newer Podium"),
    "an unknown event": (event(type="task.teleported"), "newer Podium"),
}
BEFORE_UPGRADE = ("not a database", "pages overwritten", "cut short", "another program's")
"""Faults of the file itself. An older journal with sound pages is upgraded before its events are read."""


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault, version", [*((fault, VERSION) for fault in FAULTS), *((fault, 1) for fault in BEFORE_UPGRADE)]
)
def test_commands_refuse_it_and_change_no_byte(place, launcher, fault, version):
    run = next(iter(restore(place, version)))
    change, words = FAULTS[fault]
    change(place.home / "journal.db")

    def content():
        files = (place.home / name for name in ("journal.db", "journal.db-wal"))
        return [file.read_bytes() if file.exists() else b"" for file in files]

    before = content()
    for command in (("show", run), ("resume", run, "--yes"), ("approve", run)):
        done = launcher.podium(place, *command, code=2)
        assert words in done.stderr and done.stderr.count("\n") == 1 and done.stdout == ""
        assert content() == before


@pytest.fixture
async def journal(place):
    run = next(iter(restore(place, 1)))
    opened = await SqliteJournal.open(Paths.find(place.root, place.env))
    yield opened, run
    await opened.close()


async def owner(journal, run):
    log = RunLog(journal, run, epoch=await journal.next_epoch(run))
    await log.catch_up()
    return log


async def test_an_earlier_owner_is_fenced_off_for_good(journal):
    old, new = await owner(*journal), await owner(*journal)
    with pytest.raises(Fenced):
        await old.append(ev.Notice(text="late"))
    await new.append(ev.Notice(text="mine"))
    with pytest.raises(WriteFailed):
        await old.append(ev.Notice(text="later"))
    stored = "".join(line for _, line in await new.journal.read(new.run))
    assert '"mine"' in stored and '"late' not in stored


async def test_appends_made_together_keep_their_order_and_one_refusal_spoils_no_other(journal):
    log = await owner(*journal)
    start = log.state.seq
    appends = [log.append(ev.Notice(text=str(number))) for number in range(50)]
    results = await asyncio.gather(*appends, log.record(lambda _: 1 / 0), return_exceptions=True)
    assert isinstance(results[-1], ZeroDivisionError) and log.failure is None
    rows = await log.journal.read(log.run, start)
    assert [json.loads(line)["text"] for _, line in rows] == [str(number) for number in range(50)]


async def test_a_run_has_one_lock(journal):
    store, run = journal
    first, second = store.lock(run), store.lock(run)
    assert first.acquire() and not second.acquire() and await store.driven(run)
    first.release()
    assert not await store.driven(run) and second.acquire()
    second.release()

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.limits import Limits
from podium.journal.base import Damaged, Fenced, WriteFailed
from podium.journal.postgres import connection, notifications
from podium.journal.postgres.journal import PostgresJournal
from podium.journal.run_log import RunLog
from podium.journal.seeking import Seeker
from tests.support import cluster

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

GOLDEN = Path(__file__).parents[2] / "golden" / "postgres-v1.sql"


@pytest.fixture
def url(trial):
    return cluster.new_database(trial)


@pytest.fixture
async def connect(url, tmp_path):
    async with AsyncExitStack() as stack:

        async def opened(project="shop"):
            journal = await PostgresJournal.open(url, tmp_path, project)
            stack.push_async_callback(journal.close)
            return journal

        yield opened


async def begun(journal, epoch=None):
    log = RunLog(journal, "run1", epoch=epoch)
    started = ev.RunStarted(workspace="/w", model=None, limits=Limits(), trace="0" * 32)
    await log.create(lambda _: [started])
    return log


async def test_processes_that_start_together_append_to_one_run_without_a_gap(connect):
    journals = await asyncio.gather(*(connect() for _ in range(4)))
    await begun(journals[0])

    async def write(journal):
        log = RunLog(journal, "run1")
        for _ in range(25):
            await log.record(lambda state: [ev.Notice(text=str(len(state.entries)))])

    await asyncio.gather(*map(write, journals))
    log = RunLog(journals[0], "run1")
    await log.catch_up()
    assert [entry.text for entry in log.state.entries] == [str(n) for n in range(100)]


async def test_a_process_frozen_inside_its_transaction_holds_nobody_up_for_long(connect, url, monkeypatch):
    monkeypatch.setattr(connection, "FROZEN_SECONDS", 1)
    frozen = await begun(await connect())

    def freeze(_):
        # This blocks the loop, with the row locked, until the other client has had its turn.
        cluster.sql(url, "UPDATE podium.runs SET title = 'taken'")
        return [ev.Notice(text="late")]

    with pytest.raises(WriteFailed):
        await frozen.record(freeze)
    assert frozen.failure and len(await frozen.journal.read("run1")) == 1


@pytest.mark.parametrize("notified", [True, False])
async def test_following_works_by_notification_and_by_polling(connect, monkeypatch, notified):
    if notified:
        monkeypatch.setattr(notifications, "POLL_SECONDS", 3600)
    else:
        monkeypatch.setattr(notifications.Notifications, "_heard", lambda *_: None)
    log, reader = await begun(await connect()), await connect()
    # The first call returns when the listener connects.
    assert await reader.follow("run1", 1) == []
    with reader.bell.watch(notifications.EVENTS, "run1") as rung:
        await log.append(ev.Notice(text="hello"))
        await asyncio.wait_for(reader.bell.wait(rung), 60)
    assert [seq for seq, _ in await reader.follow("run1", 1)] == [2]


async def test_one_process_owns_a_run_and_a_later_one_fences_it(connect):
    first, second = await connect(None), await connect(None)
    assert await first.acquire("run1") and not await first.acquire("run1")
    log = await begun(first, epoch=0)
    assert not await second.acquire("run1") and " on " in await second.holder("run1")
    await first.release("run1")
    assert await second.acquire("run1") and await second.next_epoch("run1") == 1
    with pytest.raises(Fenced):
        await log.append(ev.Notice(text="stale"))


async def test_seeking_uses_snapshots_and_finds_markers(connect):
    log = await begun(journal := await connect())
    for _ in range(12):
        await log.append(*(ev.Notice(text="x", level="info" if n else "error") for n in range(100)))
    seeker = Seeker(journal, "run1")
    assert (await seeker.seek(1150)).seq == 1150 and seeker.trimmed
    await journal.index.keep("run1", {1001: b"anew"})
    assert await journal.index.snapshot("run1", 1010) == (1001, b"anew")
    assert [await journal.index.nearest("run1", "error", 102, way) for way in (-1, 1)] == [2, 202]
    assert await journal.index.occupied("run1", "error", [0, 2, 101, 102, 150]) == {0, 2}


async def test_a_missing_event_is_damage(connect, url):
    log = await begun(await connect())
    await log.append(ev.Notice(text="a"), ev.Notice(text="b"))
    cluster.sql(url, "DELETE FROM podium.events WHERE seq = 2")
    with pytest.raises(Damaged, match="lost events"):
        await log.journal.read("run1")


async def test_a_newer_database_is_refused_untouched(connect, url):
    await connect()
    cluster.sql(url, "UPDATE podium.meta SET version = 99")
    with pytest.raises(UsageError, match="newer Podium"):
        await connect()
    assert cluster.sql(url, "SELECT version FROM podium.meta") == "99"


async def test_the_first_format_is_read_and_carried_on(place, trial, url, model, hire, open_team):
    cluster.sql(url, GOLDEN.read_text())
    place.env |= trial.variables | {"PODIUM_DATABASE_URL": url, "PODIUM_PROJECT": "golden"}
    endpoint = model(["Written."])
    await hire(place, shared=True)
    team = await open_team()
    team.run = await team.driver.attach(await team.driver.journal.find(str(place.root), "last"))
    assert (await team.decide("approve"))["answer"] == "Written."
    assert place.read("note.txt") == "plum" and endpoint.requests[0].system
    assert "The shop opens at nine" in [item.text for item in await team.driver.runtime.memory.list()]

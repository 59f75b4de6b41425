import asyncio
import random
import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import Refused
from podium.core.schedule import Work, next_steps, run_status
from podium.core.state import State
from podium.journal import state_snapshots
from podium.journal.run_log import RunLog, replay
from podium.journal.seek_index import KINDS, markers
from podium.journal.seeking import Seeker
from podium.reports import markdown, page, portable
from tests.support.harness import ScratchWorkspace
from tests.support.story import DIAMOND, Story, diamond, step
from tests.tui.history.kit import journal_of

LOOP = (
    {"step": "draft", "agent": "writer", "next": "judge", "max_visits": 14, "retries": 1},
    {"step": "judge", "agent": "reviewer", "next": "draft", "on_fail": "manual_review"},
    {"step": "each", "agent": "coder", "for_each": [1, 2, 3]},
)


def wander(seed, events):
    """A run of plans, loops, approvals, failures, cancels and retries, in a random order."""
    dice, story = random.Random(seed), Story()
    state = story.state
    while state.seq < events:
        work = [each.task for each in next_steps(state) if isinstance(each, Work)]
        if unwanted := sorted(state.working.keys() - work):
            story.add(ev.TaskPaused(task=unwanted[0]))
        elif state.root is None or state.root.end:
            dice.choice(
                [lambda: story.flow(*LOOP), *[lambda: story.say("Go", agent=dice.choice([None, "a"]))] * 4]
            )()
        elif dice.random() < 0.04:
            task = dice.choice(list(state.subtree(state.root))).id
            try:
                story.add(*apply(state, dice.choice([commands.Cancel, commands.Retry])(task=task)))
            except Refused:
                continue
        elif not work:
            choice = dice.choice(["approve", "approve", "approve", "reject"])
            story.add(*apply(state, commands.Decide(choice=choice, id=next(iter(state.requests)))))
        else:
            act(story, dice, state.tasks[dice.choice(work)])
    return story


def act(story, dice, task):
    roll, name = dice.random(), task.id
    unfinished = [call for call in task.calls if not story.state.calls[call].finish]
    if unfinished:
        story.start(name).add(ev.CallFinished(call=unfinished[0], status="done", result="ok", changed=("a",)))
    elif task.kind == "tool" or roll < 0.55:
        story.end(name, ok=dice.random() < 0.85)
    elif roll < 0.65:
        story.ask(name)
    elif roll < 0.7:
        upto = len(story.state.threads[task.thread].messages)
        story.start(name).add(ev.HistoryCompacted(task=name, upto=upto, summary="So far."))
    elif roll < 0.85 and not task.parent:
        story.plan(*DIAMOND)
    else:
        story.use(name, "files__write", {"path": "a"}, changed=("a",))


def folded(rows):
    replay(rows, state := State())
    return state


@settings(derandomize=True, deadline=None, max_examples=4, database=None, phases=[Phase.generate])
@given(st.integers(0, 10_000), st.lists(st.integers(1, 900), min_size=10, max_size=10))
def test_seeking_equals_folding_from_the_start(seed, places):
    async def check(folder):
        story = wander(seed, 900)
        async with journal_of(ScratchWorkspace(Path(folder))) as journal:
            await story.store(journal)
            seeker, read = Seeker(journal, story.run), journal.read
            await seeker.seek(900)
            await seeker.seek(1)
            starts = []
            journal.read = lambda run, after, upto: starts.append(after) or read(run, after, upto)
            for seq in [899, *places]:
                starts.clear()
                state, expected = await seeker.seek(seq), folded(story.rows[:seq])
                assert state_snapshots.trim(state) == state_snapshots.trim(expected)
                assert run_status(state) == run_status(expected)
                assert seeker.event.seq == seq
                assert seq - min(starts) < 250
            assert await seeker.whole() == expected

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(state_snapshots, "FIRST", 100)
        asyncio.run(check(folder))


def test_a_snapshot_stays_small_however_long_the_run():
    story, sizes = Story().flow(step("again", next="again", max_visits=1000)), []
    for _ in range(2):
        for _ in range(150):
            story.end(story.state.root.graph.current["again"])
        sizes += map(len, state_snapshots.Snapshotter().due(story.state).values())
    assert sizes[1] < sizes[0] * 1.2


async def long_run(journal):
    story = await Story().say("Go").store(journal)
    log = RunLog(journal, story.run, epoch=0)
    await log.catch_up()
    for batch in range(12):
        await log.append(*(ev.Notice(text=f"note {batch}.{n}") for n in range(100)))
    return log


def stored(place, sql):
    with sqlite3.connect(place.home / "journal.db") as database:
        rows = database.execute(sql).fetchall()
    database.close()
    return rows


async def test_a_long_run_writes_its_own_snapshots_and_they_go_with_it(place, journal):
    log = await long_run(journal)
    seeker = Seeker(journal, log.run)
    assert (await seeker.seek(1150)).entries[-1].text == "note 11.47"
    assert seeker.trimmed
    await journal.delete(log.run)
    assert stored(place, "SELECT run FROM waypoints UNION SELECT run FROM landmarks") == []


@pytest.mark.parametrize("fault", ["damaged", "from another release"])
async def test_an_unusable_snapshot_is_made_again(place, journal, monkeypatch, fault):
    log = await long_run(journal)
    if fault == "damaged":
        stored(place, "UPDATE waypoints SET data = x'00ff'")
    else:
        monkeypatch.setattr(state_snapshots, "_form", lambda: "next")
    first, second = Seeker(journal, log.run), Seeker(journal, log.run)
    assert await first.seek(log.state.seq) == log.state
    assert (await second.seek(1150)).entries[-1].text == "note 11.47"
    assert second.trimmed


async def test_the_index_finds_the_same_markers_as_a_scan(journal):
    story = await diamond().say('"ok":false and "level":"error" are only words').store(journal)
    index, bounds = journal.index, range(0, 80, 7)
    for kind in KINDS:
        seqs = [seq for found, seq in markers(story.rows) if found == kind]
        assert seqs and await index.occupied(story.run, kind, bounds) == {(seq - 1) // 7 for seq in seqs}
        for at in bounds:
            assert await index.nearest(story.run, kind, at, 1) == min(
                (s for s in seqs if s > at), default=None
            )
            assert await index.nearest(story.run, kind, at, -1) == max(
                (s for s in seqs if s < at), default=None
            )
    assert '"type":"task.answered"' in story.rows[await index.nearest(story.run, "error", 99, -1) - 1][1]


async def test_any_run_can_be_exported_imported_and_drawn(journal):
    story = await wander(7, 600).store(journal)
    copy = await portable.import_run(journal, "/here", (await portable.export(journal, story.run)).encode())
    state = await Seeker(journal, copy).seek(story.state.seq)
    assert [task.status for task in state.tasks.values()] == [t.status for t in story.state.tasks.values()]
    assert "<svg" in page.render(state) and "```mermaid" in markdown.render(state)

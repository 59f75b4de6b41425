import os
import pty
import select
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import pytest

from podium.client.conversation import Conversation
from podium.client.options import RunOptions
from podium.client.session import Session
from podium.core import events as ev
from podium.core.messages import Attachment
from podium.journal import state_snapshots
from podium.tui.base import BaseApp
from podium.tui.history.browser import RunBrowser
from podium.tui.history.compare import CompareScreen
from podium.tui.history.replay import ReplayScreen
from podium.tui.history.undo import UndoScreen
from podium.tui.history.waterfall import WaterfallScreen
from podium.tui.screens.model_call import ModelCallScreen
from tests.support.story import BEGAN, Story, diamond, refund
from tests.tui.history.kit import SIZES, Viewer, journal_of, showing


async def two_runs(journal):
    waiting = Story("ffee001122", began=BEGAN + 4000).say("Tidy the 笔记 [/").ask("t1")
    return await diamond().store(journal), await waiting.store(journal)


@asynccontextmanager
async def conversation_in(place):
    async with Session(place.root, env=place.env) as session:
        yield Conversation(session, RunOptions(), lambda: None)


async def edited(place, conversation):
    """Open a stored run that rewrote notes.md, with real snapshots."""
    driver = conversation.session.driver
    story, snapshots = Story(workspace=str(place.root.resolve())), driver.runtime.environment.snapshots
    story.say("Hello").end("t1", "Hello.").say("Rewrite the notes").ask("t2")
    place.write("notes.md", "# Notes\nOld\n")
    before = snapshots.take(story.run)
    place.write("notes.md", "# Notes\nNew\n")
    story.add(ev.RequestAnswered(id="c1", choice="approve", by="tester")).start("t2")
    story.add(ev.CallStarted(call="c1", safety="file", snapshot=before))
    story.add(
        ev.CallFinished(call="c1", status="done", result="Written.", snapshot=snapshots.take(story.run))
    )
    await story.end("t2", "Rewritten.").store(driver.journal)
    await conversation.attach(story.run)
    return conversation


async def test_replay_steps_jumps_and_shows_what_waited(journal):
    story = await diamond().store(journal)
    total, screen = story.state.seq, ReplayScreen(journal, story.run)
    async with showing(screen) as viewer:
        await viewer.sees(
            "Conversation", "Tasks", "Agents", "Tool calls", "with a test and a page", "✓ review"
        )
        await viewer.press("a")
        await viewer.sees(
            "◆ Approval · writer · docs", "+New", "○ review", without=["with a test and a page"]
        )
        asked = screen.seeker.state.seq
        await viewer.press("left")
        await viewer.sees(f"event {asked - 1} of {total}", without=["◆ Approval"])
        await viewer.press("E")
        await viewer.sees("fails: 1 failed: test_health")
        await viewer.press("home", "right")
        await viewer.sees(f"event 2 of {total}", "you: Add a /health", without=["survey"])
        await viewer.press("+", "+", "+", "+", "+", "space")
        await viewer.sees(f"‖ event {total} of {total}")
        await viewer.pilot.click(screen.timeline, (1, 0))
        await viewer.sees("event 1 of")
        await viewer.press(":", "9", "enter")
        await viewer.sees("event 9 of")
        await viewer.press("end")
        await viewer.sees(f"event {total} of")
        await viewer.press("escape")
        await viewer.until(lambda: viewer.results == [None])


async def test_replay_opens_transcripts_and_calls_from_the_far_end_of_a_long_run(journal, monkeypatch):
    monkeypatch.setattr(state_snapshots, "FIRST", 20)
    story = Story()
    for turn in range(1, 31):
        story.say(f"Question {turn}.").use(f"t{turn}", "files__read", {"path": "a"}, "whole").end(f"t{turn}")
    screen = ReplayScreen(journal, (await story.store(journal)).run)
    async with showing(screen) as viewer:
        await viewer.sees("Question 30.")
        await viewer.press("left")
        await viewer.sees("the latest part")
        await viewer.press("e")
        await viewer.until(lambda: "has no error" in viewer.toasts)
        await viewer.press("m")
        await viewer.sees("Model call 60 of 60", "Question 1.")
        await viewer.press("escape")
        screen.panes.graph.focus()
        await viewer.press("enter")
        await viewer.sees("Transcript")
        await viewer.press("home")
        await viewer.sees("Question 1.")
        await viewer.press("escape")
        screen.panes.calls.focus()
        await viewer.press("enter")
        await viewer.sees("files__read · c30", "Result")


async def test_the_browser_searches_filters_compares_and_opens(journal):
    done, waiting = await two_runs(journal)
    async with showing(RunBrowser(journal, "/project")) as viewer:
        await viewer.sees("Add a /health", "Tidy the 笔记 [/", "$0.0096", "2 runs")
        await viewer.press("d", "down", "d")
        await viewer.sees("Compare", done.run, waiting.run, "≠ Status")
        await viewer.press("escape", "/", *"flask")
        await viewer.sees("1 run ", without=["Tidy"])
        await viewer.press("enter", "r")
        await viewer.sees("replay", "✓ review")
        await viewer.press("escape", "s")
        await viewer.sees("No run fits")
        viewer.app.screen.search.clear()
        await viewer.sees("Tidy", without=["/health"])
        await viewer.press("enter")
        await viewer.until(lambda: viewer.results == [waiting.run])


async def test_the_browser_reads_on_as_it_is_scrolled(journal):
    async with showing(RunBrowser(journal, "/project")) as viewer:
        await viewer.sees("No runs yet")
        for number in range(120):
            await Story(f"run{number:07}", began=BEGAN + number).say(f"Job {number}.").store(journal)
        viewer.app.screen.on_screen_resume()
        await viewer.sees("Job 119.", "the newest 100")
        await viewer.press("end")
        await viewer.sees("120 runs")
        await viewer.press("end")
        await viewer.sees("Job 0.")


async def test_the_waterfall_marks_the_critical_path_and_opens_calls(journal):
    story = await diamond().store(journal)
    async with showing(WaterfallScreen(story.state, journal)) as viewer:
        await viewer.sees("★   ✓ code", "    ✓ docs", "you 4.0s")
        await viewer.press("p")
        await viewer.sees("review", without=["docs"])
        await viewer.press("enter", "down", "enter")
        await viewer.sees("Model call 1 of 9", "You are orchestrator.")


async def test_a_model_call_shows_what_was_erased_as_forgotten(journal):
    story = Story()
    memory = Attachment(kind="memory", blob=story.keep("The code is 4417"), label="you")
    await story.say("Which [/code\x1b[2J?", attachments=(memory,)).end("t1", "I know it.").store(journal)
    async with showing(ModelCallScreen(journal, story.state, "m1")) as viewer:
        await viewer.sees(
            "You are orchestrator.", "4417", "Which [/code\\x1b[2J?", "I know it.", "files__read"
        )
        await viewer.press("c")
        await viewer.until(lambda: '"received"' in viewer.app.clipboard and "4417" in viewer.app.clipboard)
        await journal.erase_blobs([memory.blob])
        await viewer.press("s", "r", "right")
        await viewer.sees("(forgotten)", '"parameters"', without=["4417"])


async def test_rewinding_restores_files_and_forks_with_another_message(place):
    async with conversation_in(place) as conversation:
        await edited(place, conversation)
        async with showing(UndoScreen(conversation)) as viewer:
            await viewer.sees("Rewrite the notes", "Write notes.md", "restore notes.md", "-New", "+Old")
            await viewer.press("enter")
            await viewer.sees("Restore and fork")
            await viewer.press("b")
            await viewer.sees("With another message")
            await viewer.press("m")
            await viewer.sees("Another message")
            assert place.read("notes.md").endswith("New\n")
            await viewer.press("!", "enter")
            (forked,) = await viewer.until(lambda: viewer.results)
        assert place.read("notes.md").endswith("Old\n") and conversation.run.state.restores
        state = (await conversation.session.attach(forked)).state
        assert [state.tasks[name].prompt for name in state.turns] == ["Hello", "Rewrite the notes!"]


async def test_rewinding_never_overwrites_a_later_edit(place):
    async with conversation_in(place) as conversation:
        await edited(place, conversation)
        place.write("notes.md", "Mine\n")
        async with showing(UndoScreen(conversation)) as viewer:
            await viewer.sees("edits of your own", "✗ notes.md")
            await viewer.press("down", "enter")
            await viewer.sees("you are asked again", without=["Restore"])
            await viewer.press("a")
            (forked,) = await viewer.until(lambda: viewer.results)
        assert (
            place.read("notes.md") == "Mine\n"
            and (await conversation.session.journal.info(forked)).status == "waiting"
        )


PICTURES = {
    "replay": (lambda journal, a, b: ReplayScreen(journal, a.run, 39), "╰─✗ check"),
    "browser": (lambda journal, a, b: RunBrowser(journal, "/project"), "2 runs"),
    "compare": (lambda journal, a, b: CompareScreen(journal, a.run, b.run), "Steps"),
    "waterfall": (lambda journal, a, b: WaterfallScreen(a.state, journal), "review"),
    "exchange": (lambda journal, a, b: ModelCallScreen(journal, a.state, "m3"), "Sent"),
    "rewind": (None, "+Old"),
}


@pytest.fixture
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.delenv("NO_COLOR", raising=False)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("size", SIZES, ids=["80x24", "160x48"])
@pytest.mark.parametrize("name", PICTURES)
def test_picture(snap_compare, place, utc, name, size):
    make, ready = PICTURES[name]

    async def arrange(pilot):
        async with journal_of(place) if make else conversation_in(place) as source:
            screen = (
                make(source, *await two_runs(source)) if make else UndoScreen(await edited(place, source))
            )
            await pilot.app.push_screen(screen)
            await Viewer(pilot).sees(ready)
            await pilot.pause()
            await pilot.app.workers.wait_for_complete()

    assert snap_compare(BaseApp(), terminal_size=size, run_before=arrange)


async def test_podium_replay_works_in_a_terminal_and_loads_nothing_heavy(place, journal):
    story = refund()
    story.state.began = story.state.began.model_copy(update={"workspace": str(place.root.resolve())})
    await story.store(journal)
    place.write("podium.toml", "broken [")
    code = (
        "import atexit, sys; from podium.cli import main;"
        "heavy = {'litellm', 'chromadb', 'mcp', 'a2a'};"
        "atexit.register(lambda: print('loaded:', heavy & set(sys.modules) or 'none'));"
        "main()"
    )
    ours, theirs = pty.openpty()
    env = place.env | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(
        [sys.executable, "-c", code, "replay", "last"], cwd=place.root, env=env, **streams
    )
    try:
        for wanted, keys in (
            (b"payment-agent", b"m"),
            (b"You are risk-agent.", b"\x11"),
            (b"loaded: none", b""),
        ):
            shown = b""
            while wanted not in shown:
                assert select.select([ours], [], [], 90)[0], shown.decode(errors="replace")[-2000:]
                shown += os.read(ours, 1 << 16)
            os.write(ours, keys)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)

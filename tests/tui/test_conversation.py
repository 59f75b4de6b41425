"""Tool calls, turns' summaries and the small layout, drawn from recorded events."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import events as ev
from podium.core.known_checks import outcome_of_tests, ran_tests
from podium.core.state import Call, State
from podium.journal.run_log import Preview, replay
from podium.tui import structured, styles
from podium.tui.panes.conversation.feed import Feed
from tests.support.story import DIAMOND, Story, diamond, step
from tests.tui.history.kit import Viewer
from tests.tui.history.test_seeking import wander
from tests.tui.test_panes import Bare, plain

SMALL = (80, 24)


def fixing():
    story = (
        Story().say("Fix it").use("t1", "shell__run", {"command": "pytest"}, "a\nb\n\nc\nd", status="failed")
    )
    story.use("t1", "files__read", {"path": "a.py"}, "the first line\n" + "more\n" * 99)
    story.think("t1", "", ("files__edit", {"path": "a.py"}))
    diff = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n kept\n-old\n+new\n"
    return story.add(
        ev.HookRan(
            task="t1",
            call="c3",
            point="PreToolUse",
            occasion="o",
            hook="h",
            name="guard",
            source="s",
            decision="allow",
        ),
        ev.CallStarted(call="c3", safety="file", diff=diff),
        ev.CallFinished(call="c3", status="done", result="Changed.", changed=("a.py",)),
    )


async def test_calls_are_short_lines_that_unfold_and_a_summary_ends_the_turn():
    story = fixing().think("t1", "", ("shell__run", {"command": "ruff check"}))
    story.add(ev.CallStarted(call="c4", safety="effect"))
    async with Bare().run_test(size=(80, 30)) as pilot:
        view, panes = Viewer(pilot), pilot.app.panes
        panes.show(story.state, {"t1": Preview(output="1\n2\n3\nso far")}, live=True)
        assert [" ".join(line.split()) for line in panes.conversation.text.split("\n")] == [
            "❯ Fix it",
            *("✗ Run pytest ▸", "│ b", "│ c", "│ d"),
            "✓ Read a.py ▸",
            *("✓ Edit a.py +1 -1 ▸", "│ ⚑ PreToolUse hook guard allows", "│ -old", "│ +new"),
            *("● Run ruff check ▸", "│ 2", "│ 3", "│ so far"),
        ]
        await pilot.click(panes.conversation, offset=(8, 7))
        await view.sees("│  kept")
        await view.press("f", "up", "space")
        await view.sees("the first line", "76 more lines; enter opens all", without=["kept"])
        await view.press("enter")
        await view.sees("files__read · c2")
        await view.press("escape", "f", "end")
        story.add(ev.CallFinished(call="c4", status="done", result="All clean.")).end("t1", '{"fixed": 1}')
        panes.show(story.state, {}, live=True)
        await view.sees(
            "fixed  1",
            "Changed  a.py",
            "Checked  ✓ ruff check",
            "✗ pytest  before the last change",
            "Cost     $0.0045 · 5.2k tok · 5 model calls",
            "Review   f7 opens",
            without=["All clean.", "so far", "{"],
        )
        await view.press("f6", "c")
        await view.sees("All clean.")
        assert pilot.app.clipboard == '{"fixed": 1}'
        panes.show(story.state, {}, live=False)
        await view.sees("Review   podium diff a1b2c3d4e5")


async def test_on_a_small_terminal_panes_open_when_they_have_something_to_show():
    story = Story().say("Go")
    async with Bare().run_test(size=SMALL) as pilot:
        view, panes = Viewer(pilot), pilot.app.panes
        panes.show(story.state, {}, live=True)
        await view.sees("❯ Go", without=["Tasks", "Agents", "Tool calls"])
        panes.show(story.plan(*DIAMOND).end("survey").state, {}, live=True)
        await view.sees("Tasks  ○ 3  ✓ 1", "reviewer", "❯ Go", without=["Agents"])
        assert panes.conversation.region.width == 80
        await view.press("f4")
        await view.sees("Tasks", "Agents", "Tool calls", without=["Conversation"])
        await view.press("f4", "tab")
        await view.until(lambda: panes.graph.has_focus)
        await view.sees("Conversation", without=["Agents"])
        await view.press("tab")
        await view.sees("Agents", "Tool calls")
        await view.press("tab", "tab")
        story.end("code").end("code:check").end("docs").end("review").end("t1", "Done.")
        panes.show(story.state, {}, live=True)
        await view.sees("delegated 4 steps", "✓ pytest -q  code", "✓ code:check › Run", without=["Tasks"])
        await pilot.resize_terminal(160, 48)
        await view.sees("Conversation", "Tasks", "Agents", "Tool calls")


def test_checks_reviews_and_rework_are_not_counted_as_steps():
    story = Story().say("Go").plan(*(step(name, check="make", on_fail="manual_review") for name in "abc"))
    story.end("a").end("a:check", ok=False).end("a").end("a:check")
    assert story.state.root.tally.steps == 3
    assert story.state.entries[1].text.startswith("delegated 3 steps")


def test_following_a_run_lists_what_opening_it_would():
    def listed(feed):
        feed.update()
        return [(block.seq, block.kind, block.task) for block in feed.blocks]

    for story in (diamond(), wander(3, 250)):
        state = State()
        feed = Feed(state)
        for row in story.rows:
            replay([row], state)
            feed = feed if feed.follows(state) else Feed(state)
            followed = listed(feed)
        assert followed == listed(Feed(state))
        assert {"call", "summary"} <= {kind for _, kind, _ in followed}


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("cd web && CI=1 npm test", True),
        ("uv run python -m pytest -q 2>&1", True),
        (".venv/bin/mypy", True),
        ("pytest | tail", None),
        ("pytest; echo done", None),
        ("cat pytest.ini", False),
        ("pip install pytest", False),
        ("test -f a", False),
    ],
)
def test_tests_pass_only_if_the_commands_exit_code_is_theirs(command, counts):
    call = Call("c1", "t1", "a", "shell__run", {"command": command}, 1)
    call.finish = ev.CallFinished(call="c1", status="done", result="")
    assert (ran_tests(call), outcome_of_tests(call)) == (counts is not False, counts or None)


def test_data_is_shown_as_labels_and_tables_and_text_cannot_pass_for_a_number():
    data = {"sum": 9, "id": "9", "note": "a\x1b\nsum  1", "rows": [{"a": 1, "b": None}, {"a": 2, "b": "x"}]}
    assert plain(structured.written(f"```json\n{json.dumps(data)}\n```", 40)) == [
        *("sum   9", 'id    "9"', "note  a\\x1b", "      sum  1"),
        *("rows", "  a  b", "  ─  ────", "  1  null", "  2  x"),
    ]


_TEXT = st.text("ab 中/\n\x1b", max_size=50)
_DATA = st.recursive(
    _TEXT | st.none(), lambda each: st.lists(each) | st.dictionaries(_TEXT, each), max_leaves=6
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(_DATA)
def test_any_data_fits_its_width(data):
    for line in structured.lines(data, 30):
        assert line.cell_length <= 30 and not set(line.plain) & set("\x1b\n")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text("ab中-/", min_size=1, max_size=5), max_size=12), st.integers(12, 30))
def test_code_wraps_between_words_and_loses_nothing(words, width):
    lines = [each.plain for each in styles.wrap(styles.plain(" ".join(words)), width, words=False)]
    assert "".join(lines) == " ".join(words)
    assert [word for line in lines for word in line.split()] == words
    assert all(styles.plain(line).cell_length <= width for line in lines)

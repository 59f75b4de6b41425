"""At 80x24, what matters most is what stays in view."""

import pytest

from podium.tui import styles
from podium.tui.base import BaseApp
from podium.tui.dialogs import FormDialog
from tests.executors.a2a.peer import Peer
from tests.support.endpoint import call, say
from tests.tui.history.kit import Viewer
from tests.tui.kit import console

SMALL = (80, 24)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("## Cause\n\nIt has **no `key`**, see [the log](a.log).", "Cause: It has no key, see the log."),
        ("- one\n* two\n\n```py\nx = 1\n```", "• one • two x = 1"),
        ("| a | b |\n|---|:---:|\n| 1 | 2 |", "| a | b | | 1 | 2 |"),
        ("# Done", "Done"),
        (
            "`f(**a, **b)` is 2**3**4 in __init__.py, x[0](1) #7",
            "f(**a, **b) is 2**3**4 in __init__.py, x[0](1) #7",
        ),
    ],
)
def test_a_preview_drops_markdown_and_nothing_else(written, shown):
    assert styles.line(styles.gist(written)).plain == shown


def test_a_growing_line_shows_its_end():
    assert [styles.tail(text, 6) for text in ("short", "one two three", "一二三四五")] == [
        "short",
        "…three",
        "…四五",
    ]


@pytest.mark.slow
async def test_a_step_shows_its_latest_words_and_its_result_without_marks(place, quick):
    steps = [{"step": "one", "agent": "coder", "task": "First."}]
    steps += [{"step": "two", "agent": "writer", "task": "Second.", "needs": ["one"]}]
    script = [
        call("plan", steps=steps),
        say("## Cause\n\nIt has **no key**."),
        say("A sentence that is far longer than the pane, up to **its end", fault="hang", after=-3),
    ]
    async with console(place, script, size=SMALL) as c:
        await c.send("Go")
        await c.request()
        await c.press("ctrl+y")
        await c.sees("Cause: It has no key.", "up to its end")


@pytest.mark.slow
async def test_a_cut_diff_keeps_its_changed_lines(place, quick):
    place.write("a.txt", "".join(f"line {number}\n" for number in range(20)))
    async with console(place, [call("files__edit", path="a.txt", old="line 9", new="nine")], size=SMALL) as c:
        await c.send("Edit")
        await c.sees("-line 9", "+nine", "there is more")
        assert "line 8" not in c.text
        await c.pilot.resize_terminal(160, 48)
        await c.sees("line 8", "+nine", "line 12")
        await c.until(lambda: "there is more" not in c.text)


@pytest.mark.slow
async def test_a_remote_agents_requests_begin_with_their_substance(place, quick):
    helper = await Peer().start()
    place.configure(f'[remote_agents.helper]\nurl = "{helper.url}"')
    try:
        async with console(place, size=SMALL) as c:
            await c.send("@helper auth pay the invoice")
            await c.request("pay the invoice")
            assert c.main.approvals.page.text.splitlines()[1] == "auth pay the invoice"
            await c.sees("helper (remote)", helper.url)
            await c.picture("remote")
            await c.press("ctrl+y")
            await c.request("Its own words.")
            await c.press("ctrl+o")
            await c.sees("Reject with feedback", "cannot check")
            await c.press("escape")
            await c.send("/new")
            await c.sees("What should the team do?")
            await c.send("@helper auth --- a/x\n+++ b/x\n@@ -1 +1 @@\n" + " .\n" * 9 + "+new")
            await c.request("Send this")
            await c.press("ctrl+y")
            await c.request("@@ -1 +1 @@\n+new")
    finally:
        await helper.stop()


@pytest.mark.slow
async def test_a_long_form_keeps_the_label_the_complaint_and_the_keys_in_view(place):
    fields = {f"field{number}": {"type": "integer"} for number in range(9)} | {"sure": {"type": "boolean"}}

    async def accept(values):
        pytest.fail(f"A bad form was sent: {values}")

    async with console(place, size=SMALL) as c:
        await c.app.push_screen(FormDialog("Form", "Who is flying?", {"properties": fields}, accept))
        await c.sees("Who is flying?", "field0", "ctrl+s Done")
        await c.press("x", "shift+tab")
        await c.until(lambda: "sure" in c.text and " no " in c.text and "field0" not in c.text)
        await c.press("space", "ctrl+s")
        await c.sees("'x' is not a whole number", "Who is flying?", "ctrl+s Done", "field0")
        await c.picture("long-form")
        assert str(c.app.screen.fields["sure"].label) == "yes"


async def test_a_toast_shows_its_last_words():
    async with BaseApp().run_test(size=SMALL, notifications=True) as pilot:
        pilot.app.notify("The cause takes some words to name. " * 4 + "Mend-it.", timeout=600)
        await Viewer(pilot).sees("Mend-it.")

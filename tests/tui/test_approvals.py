import sys
import threading
from pathlib import Path

import pytest
from textual import events

from podium.client.run import current_user
from podium.core import events as ev
from podium.core.calls import doubt
from podium.tui.base import BaseApp
from podium.tui.dialogs import ChoiceDialog, Option
from podium.workspace.workspace import Workspace
from tests.support.endpoint import call, calls, say
from tests.tui.kit import DIAMOND, console

WRITE = call("files__write", path="a.txt", content="one\ntwo\n")


async def test_keys_pressed_as_a_request_arrives_decide_nothing_and_keep_the_draft(place):
    two = calls(*(("files__write", {"path": name, "content": "x"}) for name in ("a.txt", "b.txt")))
    async with console(place, [two, say("Over.")]) as c:
        rung = []
        c.app.bell = lambda: rung.append(True)
        early = [events.Key(key, None) for key in ("ctrl+y", "ctrl+n")]
        await c.send("Write both")
        await c.press(*"yes", "space", "1", "space", "a")
        await c.sees("1 of 2")
        await c.request("a.txt")
        assert rung
        for key in early:
            c.app.post_message(key)
        await c.press("ctrl+t")
        await c.request("b.txt")
        assert len(c.state.requests) == 2
        for key in [events.Key("ctrl+y", None) for _ in range(2)]:
            c.app.post_message(key)
        await c.request("a.txt")
        assert [each.status for each in c.state.calls.values()].count("waiting") >= 1
        assert len(c.state.requests) == 1
        assert not (place.root / "a.txt").exists()
        assert c.composer.text == "yes 1 a"


@pytest.mark.slow
async def test_ctrl_y_is_not_redo(place):
    async with console(place) as c:
        await c.paste("gone")
        await c.press("ctrl+z", "ctrl+y")
        assert c.composer.text == ""
        await c.press("alt+z")
        assert c.composer.text == "gone"


async def test_rejecting_with_feedback_tells_the_agent(place, quick):
    async with console(place, [WRITE, say("Understood.")]) as c:
        await c.send("Write it")
        await c.request("+two")
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.picture("review")
        await c.press("f")
        await c.opened("TextDialog")
        await c.paste("Use b.txt instead")
        await c.picture("feedback")
        await c.press("enter")
        await c.sees("Understood.")
        assert "Use b.txt instead" in c.endpoint.requests[-1].results[0]
        assert c.state.calls["c1"].decision.by == current_user()


@pytest.mark.slow
async def test_edited_arguments_are_what_runs_and_a_mistake_keeps_the_edit(place, quick):
    async with console(place, [WRITE, say("Written.")]) as c:
        await c.send("Write it")
        await c.request()
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.press("e")
        editor = (await c.opened("EditDialog")).editor
        good = editor.text.replace("two", "2026-01-01")
        editor.fill(good + "oops: [")
        await c.press("ctrl+s")
        await c.sees("Line ")
        await c.picture("edit")
        editor.fill(good)
        await c.press("ctrl+s")
        await c.sees("Written.", "edited")
        assert place.read("a.txt") == "one\n2026-01-01\n"


@pytest.mark.slow
async def test_a_plan_can_be_edited_before_it_runs(place, quick):
    def script(seen):
        return (
            call("plan", steps=DIAMOND[:2])
            if len(seen.messages) == 1 and "plan" in seen.tools
            else say("Fine.")
        )

    async with console(place, script) as c:
        await c.send("Plan it")
        await c.request()
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.picture("review-plan")
        await c.press("e")
        editor = (await c.opened("EditDialog")).editor
        editor.fill(editor.text.replace("coder", "analyst"))
        await c.press("ctrl+s")
        await c.status("completed")
        assert [task.agent for task in c.state.tasks.values() if task.step == "left"] == ["analyst"]


@pytest.mark.parametrize(("key", "saved"), [("r", False), ("a", True)])
@pytest.mark.slow
async def test_allowing_shows_the_rule_and_asks_no_more(place, quick, key, saved):
    async with console(place, [WRITE, call("files__write", path="a.txt", content="3"), say("Twice.")]) as c:
        await c.send("Write it")
        rules = (await c.request()).rules
        await c.press("ctrl+o")
        await c.sees("Rule to allow it", *rules)
        await c.press(key)
        await c.sees("Twice.")
        assert place.read("a.txt") == "3"
    assert Workspace.load(place.root, place.env).settings.permissions.allow == (rules if saved else ())


@pytest.mark.slow
async def test_a_command_shows_its_control_characters(place, quick):
    async with console(place, [call("shell__run", command="touch a\r\x1b[2Jb [/")]) as c:
        await c.send("Run it")
        await c.request(r"$ touch a\r\x1b[2Jb [/")
        await c.picture("command")


@pytest.mark.slow
async def test_a_question_is_answered_from_the_composer_but_not_by_an_older_draft(place, quick):
    go = threading.Event()

    def script(seen):
        go.wait(60)
        return say(f"So, {seen.results[0]}.") if seen.results else call("ask_user", question="Which colour?")

    async with console(place, script) as c:
        await c.send("Paint it")
        await c.paste("be neat")
        go.set()
        await c.request("Which colour?")
        await c.press("enter")
        await c.sees("❯ be neat")
        assert c.state.requests
        await c.picture("question")
        await c.send("teal")
        await c.sees("So, teal.")


@pytest.mark.slow
async def test_a_limit_waits_and_can_be_raised(place, quick):
    async with console(place, [call("files__list"), say("Listed.")], limits={"calls": 1}) as c:
        await c.send("List")
        await c.request("limit of 1")
        await c.sees("1/1 calls")
        await c.picture("limit")
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.press("a")
        await c.opened("TextDialog")
        await c.press("7", "enter")
        await c.sees("Listed.")
        await c.send("/limit cost $2.50")
        await c.until(lambda: c.state.limits.cost == 2.5)
        assert c.state.limits.calls == 7


async def test_a_number_typed_at_a_limit_sets_it(place, quick):
    async with console(place, [call("files__list"), say("Listed.")], limits={"calls": 1}) as c:
        await c.send("List")
        await c.request("answer with a number")
        await c.send("9")
        await c.sees("Listed.")
        assert c.state.limits.calls == 9 and c.endpoint.requests[-1].user == "List"


@pytest.mark.slow
async def test_an_unknown_outcome_is_never_settled_by_yes_or_no(place, quick):
    async with console(place, [call("shell__run", command="touch made"), say("Noted.")]) as c:
        await c.send("Run it")
        await c.request()
        await c.status("waiting")
        await c.conversation.run.log.append(
            ev.RunInterrupted(reason="the process that drove it is gone."),
            doubt(c.state.calls["c1"], "Podium stopped after the call began."),
        )
        await c.request("may or may not")
        await c.picture("unknown")
        await c.press("ctrl+y", "ctrl+n", "ctrl+o")
        await c.opened("ChoiceDialog")
        assert c.state.requests
        await c.press("d")
        await c.sees("Noted.")
        assert not (place.root / "made").exists()


@pytest.mark.slow
async def test_an_mcp_server_asks_by_form_and_offers_prompts_and_resources(place, quick):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "tools/mcp/modern.py")]}
    place.write(".mcp.json", {"mcpServers": {"air": server, "gone": {"command": "no-such-program"}}})
    place.configure('[permissions]\nallow = ["air__*"]')

    def script(seen):
        if seen.last_role == "tool":
            return say("Booked." if "12 window soup" in seen.results[-1] else "Wrong.")
        return call("air__book") if seen.user == "Book it" else say("Fine.")

    async with console(place, script) as c:
        await c.until(lambda: "air__book" in c.conversation.session.runtime.mcp.tools)
        await c.send("Book it")
        await c.request("Which seat?")
        await c.press("ctrl+o")
        form = await c.opened("FormDialog")
        await c.press("x", "ctrl+s")
        await c.sees("not a whole number")
        await c.picture("form")
        form.fields["row"].value = "12"
        await c.press("ctrl+s")
        await c.request("Which meal?")
        await c.press("ctrl+o")
        await c.opened("FormDialog")
        await c.press(*"soup", "enter")
        await c.sees("Booked.")
        await c.status("completed")

        await c.ask("/air__review a.py tone=stern")
        assert c.endpoint.requests[-1].user.endswith("Review a.py in a stern tone")
        await c.paste("Read @air:")
        await c.sees("@air:notes://index")
        await c.press("tab")
        await c.ask("now")
        assert "All notes" in c.endpoint.requests[-1].user

        await c.send("/servers")
        servers = (await c.opened("ServersScreen")).servers
        servers.select([each.name for each in servers.items].index("gone"))
        await c.sees("no-such-program")
        await c.picture("servers")


@pytest.mark.slow
async def test_the_mouse_alone_decides_requests(place, quick):
    async with console(place, [WRITE, call("files__write", path="b.txt", content="b"), say("Over.")]) as c:

        async def click(text):
            await c.sees(text)
            y, line = next((y, line) for y, line in enumerate(c.text.splitlines()) if text in line)
            # As a terminal sends it: the pilot's own click goes past the app, which finds the widget.
            for kind in (events.MouseDown, events.MouseUp):
                c.app.post_message(kind(None, line.index(text), y, 0, 0, 1, False, False, False))

        await c.send("Write")
        await c.request("a.txt")
        await click("ctrl+y approve")
        await c.request("b.txt")
        await click("ctrl+o feedback")
        await c.opened("ChoiceDialog")
        await click("n  Reject")
        await c.sees("Over.")
        assert place.read("a.txt") == "one\ntwo\n" and not (place.root / "b.txt").exists()
        # The keys move along when the run ends.
        await c.until(lambda: "✓ completed" in c.text and "Interrupt" not in c.text)
        await click("ctrl+l Runs")
        await c.opened("RunBrowser")


@pytest.mark.parametrize(("burst", "picked"), [(["down", "enter"], [2]), ([*"ok", "enter"], [])])
async def test_keys_that_arrive_together_count_in_their_order(burst, picked):
    app, chosen = BaseApp(), []
    async with app.run_test() as pilot:
        await app.push_screen(
            ChoiceDialog("Write", [], [Option(1, "Approve"), Option(2, "Reject")]), chosen.append
        )
        await pilot.pause()
        for key in burst:
            app.post_message(events.Key(key, key if len(key) == 1 else None))
        for _ in range(4):
            await pilot.pause()
        assert chosen == picked

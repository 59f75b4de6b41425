"""Modes, commands and jobs in the console."""

import pytest

from podium_servers.shell import sandbox
from tests.bundled_servers.kit import Sleeper
from tests.support.endpoint import call, say
from tests.tui.kit import console

pytestmark = pytest.mark.usefixtures("quick")
needs_sandbox = pytest.mark.skipif(not sandbox.available(), reason="no sandbox runs here")


async def test_the_mode_is_recommended_switched_shown_and_saved(place):
    async with console(place, [call("files__write", path="a.txt", content="a"), say("Wrote.")]) as c:
        await c.sees("[ask]", "Recommended: edit mode")
        await c.press("f3")
        await c.sees("[edit]")
        await c.ask("Write it")
        await c.send("/mode plan")
        await c.sees("[plan]", "The mode is now plan")
        await c.send("/mode")
        await c.opened("ChoiceDialog")
        await c.press("enter")
        await c.until(lambda: c.conversation.workspace.settings.console.mode)
    async with console(place) as c:
        await c.sees("[edit]")
        assert "Recommended" not in c.text and place.read("a.txt") == "a"


async def test_a_message_typed_under_a_request_offers_to_reject_it(place):
    async with console(place, [call("files__write", path="a.txt", content="a"), say("Skipped.")]) as c:
        await c.send("Write it")
        await c.request()
        await c.send("no, skip that")
        await c.opened("ChoiceDialog")
        await c.press("escape")
        await c.until(lambda: c.composer.text == "no, skip that")
        await c.press("enter")
        await c.opened("ChoiceDialog")
        await c.press("enter")
        await c.status("completed")
        assert c.state.calls["c1"].result.endswith("Their feedback: no, skip that")


async def test_a_folder_can_be_allowed_for_the_run(place):
    paths = ("src/a.txt", "src/deep/b.txt", "c.txt")
    async with console(place, [call("files__write", path=path, content="x") for path in paths]) as c:
        await c.send("Write them")
        await c.request()
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.sees("files__write(src/*)", "Allow this folder for this run")
        await c.press("w")
        await c.request("c.txt")
        assert place.read("src/deep/b.txt") == "x"


@needs_sandbox
async def test_output_streams_into_the_calls_view(place):
    command = "echo step $((40 + 2)); until [ -e go ]; do sleep 0.02; done"
    async with console(place, [call("shell__run", command=command), say("Built.")], mode="edit") as c:
        await c.send("Build")
        await c.sees("│ step 42")
        c.panes.calls.open(c.state.calls["c1"])
        await c.sees("Output so far", "step 42")
        place.write("go", "")
        await c.sees("Result")


@needs_sandbox
async def test_jobs_outlast_the_turn_and_end_with_the_console(place):
    first, second = Sleeper(), Sleeper()
    jobs = [call("shell__run", command=str(each), background=True) for each in (first, second)]
    async with console(place, [*jobs, say("Both are up.")], mode="edit") as c:
        await c.ask("Start them")
        await c.sees("2 jobs")
        await c.send("/jobs")
        await c.opened("ChoiceDialog")
        await c.press("enter")
        await c.sees("Stop it")
        await c.opened("ChoiceDialog")
        await c.press("x")
        await c.sees("1 job ", "The user stopped it")
        await c.until(second.running)
        assert not first.running()
    assert not second.running() and not c.state.jobs


async def test_the_users_own_command_is_shown_to_the_agent(place):
    sleeper = Sleeper()
    async with console(place, lambda seen: say(f"Saw it: {'sum 42' in seen.first_user}")) as c:
        await c.send(f"!{sleeper}")
        await c.until(sleeper.running)
        await c.press("escape")
        await c.until(lambda: not sleeper.running())
        await c.send("!touch ../outside; echo sum $((40 + 2)); exit 3")
        await c.sees("│ sum 42", "Exit code 3.")
        assert c.main.run is None and (place.root.parent / "outside").exists()
        await c.ask("Why?")
        assert c.state.answer == "Saw it: True" and not c.conversation.to_attach

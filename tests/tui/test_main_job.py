import asyncio
import subprocess
import sys
import threading

import pytest

from podium.client.conversation import Conversation
from podium.tui.launch import exit_message
from tests.support.endpoint import call, refuse, say
from tests.tui.kit import console, diamond


async def test_a_plan_runs_as_a_diamond_with_one_write_approved_and_one_rejected(place):
    both = threading.Barrier(2)
    async with console(place, diamond(lambda: both.wait(60))) as c:
        await c.sees(
            "Conversation", "Tasks", "Agents", "Tool calls", "What should the team do?", "researcher"
        )
        await c.picture("empty")
        await c.send("Build both sides")
        assert (await c.request()).view == "plan"
        await c.picture("plan")
        await c.press("ctrl+y")
        await c.sees("1 of 2")
        await c.picture("write")
        for _ in range(2):
            request = await c.request(".txt")
            assert c.app.focused is c.composer
            await c.press("ctrl+y" if "left" in request.title else "ctrl+n")
            await c.until(lambda request=request: c.main.approvals.request is not request)
        await c.status("completed")
        await c.sees("Both sides are settled.", "delegated 4 steps", "approved", "rejected", "8 calls")
        await c.picture("done")
        assert place.read("left.txt") == "left\n"
        assert not (place.root / "right.txt").exists()
    assert exit_message(c.app)[0] == f"Run {c.state.id} completed."
    assert f"podium replay {c.state.id}" in "\n".join(exit_message(c.app))


@pytest.mark.slow
async def test_a_reply_streams_and_a_message_meanwhile_steers_or_queues(place):
    go = threading.Event()

    def script(seen):
        if len(seen.messages) == 1:
            go.wait(60)
            return call("files__list")
        return say(f"Heard {seen.user}")

    async with console(place, script) as c:
        await c.send("Look around")
        await c.sees("thinking…")
        await c.send("only the top folder")
        await c.paste("then rest")
        await c.press("ctrl+s")
        await c.sees("queued: then rest")
        go.set()
        await c.sees("Heard only the top folder", "Heard then rest")
        assert len(c.state.turns) == 2


async def test_escape_interrupts_a_stream_and_ctrl_r_resumes(place):
    script = [say("Half a **thought** and more", chunk=19, fault="hang", after=2), say("The whole thought.")]
    async with console(place, script) as c:
        await c.send("Think")
        await c.sees("Half a thought")
        await c.press("escape")
        await c.status("interrupted")
        await c.sees("ctrl+r")
        await c.picture("interrupted")
        await c.press("ctrl+r")
        await c.sees("The whole thought.")


async def test_a_provider_error_is_one_line_and_the_run_can_go_on(place):
    async with console(place, [refuse(401, "Bad key [/"), say("Now it works.")]) as c:
        await c.send("Hello")
        await c.status("interrupted")
        await c.sees("Interrupted:")
        await c.send("/resume")
        await c.sees("Now it works.")


@pytest.mark.slow
async def test_messages_sent_before_the_workspace_opens_wait_their_turn(place):
    async with console(place, lambda seen: say(f"Got {seen.user}"), ready=False, prompt="first") as c:
        await c.paste("second")
        await c.press("ctrl+s")
        await c.sees("Got first", "Got second")


@pytest.mark.slow
async def test_quitting_leaves_a_run_that_a_later_console_resumes(place, monkeypatch):
    async with console(place, [call("files__write", path="a.txt", content="a")]) as c:
        await c.send("Write it")
        await c.request()
        await c.paste("an unsent draft")
        await c.press("ctrl+c")
    said = "\n".join(exit_message(c.app))
    assert f"cd {place.root} && podium resume {c.state.id} --console" in said
    assert "Not sent: an unsent draft" in said
    with monkeypatch.context() as patch:
        patch.setattr("sys.argv", ["/clone/.venv/bin/podium"])
        patch.setenv("PATH", "")
        assert "&& /clone/.venv/bin/podium resume" in "\n".join(exit_message(c.app))
    async with console(place, [say("Written.")], run="last") as c:
        await c.request("a.txt")
        await c.press("ctrl+y")
        await c.sees("Written.")
        assert place.read("a.txt") == "a"


@pytest.mark.slow
async def test_a_second_console_follows_the_run_and_can_approve(place):
    async with console(place, [call("files__write", path="a.txt", content="a"), say("Written.")]) as first:
        await first.send("Write it")
        await first.request()
        async with console(place, run="last") as second:
            await second.sees("following")
            await second.request("a.txt")
            await second.press("ctrl+y")
            await second.sees("Written.")


async def test_a_broken_configuration_ends_with_its_cause_and_the_unsent_prompt(place):
    place.write("podium.toml", "model = ")
    async with console(place, ready=False, prompt="Keep me") as c:
        await c.until(lambda: c.app.problem)
    assert c.app.problem.exit_code == 2
    problem, unsent = exit_message(c.app)
    assert "podium.toml" in problem
    assert unsent == "Not sent: Keep me"


def test_the_first_paint_needs_nothing_heavy():
    code = "import sys, podium.tui.launch, podium.tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {
        "pydantic",
        "podium.client.conversation",
        "podium.workspace.workspace",
        "aiosqlite",
        "httpx",
        "yaml",
    }
    assert not heavy & set(loaded.split())


async def test_an_earlier_run_opens_without_the_greeting_for_a_new_one(place, monkeypatch):
    async with console(place, [say("Hello.")]) as c:
        await c.send("Hi")
        await c.status("completed")
    attach, shown = Conversation.attach, asyncio.Event()

    async def held(*arguments, **options):
        await shown.wait()
        return await attach(*arguments, **options)

    monkeypatch.setattr(Conversation, "attach", held)
    async with console(place, run="last", ready=False) as c:
        await c.until(lambda: c.app.state.conversation)
        c.main.changed()
        await c.sees("Opening the run…")
        shown.set()
        await c.sees("Hello.")
        await c.send("/new")
        await c.sees("What should the team do?")

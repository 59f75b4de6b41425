"""Ways out of a screen or a run, which must not stop work by accident."""

import pytest

from podium.tui.panes import approvals
from tests.support.endpoint import say
from tests.tui.kit import console

ENDLESS = say("Half an answer", chunk=4, fault="hang", after=3)


@pytest.mark.slow
async def test_leaving_a_working_run_asks_first_and_keeps_it_resumable(place, quick):
    async with console(place, [ENDLESS, say("The whole answer.")]) as c:
        await c.send("Talk")
        await c.sees("Half")
        run = c.state.id
        await c.send("/new")
        await c.sees("Leave this run?")
        await c.picture("leave")
        await c.press("enter")
        await c.until(lambda: c.app.screen is c.main and not c.main.outbox.unsent)
        assert (c.state.id, c.main.run.status) == (run, "running")

        await c.send("/new")
        await c.opened("ChoiceDialog")
        await c.press("y")
        await c.sees("What should the team do?")
        assert (await c.conversation.session.journal.info(run)).status == "interrupted"
        await c.send("/resume")
        await c.sees("The whole answer.")
        assert c.state.id == run


async def test_escape_backs_out_before_it_interrupts(place, monkeypatch):
    monkeypatch.setattr(approvals, "GUARD_SECONDS", 0)
    async with console(place, [ENDLESS]) as c:
        await c.send("Talk")
        await c.sees("Half")
        await c.press("tab", "z")
        await c.until(lambda: "Tool calls" not in c.text and "Interrupt" not in c.text)
        await c.press("escape")
        await c.sees("Tool calls", "esc Interrupt")

        monkeypatch.setattr(approvals, "GUARD_SECONDS", 3600)
        await c.press("f1")
        await c.opened("HelpScreen")
        await c.press("escape")
        await c.until(lambda: c.app.screen is c.main)
        await c.press("escape")
        await c.send("/limit calls 7")
        await c.until(lambda: c.state.limits.calls == 7)
        assert not c.state.interrupted

        monkeypatch.setattr(approvals, "GUARD_SECONDS", 0)
        await c.press("escape")
        await c.status("interrupted")


@pytest.mark.slow
async def test_rewinding_with_another_message_goes_straight_on(place):
    async with console(place, ["First answer.", "Second answer."]) as c:
        await c.ask("one")
        original = c.state.id
        await c.send("/rewind")
        await c.sees("as they were")
        await c.press("enter")
        await c.sees("With another message")
        await c.press("m")
        await c.opened("TextDialog")
        await c.press("s", "enter")
        await c.sees("❯ ones", "Second answer.")
        assert c.state.id != original and "First answer." not in c.text

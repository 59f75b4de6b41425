import pytest

from tests.support.endpoint import call, say
from tests.tui.kit import console


@pytest.mark.slow
async def test_the_live_console_looks_back_and_rewinds_the_run_that_it_holds(place):
    def script(seen):
        return say("Written.") if seen.results else call("files__write", path="a.txt", content="new\n")

    async with console(place, script) as c:
        await c.send("Write a.txt")
        await c.request()
        await c.press("ctrl+y")
        await c.status("completed")
        original = c.state.id
        for command, shown in (("/replay", "‖ event"), ("/waterfall", "critical path"), ("/runs", "1 run")):
            await c.send(command)
            await c.sees(shown)
            await c.press("escape")
            await c.until(lambda: c.app.screen is c.main)
        await c.send("/rewind")
        await c.sees("delete a.txt")
        await c.press("down", "enter")
        await c.sees("Restore and fork")
        await c.press("b")
        await c.sees("you are asked again")
        await c.press("a")
        await c.until(lambda: c.main.run and c.state.id != original)
        await c.request()
        assert not (place.root / "a.txt").exists()
        await c.press("ctrl+y")
        await c.status("completed")
        assert place.read("a.txt") == "new\n"

import pytest

from tests.support.endpoint import calls
from tests.tui.kit import console


def checklist(done, count):
    status = ["done"] * done + ["running"] + ["pending"] * count
    return "checklist", {"items": [{"text": f"[b]Stage {n}.", "status": status[n]} for n in range(count)]}


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_the_tasks_pane_follows_the_checklist_live_and_in_replay(place, size):
    script = [
        calls(checklist(9, 14), ("ask_user", {"question": "Go on?"})),
        calls(checklist(14, 14)),
        "Done.",
        "Hi.",
    ]
    async with console(place, script, size=size) as c:
        await c.send("Do it all")
        await c.request("Go on?")
        await c.sees("9/14 done", "● [b]Stage 9.")
        await c.until(lambda: "A plan appears here" not in c.text)
        await c.picture("checklist")
        await c.send("yes")
        await c.status("completed")
        await c.press("f4")
        await c.sees("14/14 done", "✓ [b]Stage 13.")
        await c.press("escape")
        await c.send("/replay")
        await c.sees("‖ event")
        await c.press("end")
        await c.sees("‖ event")
        await c.press("f4")
        await c.sees("14/14 done")
        await c.press("home")
        await c.until(lambda: "14/14 done" not in c.text)
        await c.press("escape")
        await c.until(lambda: c.app.screen is c.main)
        await c.ask("Hello")
        await c.until(lambda: "14/14 done" not in c.text)

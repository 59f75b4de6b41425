import pytest

from tests.support.scripted_agent import ScriptedAgent
from tests.tui.kit import console

pytestmark = pytest.mark.slow


async def test_its_reports_fill_the_panes(place):
    place.write("a.txt", "one\n")
    plan = {"entries": [{"content": "Change the number", "priority": "high", "status": "in_progress"}]}
    steps = [["say", "Looking first."], ["send", "plan", plan], ["run", "cat a.txt", False]]
    ScriptedAgent(place, "guest", [*steps, ["edit", {"a.txt": "two\n"}], ["say", "It says two now."]])
    async with console(place) as c:
        await c.send("@guest Count on")
        await c.request("Let the outside agent guest work")

        await c.picture("outside-terms")
        await c.press("ctrl+y")
        await c.request("guest wants to change a.txt")
        await c.sees("Looking first.", "Change the number", "↳ shell__run", "+two", "usage unknown")
        await c.picture("outside-diff")
        await c.press("ctrl+y")
        await c.sees("It says two now.", "↳ Run cat a.txt", "↳ Edit a.txt", "guest reports", "Changed  a.txt")

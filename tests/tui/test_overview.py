import json

import podium
from tests.tui.kit import console


async def test_requests_of_another_workspace_are_decided_in_place(place, quick):
    (other := place.root.parent / "shop").mkdir()
    steps = [{"step": n, "tool": "files__write", "arguments": {"path": n, "content": "plum"}} for n in "abc"]
    (other / "f.json").write_text(json.dumps({"flow": "restock", "steps": steps}))
    run = podium.run(flow=other / "f.json", workspace=other, env=place.env).id
    async with console(place) as user:
        await user.send("/inbox")
        await user.opened("OverviewScreen")
        await user.sees("restock", "shop", "3 waiting for you", "Go down to a request")
        await user.press("down")
        await user.sees("+plum")
        await user.press("space", "down", "space")
        await user.picture("overview")
        await user.press("ctrl+y")
        await user.sees("1 waiting for you")
        await user.press("end", "enter")
        await user.sees("Reject with feedback")
        await user.press("n")
        await user.sees("0 waiting for you")
    assert [each["action"] for each in place.show(run)["decisions"]] == ["approved", "approved", "rejected"]


async def test_the_status_screen_shows_what_was_spent(place):
    async with console(place, ["Hello."]) as user:
        await user.ask("Hi")
        await user.send("/stats")
        await user.sees("By agent", "orchestrator", "By model", "1        1      120", "█")
        await user.picture("stats")

from tests.support.endpoint import call
from tests.support.hooks import install, says
from tests.tui.kit import console


async def test_hooks_are_in_the_tool_call_log(place):
    place.write(".claude/hooks/guard.sh", "echo '[b]Not here.' >&2; exit 2")
    filtering = "sleep 0.2; " + says({"updatedAnswer": "A [filtered]."})
    install(
        place,
        PreToolUse={"command": "sh .claude/hooks/guard.sh"},
        Stop=[{"command": "exit 1"}, {"command": filtering}],
    )
    async with console(place, [call("files__list"), "A plum."]) as c:
        await c.ask("Look")
        await c.sees("hook PreToolUse", "guard.sh → objects: [b]Not", "Stop hook exit 1 failed")
        await c.until(lambda: "A [filtered]." in c.text and "A plum." not in c.text)
        await c.picture("hooks")
        await c.press("tab")
        pane = c.app.screen.query_one("#calls")
        pane.open(pane.items[1])
        await c.sees("hook PreToolUse · h", ".claude/settings.json")

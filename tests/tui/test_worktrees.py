import asyncio

import pytest

from podium.tui.launch import exit_message
from tests.support.repository import Repository, shell
from tests.tui.kit import console

pytestmark = pytest.mark.slow


async def test_the_toggle_puts_a_run_on_a_branch_and_the_graph_shows_the_queue(place):
    steps = [shell(name, f"echo {name} > {'a' if name in 'xy' else name}.txt") for name in "xyz"]
    place.write(".podium/flows/three.json", {"flow": "three", "steps": steps})
    place.configure(
        "[permissions]\nask = ['shell__run(true)']\nallow = ['shell__run']\n[worktree]\ncheck = 'true'"
    )
    async with console(place) as c:
        await c.send("/worktree")
        await c.told("needs a git repository")
        c.composer.clear()
        Repository(place).init({"a.txt": "a\n"})
        await c.send("/worktree")
        await c.sees("⎇ worktree")
        await c.send("/flow three")
        await c.status("waiting")
        await c.sees("queued to merge")
        while c.state.requests:
            await c.conversation.run.approve(next(iter(c.state.requests)))
            await c.conversation.run.settled()
        await c.sees("⎇ merged", "≠ conflicted")
        await c.picture("worktrees")
    assert place.read("a.txt") == "a\n"


async def test_a_narrow_graph_spells_the_notes_out_and_the_way_to_the_work_is_shown(place):
    steps = [shell(name, f"echo {name} > {name}.txt") for name in ("tax", "discount", "docs")]
    place.write(".podium/flows/three.json", {"flow": "three", "steps": steps})
    place.configure("[permissions]\nallow = ['shell__run']")
    Repository(place).init({"a.txt": "a\n"})
    async with console(place, size=(120, 34)) as c:
        await c.send("/worktree")
        await c.sees("⎇ worktree")
        await c.send("/flow three")
        await c.status("completed")
        await c.sees("tax ⎇ merged", "The work is on podium/")
        refused = await asyncio.to_thread(place.podium, "apply", "last", code=2)
        assert "/new or /quit" in refused.stderr
    assert f"diff {c.state.id}" in exit_message(c.app)[-1]

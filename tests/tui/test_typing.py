import asyncio
import re

import pytest

from tests.support.endpoint import call, say
from tests.tui.kit import console


@pytest.mark.slow
async def test_glimpses_and_clocks_go_on_while_a_person_types(place):
    script = [
        call("plan", steps=[{"step": "one", "agent": "writer", "task": "Count."}]),
        say("".join(f"word{n}\n" for n in range(5000)), chunk=8, pause=0.02),
    ]
    async with console(place, script) as c:
        await c.send("Go")
        await c.sees("word")
        panes, words, graphs = c.app.main.panes, set(), set()
        async with asyncio.timeout(60):
            while min(len(words), len(graphs)) < 4:
                await c.press("a")
                words.update(re.findall(r"word\d+", panes.conversation.text))
                graphs.add(panes.graph.text)
        assert set(c.app.main.composer.text) == {"a"}

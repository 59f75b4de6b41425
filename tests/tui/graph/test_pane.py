from contextlib import asynccontextmanager

import pytest
from rich.cells import cell_len

from podium.core.state import State
from podium.journal.run_log import Preview
from podium.tui.base import BaseApp
from podium.tui.graph import lanes
from podium.tui.graph.pane import PAST, TaskGraph
from tests.support.story import Story, diamond, looping, refund, step, wide
from tests.tui.history.kit import Viewer

SMALL, LARGE = (38, 8), (75, 22)


class Pane(BaseApp):
    def __init__(self, state):
        super().__init__()
        self.graph, self.state, self.opened = TaskGraph(), state, []

    def compose(self):
        yield self.graph

    def on_mount(self):
        self.screen.add_class(PAST)
        self.graph.show(self.state, {})

    def on_task_graph_opened(self, event):
        self.opened.append(event.task_id)


@asynccontextmanager
async def pane(state, size):
    async with Pane(state).run_test(size=size) as pilot:
        await (viewer := Viewer(pilot)).until(lambda: pilot.app.graph.has_focus and pilot.app.graph.text)
        yield viewer, pilot.app.graph


STORIES = {
    "diamond": lambda: diamond(finished=False),
    "refund": refund,
    "loop": looping,
    "wide": lambda: wide(200),
}


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["38x8", "75x22"])
@pytest.mark.parametrize("name", STORIES)
async def test_drawing(snapshot, name, size):
    async with pane(STORIES[name]().state, size) as (_, graph):
        assert graph.text == snapshot
        assert max(map(cell_len, graph.text.splitlines())) <= size[0]


async def test_the_empty_pane_teaches():
    async with pane(State(), SMALL) as (viewer, graph):
        await viewer.press("down", "enter", "f", "v", "[", "right", "end")
        assert "A plan appears here" in graph.text
        assert graph.selected is None and not viewer.app.opened


async def test_keys_and_clicks_select_and_open():
    story = diamond()
    async with pane(story.state, LARGE) as (viewer, graph):
        await viewer.press("down", "down", "right", "enter")
        await viewer.until(lambda: viewer.app.opened)
        assert viewer.app.opened == [graph.selected] == [story.task("docs").id]
        assert "needs survey" in graph.text
        y, line = next((y, line) for y, line in enumerate(graph.text.splitlines()) if "review" in line)
        await viewer.pilot.click(graph, (line.index("review"), y))
        assert viewer.app.opened[-1] == story.task("review").id
        await viewer.press("v")
        await viewer.sees("├─✓ code", without=["▼"])


async def test_two_hundred_nodes_scroll_and_fold():
    async with pane(wide(200).state, SMALL) as (viewer, graph):
        await viewer.press("end")
        await viewer.sees("part-197", "○───╯ merge", without=["split"])
        await viewer.press("f")
        await viewer.sees("orchestrator +200", without=["merge"])
        await viewer.press("f", "pagedown")
        assert graph.selected.endswith("/part-4")


async def test_the_view_follows_what_waits_until_the_user_moves():
    story = wide(200)
    async with pane(story.state, SMALL) as (viewer, graph):
        graph.show(story.ask("part-150").state, {})
        await viewer.sees("◆─┤ part-150")
        await viewer.press("home")
        graph.show(story.end("part-1").state, {})
        await viewer.sees("split", without=["part-150"])


async def test_it_is_laid_out_again_only_when_the_structure_changes(monkeypatch):
    story, drawn, draw = wide(30), [], lanes.draw
    async with pane(story.state, LARGE) as (viewer, graph):
        monkeypatch.setattr(lanes, "draw", lambda *a, **k: drawn.append(1) or draw(*a, **k))
        graph.show(story.end("part-1").state, {story.task("part-2").id: Preview(status="retry in 2s")})
        await viewer.sees("✓─┤ part-1", "retry in 2s")
        assert not drawn
        graph.show(story.say("Thanks").state, {})
        assert drawn


async def test_a_clash_retries_and_nested_work_are_shown():
    story = Story().flow(
        step("a", retries=2),
        step("b"),
        {"step": "each", "agent": "coder", "for_each": [1, 2]},
        {"step": "sub", "flow": "inner"},
        inner=[step("deep")],
    )
    story.end("a", "No.", ok=False)
    for name in "ab":
        story.use(name, "files__write", {"path": "x.py"}, changed=("x.py",))
    async with pane(story.state, (90, 14)) as (viewer, _):
        await viewer.sees("⚠ clash on x.py", "attempt 2/3", "0/2 items", "each[1]", "╰─○ deep")


async def test_earlier_visits_and_turns_stay_reachable():
    story = looping().end("draft").end("judge").end("发布").say("And now?")
    async with pane(story.state, (70, 12)) as (viewer, graph):
        await viewer.sees("orchestrator", without=["draft"])
        await viewer.press("[", "down", "down", "right", "down")
        await viewer.sees("✗ visit 1", "Too long.")
        assert graph.selected == "t1/judge"
        await viewer.press("]")
        await viewer.sees("orchestrator", without=["draft"])


async def test_a_narrow_pane_keeps_names_whole_and_the_selection_in_view():
    story = Story().flow(*(step(f"migrate-module-{number}") for number in range(20)))
    async with pane(story.ask("migrate-module-15").state, SMALL) as (viewer, graph):
        await viewer.sees("migrate-module-14", "migrate-module-15")
        assert graph.selected == story.task("migrate-module-15").id

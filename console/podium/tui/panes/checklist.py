"""Agents' checklists, above the graph in the Tasks pane."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from textual.content import Content
from textual.widget import Widget

from podium.tui import styles

if TYPE_CHECKING:
    from podium.core.events import ChecklistUpdated
    from podium.core.state import State


class Checklists(Widget):
    """Shows the lists of the latest turn and of steps under way, and the conversation's until it is done."""

    DEFAULT_CSS = """
    Checklists { height: auto; padding: 0 1; display: none; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._lists: list[tuple[str, ChecklistUpdated]] = []
        self._rows = 0

    @staticmethod
    def wanted(state: State) -> int:
        """The lines that would show every list whole."""
        return sum(len(each.items) + 1 for _, each in _current(state))

    def show(self, state: State, pane_rows: int) -> None:
        has_graph = state.root and state.root.children
        lists, rows = list(_current(state)), max(2, pane_rows // 2 if has_graph else pane_rows - 1)
        if (lists, rows) != (self._lists, self._rows):
            self._lists, self._rows, self.display = lists, rows, bool(lists)
            self.refresh(layout=True)

    def render(self) -> Content:
        share = max(2, self._rows // max(1, len(self._lists)))
        lines = [line for name, each in self._lists for line in _lines(name, each, share - 1)]
        return Content("\n").join(lines[: self._rows])


def _current(state: State) -> Iterator[tuple[str, ChecklistUpdated]]:
    root = state.root
    for thread, latest in state.checklists.items() if root else ():
        task = state.tasks.get(latest.task)
        unfinished = any(item.status != "done" for item in latest.items)
        if latest.items and root and thread == root.thread and (unfinished or task is root):
            yield root.doer, latest
        elif latest.items and task and not task.end:
            yield task.step, latest


def _lines(name: str, checklist: ChecklistUpdated, rows: int) -> Iterator[Content]:
    """A heading, then up to `rows` items, among them the first that is not done."""
    items = checklist.items
    done = sum(item.status == "done" for item in items)
    yield Content.assemble(styles.line(name, styles.AGENT), (f" {done}/{len(items)} done", styles.MUTED))
    current = next((index for index, item in enumerate(items) if item.status != "done"), len(items))
    start = max(0, min(current - (rows - 1) // 2, len(items) - rows))
    for item in items[start : start + rows]:
        text = styles.line(item.text, styles.MUTED if item.status == "done" else "")
        yield Content.assemble(styles.glyph(item.status), " ", text)

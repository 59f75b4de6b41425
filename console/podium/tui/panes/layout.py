"""The four panes, drawn from a run's state alone. The live console and replay both show this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from podium.tui import styles
from podium.tui.panes.agents import Agents
from podium.tui.panes.calls import Calls, LiveCallPage, call_page
from podium.tui.panes.checklist import Checklists
from podium.tui.panes.conversation.feed import LocalEntry
from podium.tui.panes.conversation.pane import ConversationPane, call_of
from podium.tui.widgets import text_viewer

if TYPE_CHECKING:
    from podium.core.state import State
    from podium.journal.run_log import Preview
    from podium.tui.graph.pane import TaskGraph


_ROOMY, _HIGH = 120, 40
"""From this width all four panes stay. Below it, from this height, more than Tasks may open."""


class PaneLayout(Widget):
    """`TaskGraph.Opened` bubbles up from here. Set `blobs` to open entries and calls in full.

    On a small terminal the conversation has the full width. Above it are only the panes that have something
    to show, or in its place all three while the user is looking at them.
    """

    DEFAULT_CSS = """
    PaneLayout { height: 1fr; }
    PaneLayout > #conversation { height: 1fr; }
    PaneLayout > #under { height: auto; }
    PaneLayout #tasks > Static { color: $text-muted; padding: 0 1; }
    PaneLayout #tasks { height: 1fr; min-height: 3; }
    PaneLayout #agents { height: 26%; min-height: 3; max-height: 10; }
    PaneLayout #calls { height: 26%; min-height: 3; }
    PaneLayout.-roomy > #side { dock: right; width: 50%; height: 100%; }
    PaneLayout.-above > #side { dock: top; }
    PaneLayout.-above #agents, PaneLayout.-above #calls { height: 5; }
    PaneLayout.-instead #agents, PaneLayout.-instead #calls { height: 1fr; max-height: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f4", "panes", "Panes", tooltip="Show Tasks, Agents and Tool calls, or go back", id="panes"),
        Binding("z", "zoom", "Zoom", id="zoom"),
        Binding("tab", "next_pane(1)", "Next pane"),
        Binding("shift+tab", "next_pane(-1)", "Previous pane", show=False),
        Binding("f6", "unfold_all", "Unfold or fold every call", show=False, priority=True, id="unfold-all"),
    ]

    class ReviewWanted(Message):
        """The user opened a turn's summary."""

    def __init__(self, *under: Widget, id: str | None = None) -> None:
        """`under` goes below the conversation."""
        super().__init__(id=id)
        self.conversation, self.agents, self.calls = ConversationPane(), Agents(), Calls()
        self.checklists = Checklists()
        self.tasks = Container(
            self.checklists, Static("A plan appears here as a graph of steps."), id="tasks"
        )
        self.graph: TaskGraph | None = None
        self.state: State | None = None
        self.blobs: Callable[[str], Awaitable[bytes | None]] | None = None
        self._under = under
        self._seq, self._title = -1, ""
        self._graph_next = False
        self._previews: Mapping[str, Preview] = {}
        self._zoomed: Widget | None = None
        self._all_three = False
        self._task_rows = ("", 0)
        """A turn, and the lines that Tasks has for it. They only grow, so that the screen stays still."""
        self._side = Vertical(self.tasks, self.agents, self.calls, id="side")
        self._panes: list[Widget] = [self.conversation, self.tasks, self.agents, self.calls]
        for pane in self._panes:
            pane.add_class("pane")
        self.conversation.border_title, self.tasks.border_title = "Conversation", "Tasks"
        self.agents.border_title, self.calls.border_title = "Agents", "Tool calls"

    def compose(self) -> ComposeResult:
        self._arrange()
        yield self.conversation
        yield self._side
        yield Vertical(*self._under, id="under")

    def on_resize(self) -> None:
        self._arrange()
        self.refresh_bindings()

    @property
    def _roomy(self) -> bool:
        return self.app.size.width >= _ROOMY

    @property
    def covered(self) -> bool:
        """Whether the user has put some panes out of view, which Escape undoes."""
        return self._zoomed is not None or (self._all_three and not self._roomy)

    def _arrange(self) -> None:
        rows = self._rows_above()
        if self._zoomed:
            shown = [self._zoomed]
        elif self._roomy or self._all_three:
            shown = self._panes[0 if self._roomy else 1 :]
        else:
            shown = [self.conversation, *rows]
        above = not (self.covered or self._roomy)
        for pane in self._panes:
            pane.display = pane in shown
        beside = self.covered and not self._zoomed
        self.tasks.styles.height = self._task_rows[1] + 4 if beside else "1fr"
        self.tasks.styles.max_height = "50%" if beside else None
        self._side.display = shown != [self.conversation]
        self._side.styles.height = sum(rows.values()) if above else "1fr" if self.covered else "100%"
        self.set_class(self._roomy and not self.covered, "-roomy")
        self.set_class(above, "-above")
        self.set_class(self.covered, "-instead")
        self.set_class(bool(rows.get(self.tasks)), "-tasks")
        self.call_after_refresh(self._show_checklists)

    def _rows_above(self) -> dict[Widget, int]:
        """The panes that have something to show on a small terminal, and the height of each."""
        state, root = self.state, self.state and self.state.root
        if self._roomy or not (state and root):
            return {}
        height, rows = self.app.size.height, dict[Widget, int]()
        lines = Checklists.wanted(state)
        if root.children or lines:
            # A plan that is its turn's only work is drawn without a line of its own.
            lines += sum(task.role != "plan" for task in islice(state.subtree(root), height))
        lines = max(lines, self._task_rows[1] * (self._task_rows[0] == root.id))
        self._task_rows = root.id, lines
        # A finished turn leaves the room to its answer. After a failure, the graph says where.
        over = root.end in ("completed", "cancelled")
        if (lines and not over) or self.tasks.has_focus_within:
            rows[self.tasks] = min(max(lines, 1), max(height // 4 - 1, 3)) + 2
        for pane, used in ((self.agents, root.children), (self.calls, state.calls)):
            if (used and not over and height >= _HIGH) or pane.has_focus:
                rows[pane] = 5
        return rows

    def _show_checklists(self) -> None:
        if self.state:
            self.checklists.show(self.state, self.tasks.size.height)

    def show(self, state: State, previews: Mapping[str, Preview], *, live: bool) -> None:
        other = state is not self.state
        if self.state and (state.id != self.state.id or state.seq < self._seq):
            for pane in (self.conversation, self.calls):
                pane.reset()
            self.conversation.notes = []
        changed = other or state.seq != self._seq
        self.state, self._seq, self._previews = state, state.seq, previews
        self.conversation.show(state, previews, live=live)
        if changed:
            self.calls.show(state)
            self.agents.show(state)
            self._show_checklists()
            self._arrange()
            if (title := _tasks_title(state)).plain != self._title:
                self._title, self.tasks.border_title = title.plain, title
        if self.graph is None and state.tasks:
            # The graph needs the core's types, which the first paint does without.
            from podium.tui.graph.pane import TaskGraph

            self.graph = TaskGraph()
            self.call_later(self._mount_graph, self.graph)
        elif self.graph is not None and self.graph.is_mounted:
            self.graph.show(state, previews)

    def show_previews(self) -> None:
        """Redraw streamed text in the conversation and the graph alternately, to keep frames short."""
        self._graph_next = not self._graph_next
        if self.state and self._graph_next and self.graph is not None and self.graph.is_mounted:
            self.graph.show(self.state, self._previews)
        elif self.state:
            self.conversation.show(self.state, self._previews, live=True)

    def clear(self) -> None:
        """Show no run."""
        if self.state is not None:
            self.show(type(self.state)(), {}, live=True)
            self.conversation.clear()
            self.state = None

    async def _mount_graph(self, graph: TaskGraph) -> None:
        await self.tasks.remove_children(Static)
        await self.tasks.mount(graph)
        if self.state:
            graph.show(self.state, self._previews)

    def action_zoom(self) -> None:
        """Give the focused pane all the room, or restore the layout."""
        focused = next((pane for pane in self._panes if pane.has_focus_within), self.conversation)
        self._set_view(None if self._zoomed else focused, all_three=self._all_three)

    def uncover(self) -> None:
        self._set_view(None, all_three=False)

    def _set_view(self, zoomed: Widget | None, *, all_three: bool) -> None:
        self._zoomed, self._all_three = zoomed, all_three
        self._arrange()
        self.refresh_bindings()

    @property
    def _stops(self) -> list[Widget]:
        """What Tab goes through. The last is where the user writes, if there is such a place."""
        graph = [self.graph] if self.graph and self.graph.is_mounted else []
        under = (each for each in self._under if each.can_focus and each.display)
        return [self.conversation, *graph, self.agents, self.calls, *under]

    def _go(self, stop: Widget) -> None:
        pane = self.tasks if stop is self.graph else stop
        aside = pane in self._panes[1:]
        zoomed = self._zoomed and (pane if pane in self._panes else self._zoomed)
        self._set_view(zoomed, all_three=aside and (self._all_three or not pane.display))
        self.screen.set_focus(stop)

    def action_next_pane(self, direction: int) -> None:
        stops = self._stops
        at = next((at for at, stop in enumerate(stops) if stop.has_focus), -1)
        self._go(stops[(at + direction) % len(stops)])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "panes" or not self._roomy

    def action_panes(self) -> None:
        stops, away = self._stops, self._side.has_focus_within
        self._set_view(None, all_three=not away)
        home = stops[-1] if stops[-1] in self._under else self.conversation
        self.screen.set_focus(home if away else stops[1])

    def on_descendant_focus(self) -> None:
        if not self._side.has_focus_within and not self._roomy:
            self._set_view(self._zoomed, all_three=False)

    def action_unfold_all(self) -> None:
        self.conversation.unfold_all()

    async def _blob(self, key: str | None) -> str | None:
        data = await self.blobs(key) if self.blobs and key else None
        return None if data is None else data.decode(errors="replace")

    @on(Calls.Opened)
    async def _open_call(self, event: Calls.Opened) -> None:
        whole = await self._blob(event.call.finish.blob if event.call.finish else None)
        if self.state and event.call.status == "running":
            self.app.push_screen(LiveCallPage(self.state, event.call, self._previews))
        elif self.state:
            self.app.push_screen(call_page(self.state, event.call, whole))

    @on(ConversationPane.Opened)
    async def _open_entry(self, event: ConversationPane.Opened) -> None:
        entry = event.entry
        if call := call_of(entry):
            await self._open_call(Calls.Opened(call))
            return
        if entry.kind == "summary":
            self.post_message(self.ReviewWanted())
            return
        written = entry.kind in ("assistant", "result", "stream")
        parts = [text_viewer.formatted(entry.text)] if written else text_viewer.listing(entry.text)
        for attached in () if isinstance(entry, LocalEntry) else entry.attachments:
            parts.append(text_viewer.title(attached.label or attached.kind))
            if attached.kind == "image":
                parts.append(text_viewer.paragraph(attached.media_type, styles.MUTED))
            elif self.blobs:
                text = await self._blob(attached.blob)
                parts += text_viewer.listing("(forgotten)" if text is None else text)
        heading = "You" if entry.kind == "user" else entry.agent or "Podium"
        self.app.push_screen(text_viewer.TextViewer(heading, parts, entry.text))


def _tasks_title(state: State) -> Content:
    """The latest turn's steps by state, which stays in view however few of them fit."""
    tasks = (state.tasks[name] for name in state.root.children) if state.root else ()
    graphs = [task.graph for task in (state.root, *tasks) if task and task.graph]
    steps = Counter[str](state.tasks[name].status for graph in graphs[-1:] for name in graph.current.values())
    counts = (styles.glyph(status) + f" {steps[status]}" for status in styles.GLYPHS if status in steps)
    return Content("  ").join([Content("Tasks"), *counts])

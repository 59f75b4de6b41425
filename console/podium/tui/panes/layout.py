"""The four panes, drawn from a run's state alone. The live console and replay both show this."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widget import Widget
from textual.widgets import Static

from podium.tui import styles
from podium.tui.panes.agents import Agents
from podium.tui.panes.calls import Calls, LiveCallPage, call_page
from podium.tui.panes.checklist import Checklists
from podium.tui.panes.conversation import ConversationPane, LocalEntry
from podium.tui.widgets import text_viewer

if TYPE_CHECKING:
    from podium.core.state import State
    from podium.journal.run_log import Preview
    from podium.tui.graph.pane import TaskGraph


class PaneLayout(Widget):
    """`TaskGraph.Opened` bubbles up from here. Set `blobs` to open entries and calls in full."""

    DEFAULT_CSS = """
    PaneLayout { layout: grid; grid-size: 2 2; grid-columns: 11fr 10fr; grid-rows: 1fr auto; height: 1fr; }
    PaneLayout > #conversation { height: 100%; }
    PaneLayout > #side { height: 100%; }
    PaneLayout > #under { column-span: 2; height: auto; }
    PaneLayout #tasks { height: 1fr; min-height: 3; }
    PaneLayout #tasks > Static { color: $text-muted; padding: 0 1; }
    PaneLayout #agents { height: 26%; min-height: 3; max-height: 10; }
    PaneLayout #calls { height: 26%; min-height: 3; }
    PaneLayout.-roomy { grid-columns: 1fr 1fr; }
    PaneLayout.-roomy > #side { row-span: 2; }
    PaneLayout.-roomy > #under { column-span: 1; }
    PaneLayout.-zoomed .-aside { display: none; }
    PaneLayout.-zoomed > #side, PaneLayout.-zoomed > #conversation { column-span: 2; row-span: 1; }
    PaneLayout.-zoomed > #under { column-span: 2; }
    PaneLayout.-zoomed #agents, PaneLayout.-zoomed #calls { height: 1fr; max-height: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("z", "zoom", "Zoom", id="zoom")]

    def __init__(self, *under: Widget, id: str | None = None) -> None:
        """`under` goes below the conversation, or below all four panes where they are narrow."""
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
        self._seq = -1
        self._graph_next = False
        self._previews: Mapping[str, Preview] = {}
        self._side = Vertical(self.tasks, self.agents, self.calls, id="side")
        self._panes: list[Widget] = [self.conversation, self.tasks, self.agents, self.calls]
        for pane in self._panes:
            pane.add_class("pane")
        self.conversation.border_title, self.tasks.border_title = "Conversation", "Tasks"
        self.agents.border_title, self.calls.border_title = "Agents", "Tool calls"

    def compose(self) -> ComposeResult:
        yield self.conversation
        yield self._side
        yield Vertical(*self._under, id="under")

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= 120, "-roomy")
        self.call_after_refresh(self._show_checklists)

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
        self.zoom(None if self.has_class("-zoomed") else focused)

    def zoom(self, pane: Widget | None) -> None:
        for each in self._panes:
            each.set_class(each is not pane, "-aside")
        self._side.set_class(pane is self.conversation, "-aside")
        self.set_class(pane is not None, "-zoomed")
        self.refresh_bindings()
        self.call_after_refresh(self._show_checklists)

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

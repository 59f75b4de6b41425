"""The content of the Tasks pane: one turn's work as a graph, with selection, folding and scrolling."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from podium.core.state import State, Task
from podium.journal.run_log import Preview
from podium.tui import styles
from podium.tui.graph import boxes, labels, lanes, outline
from podium.tui.graph.labels import Label
from podium.tui.graph.outline import Node
from podium.tui.graph.strokes import Line, Slot

PAST = "-past"
"""On a screen with this class, clocks show the time of the latest event and stand still."""
_BOXED_HEIGHT = 8
_EMPTY = "A plan appears here as a graph: each step, who does it, and what it waits for."


class TaskGraph(Widget, can_focus=True):
    HELP = (
        "The work of one turn. A thin line joins a step to one that it needs, a thick line leads to the next "
        "step, a dashed line is taken on failure, and an arrow that points back up is a loop.\n"
        "○ pending  ● running  ◆ waiting for you  ✓ completed  ✗ failed  » skipped  ■ cancelled\n"
        "↻ rework round  × attempt  # visit  + folded parts  ⚠ two tasks change one file  ⇄ remote, opaque"
    )
    ALLOW_SELECT = False
    DEFAULT_CSS = "TaskGraph { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", id="open"),
        Binding("f,space", "fold", "Fold", id="fold", tooltip="Fold or unfold the work inside a node"),
        Binding("v", "view", "Boxes or rows", show=False, id="graph-view"),
        Binding("left_square_bracket", "turn(-1)", "Earlier turn", show=False, id="earlier-turn"),
        Binding("right_square_bracket", "turn(1)", "Later turn", show=False, id="later-turn"),
        Binding("up,k", "move(-1)", "Up", show=False, id="up"),
        Binding("down,j", "move(1)", "Down", show=False, id="down"),
        Binding("left,h", "across(-1)", "Left, or fold", show=False),
        Binding("right,l", "across(1)", "Right, or unfold", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "edge(0)", "To the start", show=False),
        Binding("end,G", "edge(-1)", "To the end", show=False),
    ]

    @dataclass
    class Opened(Message):
        task_id: str

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.boxed = False
        self._state = State()
        self._previews: Mapping[str, Preview] = {}
        self._seq = -1
        self._turn: str | None = None
        """The turn on show. None means the latest."""
        self._cursor: str | None = None
        self._folds: dict[str, bool] = {}
        self._wants_boxes: bool | None = None
        self._laid: tuple[Node, tuple[int, int], bool | None] | None = None
        self._lines: list[Line] = []
        self._outlined: dict[str, Node] = {}
        self._places: dict[str, tuple[int, int, int]] = {}
        """Each node's first line, column and last line, in reading order."""
        self._column = self._top = 0
        self._follows = True
        self._shown: list[tuple[object, Content]] = []
        self._strips: dict[int, Strip] = {}

    @property
    def selected(self) -> str | None:
        return self._cursor if self._cursor in self._places else next(iter(self._places), None)

    @property
    def text(self) -> str:
        """What is in view."""
        return "\n".join(content.plain.rstrip() for _, content in self._shown).rstrip()

    def show(self, state: State, previews: Mapping[str, Preview]) -> None:
        if state.id != self._state.id:
            self._turn, self._cursor, self._folds, self._follows, self._laid = None, None, {}, True, None
        changed = state is not self._state or state.seq != self._seq
        self._state, self._previews, self._seq = state, previews, state.seq
        self._update(restructure=changed)

    def select(self, task_id: str) -> None:
        """Bring a task into view, whichever turn or fold it is in."""
        lineage = [task.id for task in self._state.lineage(self._state.tasks[task_id])]
        self._turn = None if lineage[-1] == self._state.turns[-1] else lineage[-1]
        self._folds |= dict.fromkeys(lineage[1:], False)
        self._update(restructure=True)
        self._go(task_id)

    @property
    def _root(self) -> Task | None:
        return self._state.tasks.get(self._turn or "") or self._state.root

    @property
    def _width(self) -> int:
        return max(self.size.width - 2, 12)

    @property
    def _room(self) -> int:
        """Lines for the graph. With focus, the last line describes the selected node."""
        return max(self.size.height - (self.has_focus and self.size.height > 4), 1)

    def _update(self, *, restructure: bool = False) -> None:
        if not self.size.area:
            return
        # The state changes in place, so a key may see events that `show` has yet to bring.
        if restructure or self._state.seq != self._seq:
            self._seq = self._state.seq
            self._lay_out()
        if self._follows:
            self._follow()
        self._top = max(0, min(self._top, len(self._lines) - self._room))
        self._paint()

    def _lay_out(self) -> None:
        task = self._root
        if isinstance(self.parent, Widget):
            turns = self._state.turns
            self.parent.border_subtitle = (
                f"turn {task.id[1:]} of {turns[-1][1:]}" if task and turns[1:] else ""
            )
        if task is None:
            self._lines, self._places, self._laid = [], {}, None
            return
        root = outline.of_task(self._state, task, self._folds)
        key = (root, (self._width, self.size.height), self._wants_boxes)
        if key == self._laid:
            return
        self._laid, self._lines = key, self._draw(root)
        self._outlined = {node.id: node for node in _walk(root)}
        self._places, self._column = {}, 0
        for y, line in enumerate(self._lines):
            for x, slot in _slots(line):
                self._places[slot.node] = (*self._places.get(slot.node, (y, x))[:2], y)
                if slot.part == "row" and y:
                    name = labels.name_of(self._state, self._state.tasks[slot.node])
                    self._column = max(self._column, x + cell_len(name) + 2)

    def _draw(self, root: Node) -> list[Line]:
        width, height = self._width, self.size.height
        if root.inner and self._wants_boxes is not False:
            # Judged on bare boxes, so that the view does not flip as checks and notes come and go.
            bare = boxes.draw(root.inner._replace(nodes=tuple(Node(n.id) for n in root.inner.nodes)), width)
            roomy = (
                bare
                and max(len(bare) + 2, _BOXED_HEIGHT) <= height
                and len(list(_walk(root))) <= 2 * boxes.MOST_NODES
            )
            drawn = boxes.draw(root.inner, width) if roomy or self._wants_boxes else None
            self.boxed = drawn is not None
            if drawn:
                gap: list[Line] = [[]] if len(drawn) + 3 <= height else []
                return [*lanes.draw(Node(root.id), width), *gap, *drawn]
        self.boxed = False
        lines = lanes.draw(root, width)
        spaced = lanes.draw(root, width, spaced=True) if len(lines) < height else lines
        return spaced if len(spaced) < height else lines

    def _follow(self) -> None:
        """Until the user moves, keep in view what waits for them, or else what is at work."""
        state = self._state
        for name in (*(request.task for request in state.requests.values()), *reversed(state.working)):
            near = next((t.id for t in state.lineage(state.tasks[name]) if t.id in self._places), None)
            if near:
                self._reveal(near)
                if self.selected and not 0 <= self._places[self.selected][0] - self._top < self._room:
                    self._cursor = near
                return

    def _reveal(self, name: str) -> None:
        first, _, last = self._places[name]
        self._top = min(first, max(self._top, last + 1 - self._room))

    def _label(self, name: str, now: float) -> Label:
        preview = self._previews.get(name)
        return labels.of_task(
            self._state,
            self._state.tasks[name],
            now,
            hidden=self._outlined[name].hidden,
            doing=preview.status if preview else "",
            selected=self.has_focus and name == self.selected,
        )

    def _paint(self) -> None:
        """Fill in the lines in view, and redraw those that changed."""
        now = self._state.time if self.screen.has_class(PAST) else time.time()
        width, room, lines = self._width, self._room, self._lines[self._top :][: self._room]
        names = {slot.node for line in lines for _, slot in _slots(line)}
        said = {name: self._label(name, now) for name in names}
        size = max(1, room * room // max(len(self._lines), 1))
        start = (room - size) * self._top // (len(self._lines) - room) if len(self._lines) > room else room
        shown: list[tuple[object, Content]] = []
        for y, line in enumerate(lines):
            bar = "▐" if start <= y < start + size else " "
            key = (line, [said[slot.node] for _, slot in _slots(line)], bar, self._column, width)
            if y < len(self._shown) and self._shown[y][0] == key:
                shown.append(self._shown[y])
            else:
                body = styles.fit(labels.paint(line, said.__getitem__, self._column), width)
                shown.append((key, Content.assemble(" ", body, (bar, styles.FAINT))))
        in_use = self._lines[1:] or self._state.checklists
        extra = [] if in_use else styles.wrap(Content.styled(f"\n{_EMPTY}", styles.MUTED), width)
        fits = len(shown) + len(extra) <= room or not lines
        extra = [*extra[not lines :] * fits, *[styles.BLANK] * room][: room - len(shown)]
        if self.selected and room < self.size.height:
            task = self._state.tasks[self.selected]
            extra.append(labels.about(self._state, task, self._label(task.id, now)))
        shown += [((each.plain, width), Content.assemble(" ", styles.fit(each, width))) for each in extra]
        old, self._shown = self._shown, shown
        for y in range(max(len(old), len(shown))):
            if y >= min(len(old), len(shown)) or old[y][0] != shown[y][0]:
                self._strips.pop(y, None)
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        if y not in self._strips:
            content = styles.fit(self._shown[y][1] if y < len(self._shown) else styles.BLANK, self.size.width)
            self._strips[y] = Strip(content.render_segments(self.visual_style, end=""))
        return self._strips[y]

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def on_resize(self) -> None:
        self._strips.clear()
        self._update(restructure=True)

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self._follows = self._follows or not _has_focus
        self._update()

    def _go(self, name: str) -> None:
        self._cursor, self._follows = name, False
        if name in self._places:
            self._reveal(name)
        self._update()

    def action_move(self, steps: int) -> None:
        if self.selected:
            names = list(self._places)
            self._go(names[max(0, min(names.index(self.selected) + steps, len(names) - 1))])

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self._room // (5 if self.boxed else 1) - 1))

    def action_edge(self, index: int) -> None:
        if self._places:
            self._go(list(self._places)[index])

    def action_across(self, direction: int) -> None:
        if not self.selected:
            return
        y, x, _ = self._places[self.selected]
        beside = [name for name, at in self._places.items() if at[0] == y and (at[1] - x) * direction > 0]
        if beside:
            self._go(beside[0 if direction > 0 else -1])
        elif direction < 0 or self._outlined[self.selected].hidden:
            self.action_fold(direction < 0)

    def action_fold(self, shut: bool | None = None) -> None:
        """Fold or unfold the selected node, or its parent if it has no children."""
        name = self.selected
        if name and not self._outlined[name].inner and (shut or not self._outlined[name].hidden):
            holders = (
                n.id for n in self._outlined.values() if n.inner and any(c.id == name for c in n.inner.nodes)
            )
            name = next(holders, None)
        if name:
            self._folds[name] = not self._outlined[name].hidden
            self._update(restructure=True)
            self._go(name)

    def action_view(self) -> None:
        self._wants_boxes = not self.boxed
        self._update(restructure=True)
        if self._wants_boxes and not self.boxed:
            self._wants_boxes = None
            self.notify("Boxes need more room than this. Zoom the pane with z, or widen the window.")

    def action_turn(self, direction: int) -> None:
        if root := self._root:
            turns = self._state.turns
            index = max(0, turns.index(root.id) + direction)
            self._turn, self._top = turns[index] if index < len(turns) - 1 else None, 0
            self._update(restructure=True)

    def action_open(self) -> None:
        if self.selected:
            self.post_message(self.Opened(self.selected))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or at.y >= self._room:
            return
        if at.x == self.size.width - 1:
            self._scroll(at.y * (len(self._lines) - self._room) // max(self._room - 1, 1) - self._top)
        elif self._top + at.y < len(self._lines):
            under = [s for x, s in _slots(self._lines[self._top + at.y]) if x < at.x <= x + s.width]
            if under:
                self._go(under[0].node)
                self.action_open()

    def _scroll(self, lines: int) -> None:
        self._top, self._follows = self._top + lines, False
        self._update()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self._scroll(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self._scroll(3)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for inner in node.inner.nodes if node.inner else ():
        yield from _walk(inner)


def _slots(line: Line) -> Iterator[tuple[int, Slot]]:
    x = 0
    for piece in line:
        if isinstance(piece, Slot):
            yield x, piece
        x += piece.width if isinstance(piece, Slot) else len(piece.text)

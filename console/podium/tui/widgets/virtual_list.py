"""A list of blocks that lays out only those in view, so that its length costs nothing."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from podium.tui import styles

T = TypeVar("T")
_Place = tuple[int, int]
"""An item's index, and a line within it."""


class VirtualList(Widget, Generic[T], can_focus=True):
    """Subclasses say how an item is identified, drawn, copied and opened."""

    DEFAULT_CSS = "VirtualList { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", id="open"),
        Binding("c", "copy", "Copy", id="copy"),
        Binding("up,k", "step(-1)", "Up", show=False, id="up"),
        Binding("down,j", "step(1)", "Down", show=False, id="down"),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "first", "To the start", show=False),
        Binding("end,G", "last", "To the end", show=False),
    ]
    TAIL: ClassVar[bool] = True
    """Keep the newest item in view until the user scrolls away."""
    SELECTS: ClassVar[bool] = True

    class Moved(Message):
        """The user selected another item."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = ()
        self._top: _Place | None = None if self.TAIL else (0, 0)
        self._cursor: int | None = None
        self._held: dict[int, Hashable] = {}
        self._drawn: LRUCache[Hashable, tuple[Hashable, Sequence[Content]]] = LRUCache(512)
        self._rows: list[tuple[_Place, Content, bool]] = []
        self._strips: dict[int, Strip] = {}
        self._thumb = range(0)
        self.box = Size()
        """The size, which Textual would look up afresh on each use."""

    def identify(self, item: T) -> Hashable:
        return id(item)

    def version(self, item: T) -> Hashable:
        """An item is drawn again when this changes."""
        return None

    def draw(self, item: T, width: int) -> Sequence[Content]:
        raise NotImplementedError

    def heading(self, width: int) -> Sequence[Content]:
        """Lines that stay above the items."""
        return ()

    def empty(self, width: int) -> Sequence[Content]:
        return ()

    def text_of(self, item: T) -> str:
        return "\n".join(each.plain.rstrip() for each in self._lines_of(item))

    def open(self, item: T) -> None:
        """What Enter or a second click does."""

    def clicked(self, line: int) -> None:
        """What a click on this line of the selected item does, besides selecting it."""

    @property
    def selected(self) -> T | None:
        return self.items[self._index] if self.items else None

    @property
    def marks(self) -> bool:
        """Whether the selected item is highlighted."""
        return self.has_focus and self.SELECTS

    @property
    def text(self) -> str:
        """What is in view."""
        return "\n".join(content.plain.rstrip() for _, content, _ in self._rows)

    @property
    def overflows(self) -> bool:
        return bool(self._thumb)

    def set_items(self, items: Sequence[T]) -> None:
        self.items = items
        if self._top is not None and self._top != (0, 0):
            self._top = (self._relocate(self._top[0]), self._top[1])
        if self._cursor is not None:
            self._cursor = self._relocate(self._cursor)
        self.lay_out()

    def reset(self) -> None:
        self._top, self._cursor = None if self.TAIL else (0, 0), None
        self._drawn.clear()

    def _relocate(self, index: int) -> int:
        """Find a place's item again after items were dropped or inserted."""
        held, last = self._held.get(index), len(self.items) - 1
        for distance in range(len(self.items)):
            for near in (index - distance, index + distance):
                if 0 <= near <= last and self.identify(self.items[near]) == held:
                    return near
        return max(0, min(index, last))

    @property
    def _index(self) -> int:
        return self._cursor if self._cursor is not None else self.home

    @property
    def home(self) -> int:
        """The item that is selected until the user picks one."""
        return len(self.items) - 1 if self.TAIL else 0

    @property
    def _width(self) -> int:
        return max(self.box.width - 2, 4)

    @property
    def _room(self) -> int:
        return max(self.box.height - len(self.heading(self._width)), 1)

    def _lines_of(self, item: T) -> Sequence[Content]:
        key, version = self.identify(item), (self.version(item), self._width)
        drawn = self._drawn.get(key)
        if drawn is None or drawn[0] != version:
            self._drawn.discard(key)
            drawn = self._drawn[key] = (version, self.draw(item, self._width) or [styles.BLANK])
        return drawn[1]

    def _moved(self, place: _Place, lines: int) -> _Place:
        index, offset = place[0], place[1] + lines
        while offset < 0 and index > 0:
            index -= 1
            offset += len(self._lines_of(self.items[index]))
        while index < len(self.items) - 1 and offset >= (size := len(self._lines_of(self.items[index]))):
            index, offset = index + 1, offset - size
        return index, max(offset, 0)

    def _end_of(self, index: int) -> _Place:
        """The top of the view that ends with this item."""
        return self._moved((index, len(self._lines_of(self.items[index]))), -self._room)

    def _window(self, top: _Place) -> list[tuple[_Place, Content, bool]]:
        rows: list[tuple[_Place, Content, bool]] = []
        (index, offset), room = top, self._room
        marked = self._index if self.marks else -1
        while index < len(self.items) and len(rows) <= room:
            lines = self._lines_of(self.items[index])
            wanted = range(offset, min(len(lines), offset + room + 1 - len(rows)))
            gap = lines[0] is styles.BLANK and len(lines) > 1
            rows += [((index, at), lines[at], index == marked and at >= gap) for at in wanted]
            index, offset = index + 1, 0
        return rows

    def lay_out(self) -> None:
        """Lay out the items in view, and repaint the lines that changed."""
        if not self.box.area:
            return
        fixed = self.heading(self._width) if self.items else self.empty(self._width)
        rows: list[tuple[_Place, Content, bool]] = [((-1, 0), each, False) for each in fixed]
        thumb = range(0)
        if self.items:
            shown = self._window(self._top) if self._top else []
            ended = len(shown) <= self._room
            if ended:
                shown = self._window(self._end_of(len(self.items) - 1))
                self._top = None if self.TAIL and self._cursor is None else shown[0][0]
            rows += shown[: self._room]
            thumb = self._thumb_for(shown[0][0], shown[-1][0], ended)
            held = (shown[0][0][0], self._index)
            self._held = {index: self.identify(self.items[index]) for index in held}
        old, self._rows = self._rows, rows
        for y in range(self.box.height):
            same = y < min(len(old), len(rows)) and old[y][2] == rows[y][2] and old[y][1].is_same(rows[y][1])
            if not (same or y >= max(len(old), len(rows))) or (y in thumb) != (y in self._thumb):
                self._strips.pop(y, None)
                self.refresh(Region(0, y, self.box.width, 1))
        self._thumb = thumb

    def _thumb_for(self, first: _Place, last: _Place, ended: bool) -> range:
        if ended and first == (0, 0):
            return range(0)
        height = self.box.height
        start, end = (
            (index + offset / len(self._lines_of(self.items[index]))) / len(self.items)
            for index, offset in (first, last)
        )
        size = max(1, min(height - 1, round((end - start) * height)))
        top = height - size if ended else min(int(start * height), height - size)
        return range(top, top + size)

    def render_line(self, y: int) -> Strip:
        selection = self.text_selection
        if selection is None and y in self._strips:
            return self._strips[y]
        _, content, marked = self._rows[y] if y < len(self._rows) else (None, styles.BLANK, False)
        body = styles.fit(content, self._width)
        bar = Content.styled("▐", styles.FAINT) if y in self._thumb else " "
        if marked:
            whole = Content.assemble(("▎", "$primary"), body.stylize_before("on $primary 14%"), bar)
        else:
            whole = Content.assemble(" ", body, bar)
        if selection and (span := selection.get_span(y)):
            style = Style.from_styles(self.screen.get_component_styles("screen--selection"))
            whole = whole.stylize(style, span[0], None if span[1] < 0 else span[1])
        strip = Strip(whole.render_segments(self.visual_style, end="")).apply_offsets(0, y)
        if selection is None:
            self._strips[y] = strip
        return strip

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        lines = [f" {content.plain.rstrip()}" for _, content, _ in self._rows]
        return selection.extract("\n".join(lines)).replace("\n ", "\n"), "\n"

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def on_resize(self) -> None:
        self.box = self.size
        self._strips.clear()
        self.lay_out()
        self.refresh()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        # With the end in view, follow new items again.
        if not _has_focus and self.TAIL and any(at == len(self.items) - 1 for at, _ in self._in_view()):
            self._cursor = None
        self.lay_out()

    def scroll_lines(self, lines: int) -> None:
        if self.items:
            self._top = self._moved(self._top or self._end_of(len(self.items) - 1), lines)
            self.lay_out()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_lines(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_lines(3)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or not self.items:
            return
        if self._thumb and at.x == self.box.width - 1:
            position = min(at.y / max(self.box.height - 1, 1), 0.9999) * len(self.items)
            index = int(position)
            self._top = (index, int((position - index) * len(self._lines_of(self.items[index]))))
        elif self.SELECTS and at.y < len(self._rows) and (place := self._rows[at.y][0])[0] >= 0:
            if event.chain == 2:
                # The first click selected the item, and may have moved it.
                self.screen.clear_selection()
                self.action_open()
            else:
                self._cursor = place[0]
                if not self.screen.get_selected_text():
                    self.clicked(place[1])
        self.lay_out()

    def _in_view(self) -> list[_Place]:
        return [place for place, _, _ in self._rows if place[0] >= 0]

    def action_step(self, direction: int) -> None:
        places = self._in_view()
        if not self.SELECTS or not places:
            self.scroll_lines(direction)
            return
        edge = places[0 if direction < 0 else -1]
        more = edge[1] > 0 if direction < 0 else edge[1] < len(self._lines_of(self.items[edge[0]])) - 1
        if edge[0] == self._index and more:
            self._cursor = self._index
            self.scroll_lines(3 * direction)
        elif self._index + direction >= len(self.items) and self.TAIL:
            self.action_last()
        else:
            self.select(max(0, min(self._index + direction, len(self.items) - 1)))

    def select(self, index: int) -> None:
        self._cursor = index
        places, end = self._in_view(), self._end_of(index)
        top = places[0] if places else (0, 0)
        low, high = sorted(((index, 0), end))
        self._top = max(low, min(top, high))
        self.post_message(self.Moved())
        self.lay_out()

    def reveal(self) -> None:
        """Lay out again after items changed their height, and keep the selected one in view."""
        if self._top is not None:
            self._top = (self._top[0], min(self._top[1], len(self._lines_of(self.items[self._top[0]])) - 1))
        if self._cursor is None:
            self.lay_out()
        else:
            self.select(self._cursor)

    def action_page(self, direction: int) -> None:
        self._cursor = None if self.TAIL else self._cursor
        self.scroll_lines(direction * max(self._room - 1, 1))
        if self.has_focus and self._top is not None and (places := self._in_view()):
            self._cursor = places[0 if direction < 0 else -1][0]
            self.lay_out()

    def action_first(self) -> None:
        self._top, self._cursor = (0, 0), 0
        self.lay_out()

    def action_last(self) -> None:
        self._top, self._cursor = None, None if self.TAIL else max(len(self.items) - 1, 0)
        self.lay_out()

    def action_open(self) -> None:
        if (item := self.selected) is not None:
            self.open(item)

    def action_copy(self) -> None:
        if (item := self.selected) is not None:
            self.app.copy_to_clipboard(self.text_of(item))

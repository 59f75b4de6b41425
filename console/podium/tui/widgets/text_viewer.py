"""A page to read over whatever is on screen: a whole call, an agent's card, help."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from podium.tui import markdown, structured, styles
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

Part = Callable[[int], Sequence[Content]]
"""Draws a part of a page at a width."""

_LINES_A_PART = 200


def title(text: str) -> Part:
    return lambda width: [styles.BLANK, styles.line(text, "bold $text-primary")]


def paragraph(text: str, style: str = "") -> Part:
    return lambda width: styles.wrap(styles.plain(text, style), width)


def formatted(text: str) -> Part:
    return lambda width: structured.written(text, width)


def readable(text: str) -> list[Part]:
    """Text as it is, or labelled values if it is JSON."""
    data = structured.parse(text)
    return [lambda width: structured.lines(data, width)] if data else listing(text)


def listing(text: str, language: str = "") -> list[Part]:
    """Code or a diff, cut into parts so that only those in view are laid out."""

    def part(piece: str) -> Part:
        if language == "diff":
            return lambda width: markdown.diff(piece, width)
        return lambda width: markdown.code(piece, language, width)

    lines = text.removesuffix("\n").split("\n")
    return [part("\n".join(lines[at : at + _LINES_A_PART])) for at in range(0, len(lines), _LINES_A_PART)]


def fields(pairs: Sequence[tuple[str, str | Content]], style: str = styles.MUTED) -> Part:
    """Labelled values in two columns. Empty ones are left out."""
    rows = [(styles.line(k, style), styles.plain(v) if isinstance(v, str) else v) for k, v in pairs if v]

    def draw(width: int) -> list[Content]:
        size = min(max((label.cell_length for label, _ in rows), default=0), width // 2)
        wrapped = (
            (styles.fit(label, size) + "  ", styles.wrap(text, width - size - 2)) for label, text in rows
        )
        return [each for label, lines in wrapped for each in styles.hang(label, lines)]

    return draw


def height(parts: Sequence[Part], width: int, most: int) -> int:
    """The parts' height in lines. Counting stops once it is over `most`."""
    lines = 0
    for part in parts:
        if (lines := lines + len(part(width))) > most:
            break
    return lines


class Page(VirtualList[Part], inherit_bindings=False):
    TAIL = False
    SELECTS = False
    BINDINGS: ClassVar[list[BindingType]] = [
        binding for binding in VirtualList.BINDINGS if isinstance(binding, Binding) and not binding.show
    ]

    def __init__(self, parts: Sequence[Part] = (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items = parts

    def identify(self, item: Part) -> Part:
        return item

    def draw(self, item: Part, width: int) -> Sequence[Content]:
        return item(width)


class TextViewer(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", "Close"),
        Binding("c", "copy", "Copy", id="copy"),
    ]

    def __init__(self, heading: str, parts: Sequence[Part], source: str = "") -> None:
        """`source` is what is copied; without it, the page as it is drawn."""
        super().__init__()
        self._heading, self._source, self.page = heading, source, Page(parts)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog -tall") as box:
            box.border_title = styles.line(self._heading)
            yield self.page
            yield KeyHints()

    def on_resize(self, event: events.Resize) -> None:
        """A short page takes no more room than it needs."""
        most = event.size.height * 92 // 100
        lines = height(self.page.items, min(120, event.size.width * 96 // 100) - 4, most)
        self.query_one(".dialog").styles.height = min(lines + 4, most)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._source or "\n".join(map(self.page.text_of, self.page.items)))

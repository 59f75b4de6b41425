"""Where a run's time and tokens went, with the critical path marked."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from podium.core.state import State
from podium.journal.base import Journal
from podium.reports import timing
from podium.reports.timing import Bar, Span, Use
from podium.tui import styles
from podium.tui.graph.labels import name_of, status_of
from podium.tui.panes.calls import call_page
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_FILLS: dict[Use, tuple[str, str]] = {
    "model": ("▆", "$primary"),
    "tool": ("▒", "$accent"),
    "person": ("╌", "$text-warning"),
}
_WORDS: dict[Use, str] = {"model": "model", "tool": "tools", "person": "you"}
_CRITICAL = Content.styled("★", "$text-warning")
_FIGURES = 23


@dataclass(frozen=True, slots=True)
class Row:
    turn: list[Bar]
    bar: Bar
    span: Span | None = None


class Waterfall(VirtualList[Row]):
    HELP = (
        "A bar for each task. A star marks the critical path: the work that decided how long the turn "
        "took, so that only shortening it would have helped. Enter lists a task's calls, and opens a call."
    )
    TAIL = False

    def __init__(self, state: State, opener: Callable[[Row], None]) -> None:
        super().__init__()
        self._state, self._opener = state, opener

    def identify(self, item: Row) -> Hashable:
        return item.bar.task.id, item.span

    def version(self, item: Row) -> Hashable:
        return item.bar.end, item.turn[0].end, item is self.items[0]

    def heading(self, width: int) -> Sequence[Content]:
        keys = (Content.assemble(fill, f" {_WORDS[use]}  ") for use, fill in _FILLS.items())
        legend = Content.assemble(*keys, _CRITICAL, " critical path").stylize_before(styles.MUTED)
        return [
            styles.spread(legend, Content.styled(_figures("time", "tokens", "cost"), styles.MUTED), width)
        ]

    def empty(self, width: int) -> Sequence[Content]:
        return [Content.styled("Nothing has run yet.", styles.MUTED)]

    def draw(self, item: Row, width: int) -> Sequence[Content]:
        bar, span, task = item.bar, item.span, item.bar.task
        size = min(max(width // 4, 22), 40)
        indent = " " * min(bar.depth, 8)
        if span:
            name = styles.line(span.label, styles.MUTED).pad_left(len(indent) + 4)
            spent = (span.end - span.start, span.tokens, span.cost)
        else:
            star = _CRITICAL if bar.critical else " "
            called = styles.line(name_of(self._state, task), "bold" if bar.critical else "")
            doer = (
                styles.line(task.agent or "", styles.AGENT) if size > 28 and task.agent != task.step else ""
            )
            sign = styles.glyph(status_of(self._state, task))
            name = Content.assemble(star, " ", indent, sign, " ", called, " ", doer)
            spent = (bar.end - bar.start, task.spend.tokens, task.spend.cost)
        figures = _figures(
            styles.duration(spent[0]),
            styles.tokens(spent[1]) if spent[1] else "",
            styles.cost(spent[2]) if spent[1] else "",
        )
        drawn = _cells(item, max(width - size - _FIGURES - 1, 4))
        line = Content.assemble(styles.fit(name.rstrip(), size), " ", drawn, (figures, styles.MUTED))
        if span or bar.depth:
            return [line]
        return [*[styles.BLANK] * (item is not self.items[0]), *_summary(item.turn, width), line]

    def open(self, item: Row) -> None:
        self._opener(item)


def _figures(time: str, tokens: str, cost: str) -> str:
    return f"{time:>7}{tokens:>7}{cost:>9}"


def _summary(turn: list[Bar], width: int) -> list[Content]:
    root = turn[0]
    uses = [
        f"{_WORDS[use]} {styles.duration(took)}" for use in timing.USES if (took := timing.seconds(turn, use))
    ]
    tokens = sum(bar.task.spend.tokens for bar in turn)
    about = Content.styled(
        styles.dotted((*uses, f"{styles.tokens(tokens)} tok" if tokens else "")), styles.MUTED
    )
    return [styles.spread(styles.line(f"❯ {root.task.prompt or root.task.step}", "bold"), about, width)]


def _cells(row: Row, width: int) -> Content:
    origin = row.turn[0].start
    scale = width / max(row.turn[0].end - origin, 1e-6)

    def covered(start: float, end: float) -> range:
        first = max(0, min(int((start - origin) * scale), width - 1))
        return range(first, max(first + 1, min(round((end - origin) * scale), width)))

    cells = [(" ", "")] * width
    for cell in () if row.span else covered(row.bar.start, row.bar.end):
        cells[cell] = ("·", styles.FAINT)
    # Longest first, so that a short call is not painted over.
    for span in [row.span] if row.span else sorted(row.bar.spans, key=lambda each: each.start - each.end):
        for cell in covered(span.start, span.end):
            cells[cell] = _FILLS[span.use]
    return Content.assemble(*cells).simplify()


class WaterfallScreen(BaseScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "p", "path", "Critical path", tooltip="Show only the critical path, or all", id="critical-path"
        )
    ]

    def __init__(self, state: State, journal: Journal | None = None) -> None:
        """With a `journal`, a model call can be opened in full."""
        super().__init__()
        self._state, self._journal = state, journal
        self.waterfall = Waterfall(state, self._open).add_class("pane")
        self.waterfall.border_title = "Waterfall"
        self._turns = timing.waterfalls(state)
        self._opened: set[str] = set()
        self._path_only = False

    def compose(self) -> ComposeResult:
        yield self.waterfall
        yield KeyHints()

    def on_mount(self) -> None:
        self._fill()

    def _fill(self) -> None:
        rows = []
        for turn in self._turns:
            for bar in (each for each in turn if each.critical or not self._path_only):
                spans = bar.spans if bar.task.id in self._opened else []
                rows += [Row(turn, bar), *(Row(turn, bar, span) for span in spans)]
        self.waterfall.set_items(rows)

    def action_path(self) -> None:
        self._path_only = not self._path_only
        self._fill()

    def _open(self, row: Row) -> None:
        from podium.tui.screens.model_call import ModelCallScreen

        if row.span is None:
            self._opened ^= {row.bar.task.id}
            self._fill()
        elif row.span.id in self._state.calls:
            self.app.push_screen(call_page(self._state, self._state.calls[row.span.id]))
        elif row.span.id and self._journal:
            self.app.push_screen(ModelCallScreen(self._journal, self._state, row.span.id))
        elif row.span.id:
            self.app.notify("A model call opens from its task's transcript, or from /replay.")

"""The status screen: cost, failure rate and latency by agent, model and flow, with plots over time."""

import time
from collections.abc import Iterable
from typing import ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from podium.client.session import Session
from podium.core.periods import moment
from podium.reports import stats
from podium.tui import styles
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints

_PERIODS = ("7 days", "30 days", "24 hours")
_PLOTS = (("cost", "cost"), ("failure_rate", "failed"), ("latency", "latency"))
_COUNTS = ("tasks", "calls", "tokens")
_COLUMN = stats.PERIODS + 10


class StatsScreen(BaseScreen):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("p", "period", "Period", id="stats-period")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._period = session, 0
        self.page = text_viewer.Page().add_class("pane")

    def compose(self) -> ComposeResult:
        yield self.page
        yield KeyHints()

    def on_mount(self) -> None:
        self.attempt(self._load())

    def action_period(self) -> None:
        self._period = (self._period + 1) % len(_PERIODS)
        self.attempt(self._load())

    async def _load(self) -> None:
        period, now, parts = _PERIODS[self._period], time.time(), list[text_viewer.Part]()
        journal, root = self._session.journal, str(self._session.workspace.root)
        for by in get_args(stats.Grouping):
            if groups := await stats.collect(journal, root, by, moment(period, now), now):
                parts += [_heading(by), *map(_group, groups)]
        self.page.border_title = f"The last {period} in this workspace"
        self.page.set_items(parts or [text_viewer.paragraph("Nothing has run in that time.", styles.MUTED)])


def _row(width: int, name: Content, counts: Iterable[str], plots: Iterable[Content]) -> list[Content]:
    """One line, or two where the plots do not fit beside the counts."""
    drawn = Content.assemble("  ", *(styles.fit(each, _COLUMN) for each in plots))
    figures = Content.assemble(*(styles.fit(Content(each), 9, right=True) for each in counts))
    line = styles.fit(name, 40) + figures
    return [line + "  " + drawn] if line.cell_length + drawn.cell_length + 2 <= width else [line, drawn]


def _heading(by: str) -> text_viewer.Part:
    name, labels = Content.styled(f"By {by}", "bold $text-primary"), [Content(label) for _, label in _PLOTS]
    return lambda width: [
        styles.BLANK,
        *(line.stylize_before(styles.MUTED) for line in _row(width, name, _COUNTS, labels)),
    ]


def _group(group: stats.Group) -> text_viewer.Part:
    cells = stats.cells(group.total)
    plots = [
        Content.assemble((stats.plot(group, figure), "$text-primary"), " ", cells[label])
        for figure, label in _PLOTS
    ]
    name, counts = styles.line(group.name, "bold"), [cells[each] for each in _COUNTS]
    return lambda width: _row(width, name, counts, plots)

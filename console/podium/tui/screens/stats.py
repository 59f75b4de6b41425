"""The status screen: cost, failure rate and latency by agent, model and flow, with plots over time."""

import time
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
                heading = "  " + "".join(label.ljust(_COLUMN) for _, label in _PLOTS)
                parts += [text_viewer.title(f"By {by}"), _lines(Content.styled(heading, styles.MUTED))]
                parts += map(_group, groups)
        self.page.border_title = f"The last {period} in this workspace"
        self.page.set_items(parts or [text_viewer.paragraph("Nothing has run in that time.", styles.MUTED)])


def _lines(*lines: Content) -> text_viewer.Part:
    return lambda width: [styles.fit(line, width) for line in lines]


def _group(group: stats.Group) -> text_viewer.Part:
    cells = stats.cells(group.total)
    counts = styles.dotted(f"{name} {cells[name]}" for name in ("tasks", "calls", "tokens"))
    plots = (
        styles.fit(Content.assemble((stats.plot(group, figure), "$text-primary"), " ", cells[label]), _COLUMN)
        for figure, label in _PLOTS
    )
    name = Content.assemble(styles.line(group.name, "bold"), "  ", (counts, styles.MUTED))
    return _lines(name, Content.assemble("  ", *plots))

"""A batch as a table of its rows, each of which opens into its run."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen

from podium.batch.watching import current_rows
from podium.client.session import Session
from podium.core.errors import PodiumError
from podium.core.text import one_line
from podium.journal.batch_ledger import About, Row
from podium.tui import styles
from podium.tui.history.replay import ReplayScreen
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_FILTERS = (None, "waiting", "failed", "running", "pending", "completed")
_REFRESH_SECONDS = 1.0


class Rows(VirtualList[Row]):
    HELP = "The batch's rows, in the file's order. Enter opens a row's run."
    TAIL = False

    def __init__(self, opener: Callable[[Row], None]) -> None:
        super().__init__()
        self.nothing, self._opener = "Reading…", opener

    def identify(self, item: Row) -> Hashable:
        return item.id

    def version(self, item: Row) -> Hashable:
        return item.shown_status, item.shown_answer, item.name, item.line, item.spent.get("cost")

    def heading(self, width: int) -> Sequence[Content]:
        names = ("line", "  status", "row", "answer", "cost")
        return [_line(width, *map(Content, names)).stylize(styles.MUTED)]

    def draw(self, item: Row, width: int) -> Sequence[Content]:
        status = item.shown_status
        badge = styles.badge(status) if status in styles.GLYPHS else Content.styled(f"! {status}", styles.KEY)
        cost = styles.cost(item.spent.get("cost")) if item.spent.get("calls") else "–"
        number, answer = styles.line(str(item.line), styles.MUTED), one_line(item.shown_answer, 300)
        return [_line(width, number, badge, styles.line(item.name), styles.line(answer), Content(cost))]

    def empty(self, width: int) -> Sequence[Content]:
        return styles.wrap(styles.plain(self.nothing, styles.MUTED), width)

    def text_of(self, item: Row) -> str:
        return item.shown_answer

    def open(self, item: Row) -> None:
        self._opener(item)


def _line(
    width: int, line: Content, status: Content, name: Content, answer: Content, cost: Content
) -> Content:
    left = (styles.fit(line, 5, right=True), styles.fit(status, 13), styles.fit(name, width // 5), answer)
    return styles.spread(Content(" ").join(left), styles.fit(cost, 9, right=True), width)


class BatchScreen(Screen[str | None]):
    """Dismisses with the id of a run to open live, or None."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "replay", "Replay", id="replay-run"),
        Binding("s", "filter", "Status", tooltip="Show only rows of one status", id="filter-runs"),
        Binding("b", "older", "Next batch", id="next-batch"),
        Binding("escape,q", "dismiss", "Back"),
    ]

    def __init__(self, session: Session, batches: Sequence[About]) -> None:
        super().__init__()
        self._session, self._batches = session, list(batches)
        self._status: str | None = None
        self.rows = Rows(self._open).add_class("pane")

    def compose(self) -> ComposeResult:
        yield self.rows
        yield KeyHints()

    def on_mount(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self.rows.reset()
        self.run_worker(self._follow(), exclusive=True)

    async def _follow(self) -> None:
        about = self._batches[0]
        title = (about.source.rpartition("/")[2], about.recipe, self._status or "")
        self.rows.border_title = styles.line(styles.dotted(title))
        while True:
            try:
                rows, self.rows.nothing = await current_rows(self._session, about), "No row has that status."
            except PodiumError as error:
                rows, self.rows.nothing = [], str(error)
            counts = Counter(row.shown_status for row in rows)
            cost = sum(row.spent.get("cost", 0) for row in rows)
            totals = [f"{number:,} {status}" for status, number in sorted(counts.items())]
            self.rows.border_subtitle = Content(styles.dotted([*totals, styles.cost(cost) if cost else ""]))
            self.rows.set_items([row for row in rows if self._status in (None, row.shown_status)])
            await asyncio.sleep(_REFRESH_SECONDS * (1 + len(rows) / 5000))

    def _open(self, row: Row) -> None:
        if row.run:
            self.dismiss(row.run)
        else:
            self.notify(row.held or "This row has not begun, so it has no run.", markup=False)

    def action_replay(self) -> None:
        if (row := self.rows.selected) and row.run:
            self.app.push_screen(ReplayScreen(self._session.journal, row.run))

    def action_filter(self) -> None:
        self._status = _FILTERS[(_FILTERS.index(self._status) + 1) % len(_FILTERS)]
        self._restart()

    def action_older(self) -> None:
        self._batches.append(self._batches.pop(0))
        self._restart()

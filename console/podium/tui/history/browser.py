"""The workspace's runs: search, filter, replay, compare, or open one to go on with it."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input

from podium.core.errors import PodiumError
from podium.core.text import clean, counted
from podium.journal.base import Journal, RunInfo
from podium.tui import styles
from podium.tui.history.compare import CompareScreen
from podium.tui.history.replay import ReplayScreen
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_FILTERS = (None, "waiting", "interrupted", "running", "failed", "completed", "cancelled")
_PAGE = 100
_TYPING_SECONDS = 0.15


class Runs(VirtualList[RunInfo]):
    HELP = "This workspace's runs, newest first. Search finds runs in which every word was said or done."
    TAIL = False

    def __init__(self, opener: Callable[[], None], nearing_end: Callable[[], None]) -> None:
        super().__init__()
        self.marked: RunInfo | None = None
        self.nothing = "Reading…"
        self._opener, self._nearing_end = opener, nearing_end

    def identify(self, item: RunInfo) -> Hashable:
        return item.id

    def version(self, item: RunInfo) -> Hashable:
        return item, self.marked

    def heading(self, width: int) -> Sequence[Content]:
        names = ("  status", "asked", "run", "model", "calls", "started", "tokens", "cost")
        return [_row(width, *map(Content, names)).stylize(styles.MUTED)]

    def draw(self, item: RunInfo, width: int) -> Sequence[Content]:
        if item is self.items[-1]:
            self._nearing_end()
        tags = "[compare] " * bool(self.marked and self.marked.id == item.id) + "[imported] " * item.imported
        facts = (
            item.id,
            (item.model or "").rpartition("/")[2],
            str(item.model_calls),
            time.strftime("%b %d %H:%M", time.localtime(item.started)),
            styles.tokens(item.tokens),
        )
        cost = Content(styles.cost(item.cost) if item.model_calls else "–")
        title = Content.assemble((tags, styles.KEY), styles.line(item.title))
        return [
            _row(
                width, styles.badge(item.status), title, *(styles.line(f, styles.MUTED) for f in facts), cost
            )
        ]

    def empty(self, width: int) -> Sequence[Content]:
        return styles.wrap(styles.plain(self.nothing, styles.MUTED), width)

    def text_of(self, item: RunInfo) -> str:
        return item.id

    def open(self, item: RunInfo) -> None:
        self._opener()


def _row(width: int, status: Content, title: Content, *facts: Content) -> Content:
    run, model, calls, started, tokens, cost = facts
    wide = (
        [styles.fit(run, 11), styles.fit(model, 22), styles.fit(calls, 5, right=True) + " "]
        if width > 110
        else []
    )
    figures = (styles.fit(tokens, 6, right=True), styles.fit(cost, 8, right=True))
    right = Content(" ").join((*wide, styles.fit(started, 12), *figures))
    return styles.spread(Content.assemble(styles.fit(status, 14), title), right, width)


class RunBrowser(Screen[str | None]):
    """Dismisses with the id of a run to open live, or None."""

    DEFAULT_CSS = """
    RunBrowser > Input.pane, RunBrowser > Input.pane:focus {
        height: 3; padding: 0 1; background: $background; background-tint: $background 0%;
    }
    """
    AUTO_FOCUS = "Runs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "replay", "Replay", id="replay-run"),
        Binding("slash", "search", "Search", id="search-runs"),
        Binding("s", "filter", "Status", tooltip="Show only runs of one status", id="filter-runs"),
        Binding("d", "compare", "Compare", tooltip="Mark a run, then compare another with it", id="compare"),
        Binding("down", "results", "Results", show=False),
        Binding("escape,q", "back", "Back"),
    ]

    def __init__(self, journal: Journal, workspace_root: Path | str) -> None:
        super().__init__()
        self._journal, self._root = journal, str(workspace_root)
        self.search = Input(
            placeholder="/ searches all that was said and done", max_length=400, classes="pane"
        )
        self.runs = Runs(self._open, self._more).add_class("pane")
        self.search.border_title = "Search"
        self._status: str | None = None
        self._limit = _PAGE

    def compose(self) -> ComposeResult:
        yield self.search
        yield self.runs
        yield KeyHints()

    def on_screen_resume(self) -> None:
        self._read()

    @work(exclusive=True)
    async def _read(self, *, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        words = clean(self.search.value)
        try:
            found = await self._journal.runs(self._root, search=words, status=self._status, limit=self._limit)
        except PodiumError as error:
            found, self.runs.nothing = [], str(error)
        else:
            narrowed = "No run fits. Change the search with /, or the status with s."
            first = "No runs yet. Press esc and send a message: every run is kept, to replay or go on with."
            self.runs.nothing = narrowed if words.strip() or self._status else first
        costs = [info.cost for info in found if info.cost is not None]
        unpriced = sum(info.cost is None and info.model_calls > 0 for info in found)
        totals = (
            f"the newest {len(found):,}" if len(found) >= self._limit else counted(len(found), "run"),
            f"{styles.tokens(sum(info.tokens for info in found))} tok",
            styles.cost(sum(costs), unpriced) if costs else "",
        )
        self._entitle()
        self.runs.border_subtitle = Content(styles.dotted(totals))
        self.runs.set_items(found)

    def _entitle(self) -> None:
        marked = "go to another run and press the same key to compare" if self.runs.marked else ""
        self.runs.border_title = styles.dotted(("Runs", self._status or "", marked))

    def _more(self) -> None:
        if len(self.runs.items) >= self._limit:
            self._limit *= 2
            self._read()

    def _narrow(self, *, delay: float = 0) -> None:
        self._limit = _PAGE
        self.runs.reset()
        self._read(delay=delay)

    @on(Input.Changed)
    def _typed(self) -> None:
        self._narrow(delay=_TYPING_SECONDS)

    @on(Input.Submitted)
    def action_results(self) -> None:
        self.runs.focus()

    def action_search(self) -> None:
        self.search.focus()

    def action_filter(self) -> None:
        self._status = _FILTERS[(_FILTERS.index(self._status) + 1) % len(_FILTERS)]
        self._narrow()

    def action_back(self) -> None:
        if self.search.has_focus:
            self.runs.focus()
        else:
            self.dismiss(None)

    def _open(self) -> None:
        if (info := self.runs.selected) and not info.imported:
            self.dismiss(info.id)
        else:
            self.action_replay()

    def action_replay(self) -> None:
        if info := self.runs.selected:
            self.app.push_screen(ReplayScreen(self._journal, info.id))

    def action_compare(self) -> None:
        first, second = self.runs.marked, self.runs.selected
        self.runs.marked = None if first else second
        self.runs.lay_out()
        if first and second and first.id != second.id:
            self.app.push_screen(CompareScreen(self._journal, first.id, second.id))
        self._entitle()

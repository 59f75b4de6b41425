"""Every unfinished run in every workspace, with what it waits for. Requests are decided in place."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from podium.client.inbox import LiveRun, decidable, live_runs
from podium.client.run import make_command
from podium.client.session import Session
from podium.core.errors import PodiumError
from podium.core.events import Choice, RequestOpened
from podium.core.text import counted
from podium.tui import styles
from podium.tui.panes import approvals
from podium.tui.screens.base import BaseScreen
from podium.tui.screens.request_detail import review
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Row:
    """A run's own line, or one of its requests."""

    run: LiveRun
    request: RequestOpened | None = None

    @property
    def key(self) -> tuple[str, int]:
        return self.run.info.id, self.request.seq if self.request else 0

    @property
    def covers(self) -> list["Row"]:
        """The approvals and checkpoints that the row stands for."""
        requests = decidable(self.run.state)
        return [Row(self.run, each) for each in requests if self.request in (None, each)]


class RunList(VirtualList[Row]):
    HELP = (
        "Space selects a request, or all of a run's. Enter shows every way to decide the one at the cursor."
    )
    TAIL = False

    def __init__(self) -> None:
        super().__init__()
        self.chosen: set[tuple[str, int]] = set()

    @property
    def marks(self) -> bool:
        return True

    def identify(self, item: Row) -> Hashable:
        return item.key

    def version(self, item: Row) -> Hashable:
        return item.run.info, item.key in self.chosen

    def empty(self, width: int) -> Sequence[Content]:
        return [Content.styled("No run is working or waiting, in any workspace.", styles.MUTED)]

    def draw(self, item: Row, width: int) -> Sequence[Content]:
        info, state, request = item.run.info, item.run.state, item.request
        if request:
            box = "  [x] " if item.key in self.chosen else "  [ ] " if item.covers else "      "
            step = styles.line(state.tasks[request.task].step, styles.MUTED)
            return [styles.spread(Content.assemble(box, styles.line(request.title)), step, width)]
        price = styles.cost(info.cost) if info.model_calls else ""
        spend = styles.dotted((Path(info.workspace).name, f"{styles.tokens(info.tokens)} tokens", price))
        title = Content.assemble(styles.badge(info.status), "  ", styles.line(info.title, "bold"))
        return [styles.spread(title, styles.line(spend, styles.MUTED), width)]

    def open(self, item: Row) -> None:
        self.screen.call_later(self.screen.run_action, "review")


class OverviewScreen(BaseScreen):
    DEFAULT_CSS = "OverviewScreen > .pane { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "choose", "Select", id="select-request"),
        Binding("ctrl+y", "decide('approve')", "Approve", id="approve"),
        Binding("ctrl+n", "decide('reject')", "Reject", id="reject"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._runs: dict[str, LiveRun] = {}
        self._shown: Hashable = None
        self._shown_at = 0.0
        self.rows, self.page = RunList().add_class("pane"), text_viewer.Page().add_class("pane")

    def compose(self) -> ComposeResult:
        yield self.rows
        yield self.page
        yield KeyHints()

    def on_mount(self) -> None:
        self.attempt(self._load())
        self.set_interval(_POLL_SECONDS, lambda: self.attempt(self._load()))

    def on_virtual_list_moved(self) -> None:
        self._show()
        # The user moved here, so a key meant for this row may follow at once.
        self._shown_at = 0.0

    async def _load(self) -> None:
        runs = await live_runs(self._session.journal, None, self._runs)
        self._runs = {run.info.id: run for run in runs}
        rows = [Row(run, request) for run in runs for request in (None, *run.state.requests.values())]
        self.rows.chosen &= {row.key for row in rows}
        self.rows.set_items(rows)
        self.rows.border_title = f"{counted(len(runs), 'live run')} · {len(rows) - len(runs)} waiting for you"
        self._show()

    def _show(self) -> None:
        row = self.rows.selected
        if (shown := row and (row.key, row.request or row.run.info)) == self._shown:
            return
        self._shown, self._shown_at = shown, time.monotonic()
        self.page.reset()
        self.page.set_items([] if row is None else _details(row))
        self.refresh_bindings()

    def _targets(self) -> list[Row]:
        """The selected requests, or else the one on show."""
        if self.rows.chosen:
            return [row for row in self.rows.items if row.key in self.rows.chosen]
        row = self.rows.selected
        return row.covers if row and row.request else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "decide" or bool(self._targets())

    def action_choose(self) -> None:
        keys = {row.key for row in self.rows.selected.covers} if self.rows.selected else set()
        self.rows.chosen = self.rows.chosen - keys if keys <= self.rows.chosen else self.rows.chosen | keys
        self.rows.set_items(self.rows.items)
        self.refresh_bindings()

    def action_decide(self, choice: Choice) -> None:
        # A request that has only just come under the cursor has not been read.
        if self.rows.chosen or time.monotonic() - self._shown_at >= approvals.GUARD_SECONDS:
            self.attempt(self._decide_all(self._targets(), choice))
            self.rows.chosen = set()

    def action_review(self) -> None:
        if (row := self.rows.selected) and row.request:
            decide, env = partial(self._decide, row.run), self._session.workspace.child_env
            self.attempt(review(self.app, row.run.state, row.request, decide, env=env, saving=False))

    async def _decide_all(self, rows: list[Row], choice: Choice) -> None:
        for row in rows:
            assert row.request
            try:
                await self._decide(row.run, row.request, choice)
            except PodiumError as error:
                self.notify(str(error), severity="error")
        await self._load()

    async def _decide(self, run: LiveRun, request: RequestOpened, choice: Choice, **details: Any) -> None:
        command = make_command("decide", choice=choice, id=request.id, seq=request.seq, **details)
        await self._session.send(run.info.id, command)


def _details(row: Row) -> list[text_viewer.Part]:
    info, state = row.run.info, row.run.state
    if row.request:
        return approvals.parts_of(state, row.request)
    stalled = "; ".join(f"{task.step}: {task.idle}" for task in state.tasks.values() if task.idle)
    notes = (entry for entry in reversed(state.entries) if entry.kind == "warning" and entry.task)
    outage = next((entry.text for entry in notes if state.tasks[entry.task or ""].outages), "")
    facts = [
        ("Run", info.id),
        ("Workspace", info.workspace),
        ("Working on", ", ".join(state.tasks[name].step for name in state.working)),
        ("Stalled", stalled),
        ("Outage", "" if stalled else outage),
        ("Interrupted", state.interrupted or ""),
        ("Open it", f"podium attach {info.id}, in its workspace"),
        ("Decide", "Go down to a request, or select them all with space" if row.covers else ""),
    ]
    return [text_viewer.fields(facts)]

"""A stored run on the same four panes, as they were at any event."""

import asyncio
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.timer import Timer

from podium.core.errors import PodiumError, UsageError
from podium.core.events import RequestOpened
from podium.core.schedule import run_status
from podium.core.state import State
from podium.journal.base import Journal, RunInfo
from podium.journal.seek_index import KINDS, Kind
from podium.journal.seeking import Seeker
from podium.tui import styles
from podium.tui.graph.pane import PAST, TaskGraph
from podium.tui.history.timeline import Timeline
from podium.tui.panes import approvals
from podium.tui.panes.layout import PaneLayout
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.status_bar import StatusBar, spend

PLAY_SECONDS = 0.2
_FASTEST = 256
_NOUNS: dict[Kind, str] = {"request": "request", "error": "error", "turn": "message"}


class Waiting(text_viewer.Page):
    HELP = "The request that waited for a person at this point. Enter opens all that waited."
    DEFAULT_CSS = """
    Waiting {
        display: none; border: round $warning; border-title-color: $text-warning; border-title-style: bold;
    }
    Waiting:focus { border: heavy $warning; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", "Open")]

    def __init__(self) -> None:
        super().__init__()
        self._requests: list[RequestOpened] = []
        self._whole: list[text_viewer.Part] = []

    def show(self, state: State) -> None:
        requests = list(state.requests.values())
        if requests == self._requests:
            return
        self._requests, self.display = requests, bool(requests)
        self._whole = [
            p for each in requests for p in (text_viewer.title(each.id), *approvals.parts_of(state, each))
        ]
        if requests:
            # The newest, as that is the one which a jump lands on.
            request = requests[-1]
            others = f"{len(requests) - 1} more waiting" * (len(requests) > 1)
            heading = (f"◆ {approvals.KINDS[request.kind]}", approvals.asker(state, request), others)
            self.border_title = styles.line(styles.dotted(heading))
            self.reset()
            self.set_items(approvals.parts_of(state, request, brief=True))
            lines = sum(len(part(self.app.size.width // 2)) for part in self.items[:3])
            self.styles.height = min(lines, max(2, self.app.size.height // 4 - 1)) + 2

    def open(self, item: text_viewer.Part) -> None:
        self.app.push_screen(text_viewer.TextViewer("Waiting at this point", self._whole))


class ReplayScreen(BaseScreen):
    HELP = "A run as it was at each event. Nothing here calls a model or a tool."
    AUTO_FOCUS = "#conversation"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "step(1)", "Step", key_display="←→", priority=True, id="replay-on"),
        Binding("left", "step(-1)", "Step back", show=False, priority=True, id="replay-back"),
        Binding("space", "play", "Play", key_display="space", priority=True, id="replay-play"),
        Binding("a", "jump('request', 1)", "Approval", tooltip="To the next request", id="next-approval"),
        Binding("A", "jump('request', -1)", "To the previous request", show=False, id="last-approval"),
        Binding("e", "jump('error', 1)", "Error", tooltip="To the next error", id="next-error"),
        Binding("E", "jump('error', -1)", "To the previous error", show=False, id="last-error"),
        Binding("t", "jump('turn', 1)", "To your next message", show=False, id="next-turn"),
        Binding("T", "jump('turn', -1)", "To your previous message", show=False, id="last-turn"),
        Binding("m", "exchange", "Model call", tooltip="Open the latest model call", id="model-call"),
        Binding("w", "waterfall", "Waterfall", id="waterfall"),
        Binding("shift+right", "leap(1)", "A twentieth on", show=False, priority=True, id="replay-leap"),
        Binding(
            "shift+left", "leap(-1)", "A twentieth back", show=False, priority=True, id="replay-leap-back"
        ),
        Binding("home", "start", "To the run's start", show=False, priority=True, id="replay-start"),
        Binding("end", "end", "To the run's end", show=False, priority=True, id="replay-end"),
        Binding("colon", "ask", "Go to an event", show=False, id="replay-go"),
        Binding("plus,equals_sign", "speed(2)", "Play faster", show=False, id="replay-faster"),
        Binding("minus", "speed(0.5)", "Play slower", show=False, id="replay-slower"),
    ]

    def __init__(self, journal: Journal, run: str, at: int | None = None) -> None:
        """It opens at event `at`, or at the run's end."""
        super().__init__(classes=PAST)
        self.journal, self.seeker = journal, Seeker(journal, run)
        self.status, self.waiting, self.timeline = StatusBar(), Waiting(), Timeline()
        self.panes = PaneLayout(self.waiting)
        self.panes.blobs = partial(journal.blob, run)
        self.info: RunInfo | None = None
        self._wanted = at or 0
        self._moving = asyncio.Lock()
        self._player: Timer | None = None
        self._stride = 1

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.panes
        yield self.timeline
        yield KeyHints()

    @property
    def total(self) -> int:
        return self.info.events if self.info else 0

    async def load(self) -> None:
        if self.info is None:
            info = await self.journal.info(self.seeker.run)
            if not 0 <= self._wanted <= info.events:
                raise UsageError(f"Run {info.id} has events 1 to {info.events}. Pick one of those.")
            self._wanted = self._wanted or info.events
            await self.seeker.seek(self._wanted)
            self.info = info

    async def on_mount(self) -> None:
        try:
            await self.load()
        except PodiumError as error:
            self.app.notify(str(error), severity="error")
            self.call_after_refresh(self.dismiss)
        else:
            self._show()

    async def go(self, seq: int) -> None:
        """Move to an event. If keys come faster than the journal is read, only the last counts."""
        self._wanted = max(1, min(seq, self.total))
        async with self._moving:
            if self._wanted != self.seeker.state.seq:
                await self.seeker.seek(self._wanted)
            if self.is_attached:
                self._show()

    def _go(self, seq: int) -> None:
        self._wanted = max(1, min(seq, self.total))
        self.attempt(self._arrive())

    async def _arrive(self) -> None:
        await self.go(self._wanted)

    def _show(self) -> None:
        state, info = self.seeker.state, self.info
        assert info is not None
        if state.seq >= self.total:
            self._reached_end()
        # Only the journal knows that a run's process died.
        status = info.status if state.seq == info.events else run_status(state)
        flags = styles.dotted(("replay", "imported" * info.imported, f"×{self._stride}" * (self._stride > 1)))
        self.status.show(
            status, f"{info.id} {state.title}", flags, state.model or "", spend(state, state.time)
        )
        self.panes.show(state, {}, live=False)
        self.panes.conversation.border_subtitle = "the latest part; go back for more" * self.seeker.trimmed
        self.waiting.show(state)
        self.timeline.show(state, self.seeker.event, self.total, playing=bool(self._player))

    @on(Timeline.Resized)
    def _measure(self) -> None:
        async def mark() -> None:
            self.timeline.total = max(self.total, 1)
            index, bounds = self.seeker.index, self.timeline.bounds
            self.timeline.marks = {
                kind: await index.occupied(self.seeker.run, kind, bounds) for kind in KINDS
            }
            self.timeline.refresh()

        self.attempt(mark())

    @on(Timeline.Picked)
    def _picked(self, event: Timeline.Picked) -> None:
        self._go(event.seq)

    def action_step(self, events: int) -> None:
        self._pause()
        self._go(self._wanted + events)

    def action_leap(self, direction: int) -> None:
        self._go(self._wanted + direction * max(2, self.total // 20))

    def action_start(self) -> None:
        self._go(1)

    def action_end(self) -> None:
        async def catch_up() -> None:
            self.info = await self.journal.info(self.seeker.run)
            if self._wanted == known:
                await self.go(self.total)
            self._measure()

        known = self._wanted = self.total
        self.attempt(catch_up())

    async def action_jump(self, kind: Kind, direction: int) -> None:
        """Jump to the next or previous event of a kind, wrapping around at the ends."""
        self._pause()
        find = partial(self.seeker.index.nearest, self.seeker.run, kind)
        try:
            seq = await find(self._wanted, direction)
            seq = seq or await find(0 if direction > 0 else self.total + 1, direction)
        except PodiumError as error:
            self.app.notify(str(error), severity="error")
            return
        if seq:
            self._go(seq)
        else:
            self.app.notify(f"This run has no {_NOUNS[kind]}.")

    def action_ask(self) -> None:
        from podium.tui.dialogs import TextDialog

        async def accept(text: str) -> None:
            digits = text.replace(",", "")
            if not (digits.isdecimal() and len(digits) < 16 and 1 <= int(digits) <= self.total):
                raise UsageError(f"Give a number from 1 to {self.total:,}.")
            await self.go(int(digits))

        self.app.push_screen(TextDialog("Go to an event", f"This run has {self.total:,}.", accept))

    def action_play(self) -> None:
        if self._player:
            self._pause()
            self._go(self._wanted)
        else:
            self._player = self.set_interval(PLAY_SECONDS, self._play_on)
            self._go(1 if self._wanted >= self.total else self._wanted + 1)

    def _play_on(self) -> None:
        self._go(self._wanted + self._stride)

    def _reached_end(self) -> None:
        self._pause()

    def action_speed(self, factor: float) -> None:
        self._stride = max(1, min(int(self._stride * factor), _FASTEST))
        self._go(self._wanted)

    def _pause(self) -> None:
        if self._player:
            self._player.stop()
            self._player = None

    def on_screen_suspend(self) -> None:
        self._pause()

    async def _whole(self) -> State:
        self._pause()
        async with self._moving:
            if self.seeker.trimmed and self._wanted > 10_000:
                self.app.notify(f"Reading all {self._wanted:,} events…")
            return await self.seeker.whole()

    @on(TaskGraph.Opened)
    def _open_task(self, event: TaskGraph.Opened) -> None:
        from podium.tui.screens.transcript import TranscriptScreen

        async def show() -> None:
            if event.task_id in (state := await self._whole()).tasks:
                self.app.push_screen(TranscriptScreen(state, event.task_id, self.journal))

        event.stop()
        self.attempt(show())

    def action_exchange(self) -> None:
        from podium.tui.screens.model_call import ModelCallScreen

        async def show() -> None:
            state = await self._whole()
            name = getattr(self.seeker.event, "id", None)
            if not state.exchanges:
                raise UsageError("No model has been called by this point. Step on, and try again.")
            name = name if name in state.exchanges else next(reversed(state.exchanges))
            self.app.push_screen(ModelCallScreen(self.journal, state, name))

        self.attempt(show())

    def action_waterfall(self) -> None:
        from podium.tui.history.waterfall import WaterfallScreen

        async def show() -> None:
            self.app.push_screen(WaterfallScreen(await self._whole(), self.journal))

        self.attempt(show())

"""`podium demo team`: a replay that plays by itself, with captions, and ends in the review of its changes."""

from bisect import bisect_right
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from pydantic import TypeAdapter
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from podium.core import codec
from podium.core.events import RequestAnswered
from podium.core.state import State, Task
from podium.journal.base import Journal
from podium.journal.factory import open_journal
from podium.reports import portable, summary
from podium.review.feedback import Draft
from podium.review.patch import Diff
from podium.storage.paths import Paths
from podium.tui import styles
from podium.tui.history.launch import ReplayApp
from podium.tui.history.replay import PLAY_SECONDS, ReplayScreen
from podium.tui.launch import drive
from podium.tui.panes.layout import PaneLayout
from podium.tui.review.screen import DiffView

LABEL = "A recording with model-written replies. Its costs and times are not real ones."


@dataclass
class Scene:
    """The run is shown as it was at event `at`, for `seconds`."""

    at: int
    seconds: float
    caption: str
    spotlight: int | None = None
    """The event whose call or result is unfolded."""


@dataclass
class Tour:
    """What `scripts/record_demo.py` keeps beside the run's export."""

    scenes: list[Scene]
    changes: dict[str, Diff]
    """By task. The whole run's have the empty name."""


TOUR = TypeAdapter(Tour)


@dataclass
class RecordedChanges:
    state: State
    changes: dict[str, Diff]

    def steps(self) -> list[Task]:
        return [self.state.tasks[name] for name in self.changes if name]

    async def diff(self, step: str | None = None) -> Diff:
        return self.changes[step or ""]


class Banner(Static):
    DEFAULT_CSS = "Banner { height: 1; padding: 0 1; background: $warning 20%; color: $text-warning; }"


class RecordedReview(DiffView[RecordedChanges]):
    def compose(self) -> ComposeResult:
        yield Banner(LABEL)
        yield from super().compose()


class RecordingScreen(ReplayScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "approve", "Approve", show=False, priority=True, id="approve"),
        Binding("f7", "review", "Review", priority=True, id="changes"),
    ]

    def __init__(self, journal: Journal, run: str, tour: Tour) -> None:
        super().__init__(journal, run, tour.scenes[0].at)
        self.tour = tour
        self.waiting.border_subtitle = "ctrl+y approves, or wait and it goes on"
        self.panes.conversation.review_hint = Content.assemble(("f7", styles.KEY), " opens the review.")
        self._watched = (0, 0.0)
        """A scene's number, and the seconds that it has played."""

    def compose(self) -> ComposeResult:
        yield Banner(LABEL)
        yield from super().compose()

    async def load(self) -> None:
        await super().load()
        self.info = self.info and replace(self.info, imported=False)

    async def on_mount(self) -> None:
        self.call_next(self.action_play)

    @property
    def _scene(self) -> int:
        return max(bisect_right(self.tour.scenes, self._wanted, key=attrgetter("at")) - 1, 0)

    def _show(self) -> None:
        scene = self.tour.scenes[self._scene]
        self.timeline.caption, self.panes.conversation.spotlight = scene.caption, scene.spotlight
        super()._show()

    def _play_on(self) -> None:
        scenes, now = self.tour.scenes, self._scene
        seconds = PLAY_SECONDS * self._stride + self._watched[1] * (self._watched[0] == now)
        while now < len(scenes) and round(seconds - scenes[now].seconds, 3) >= 0:
            now, seconds = now + 1, seconds - scenes[now].seconds
        self._watched = now, seconds
        if now > self._scene:
            self._go(scenes[min(now, len(scenes) - 1)].at)
        if now == len(scenes):
            self.action_review()

    def _reached_end(self) -> None:
        """The last scene plays too, and then the review opens."""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "approve" or bool(self.seeker.state.requests)

    async def action_approve(self) -> None:
        """Go to where the person in the recording did."""
        waiting = {*self.seeker.state.requests}
        rows = await self.journal.read(self.seeker.run, self.seeker.state.seq)
        events = (codec.decode(line) for _, line in rows)
        self._go(
            next(each.seq for each in events if isinstance(each, RequestAnswered) and each.id in waiting)
        )

    @on(PaneLayout.ReviewWanted)
    def action_review(self) -> None:
        async def read() -> RecordedChanges:
            return RecordedChanges(await summary.load(self.journal, self.seeker.run), self.tour.changes)

        self._pause()
        self.app.push_screen(RecordedReview(read, Draft()), lambda _: self._show())


@asynccontextmanager
async def opened(folder: Path) -> AsyncIterator[ReplayApp]:
    """The console for the recording in `folder`, on a journal of its own that is then removed."""
    tour = TOUR.validate_json((folder / "tour.json").read_bytes())
    with TemporaryDirectory(prefix="podium-demo-") as scratch:
        place = Path(scratch)
        journal = await open_journal(Paths(place, place, place, place), {})
        try:
            run = await portable.import_run(journal, scratch, (folder / "run.json").read_bytes())
            app = ReplayApp(journal, run)
            app.replay = RecordingScreen(journal, run, tour)
            await app.replay.load()
            yield app
        finally:
            await journal.close()


async def play(folder: Path) -> int:
    async with AsyncExitStack() as stack:
        app = await stack.enter_async_context(opened(folder))
        return 1 if await drive(app, stack.aclose) else app.return_code or 0

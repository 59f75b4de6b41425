"""The live console's screen. It draws the open run, and passes keys and messages to `errands`."""

from __future__ import annotations

import asyncio
import importlib
import time
from collections import deque
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.message import Message
from textual.screen import Screen

from podium.core.errors import PodiumError, UsageError
from podium.tui import styles
from podium.tui.commands import COMMANDS, Chosen, Command, Palette, split
from podium.tui.completion import Candidate, Completions, word_at
from podium.tui.frame_limiter import Pacer
from podium.tui.panes import approvals
from podium.tui.panes.approvals import Approvals
from podium.tui.panes.layout import Board
from podium.tui.widgets.composer import Composer, edit_outside
from podium.tui.widgets.key_hints import Hints
from podium.tui.widgets.status_bar import StatusBar, spend

if TYPE_CHECKING:
    from podium.core.events import Choice, RequestOpened
    from podium.drivers.base import RunHandle
    from podium.tui.app import ConsoleApp
    from podium.tui.command_handlers import Errands

_FRAME_SECONDS, _GLIMPSE_SECONDS, _TYPING_SECONDS = 0.05, 0.25, 1.0
_PROMPTS = {
    "running": "Steer the run, or queue a follow-up with {queue}…",
    "waiting": "Decide above, or write to the team…",
    "interrupted": "{resume} resumes; a new message replaces the turn…",
    "completed": "Follow up, or /replay, /rewind, /new…",
    "failed": "Open a step in Tasks to retry it, or write what to do instead…",
    "question": "Type your answer…",
}


def _answers(request: RequestOpened, text: str) -> bool:
    if request.kind == "limit":
        return not request.call and text.strip().replace(".", "", 1).isdecimal()
    return request.kind == "question" and request.form is None and not split(text)


class LiveScreen(Screen[None]):
    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "ctrl+y", "decide('approve')", "Approve the request", show=False, priority=True, id="approve"
        ),
        Binding("ctrl+n", "decide('reject')", "Reject the request", show=False, priority=True, id="reject"),
        Binding("ctrl+o", "review", "Open the request, with more choices", show=False, id="review"),
        Binding(
            "ctrl+t", "next_request", "Show the next request", show=False, priority=True, id="next-request"
        ),
        Binding("escape", "interrupt", "Interrupt", tooltip="Interrupt, resumably", id="interrupt"),
        Binding("escape", "back", "Back to the message", show=False, id="back"),
        Binding("ctrl+r", "command('/resume')", "Resume", id="resume"),
        Binding("tab", "app.focus_next", "Next pane"),
        Binding("f2", "zoom", "Zoom the pane", show=False, id="zoom-anywhere"),
        Binding("ctrl+p", "palette", "Commands", id="palette"),
        Binding("ctrl+l", "command('/runs')", "Runs", id="runs"),
    ]
    app: ConsoleApp

    def __init__(self) -> None:
        super().__init__()
        self.errands: Errands | None = None
        self.outbox: deque[Composer.Sent] = deque()
        self.status, self.approvals, completions = StatusBar(), Approvals(), Completions()
        self.composer = Composer(completions, self._candidates, self._recall)
        self.board = Board(self.approvals, completions, self.composer)
        self._sending = self._was_covered = False
        self.pacer = Pacer(self, self._show)
        self._seq = 0
        self._sent_at = self._uncovered_at = 0.0
        self._standing = ""
        self._heard = 0
        self._failure: Exception | None = None

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.board
        yield Hints()

    def on_mount(self) -> None:
        self._clock = self.set_interval(0.5, self.changed, pause=True)
        if self.app.launch.prompt:
            self._post(Composer.Sent(self.app.launch.prompt, False, 0.0))
        self.call_after_refresh(self._painted)

    def _painted(self) -> None:
        self.app.call_next(self.app.take_typed_ahead)
        self.run_worker(self._start())

    async def _start(self) -> None:
        module = await asyncio.to_thread(importlib.import_module, "podium.tui.startup")
        try:
            startup = await module.Startup.open(self.app, self)
            await startup.begin()
        except PodiumError as error:
            self.app.fail(error)
            return
        self.errands = startup.errands
        self._pump()
        await startup.watch()

    @property
    def handle(self) -> RunHandle | None:
        return self.app.desk.handle if self.app.desk else None

    @property
    def commands(self) -> list[Command]:
        found = self.app.desk.invocable() if self.app.desk else {}
        return [
            *COMMANDS.values(),
            *(Command(n, about, "…") for n, about in found.items() if n not in COMMANDS),
        ]

    def tell(self, text: str, kind: str = "info") -> None:
        self.board.conversation.note(text, kind)

    def attempt(self, work: Awaitable[object]) -> None:
        async def guarded() -> None:
            try:
                await work
            except PodiumError as error:
                self.notify(str(error), severity="error")

        self.run_worker(guarded())

    def changed(self) -> None:
        """Events and the answer's own text are drawn at once; glimpses of other agents' text can wait."""
        if self._only_glimpses:
            self.pacer.ask(_TYPING_SECONDS if self._typing else _GLIMPSE_SECONDS)
        else:
            self.pacer.ask(_FRAME_SECONDS)

    @property
    def _only_glimpses(self) -> bool:
        handle = self.handle
        if handle is None or handle.state is not self.board.state or self._standing != "running":
            return False
        return handle.state.seq == self._seq and handle.state.turns[-1] not in handle.previews

    @property
    def _typing(self) -> bool:
        return time.monotonic() - self.app.key_time < _TYPING_SECONDS

    def _show(self) -> None:
        desk, handle = self.app.desk, self.handle
        if desk is None:
            return
        state, standing = (handle.state, handle.status) if handle else (None, "")
        if self._only_glimpses and self._typing:
            self.board.glimpse()
        elif handle:
            self._seq = handle.state.seq
            self.board.show(handle.state, handle.previews, live=True)
        else:
            self.board.clear()
        self.approvals.show(state)
        following = handle and handle.following and f"following {handle.following}"
        flags = styles.dotted((following or "", "--yes" * desk.options.assume_yes))
        about = styles.dotted((state.title, state.id)) if state else desk.workspace.root.name
        self.status.show(standing, about, flags, desk.model or "no model", spend(state, self.app.now()))
        request = self.approvals.request
        asked = "question" if request and request.kind == "question" and request.form is None else standing
        keys = {"queue": self.app.key_for("queue", "ctrl+s"), "resume": self.app.key_for("resume", "ctrl+r")}
        self.composer.placeholder = _PROMPTS.get(asked, "Ask for something…").format(**keys)
        if standing != self._standing:
            self._standing = standing
            (self._clock.resume if standing == "running" else self._clock.pause)()
            self.refresh_bindings()
        if handle:
            self._alert(handle, bell=desk.workspace.settings.console.bell)

    def _alert(self, handle: RunHandle, *, bell: bool) -> None:
        newest = max((request.seq for request in handle.state.requests.values()), default=0)
        if newest > self._heard:
            if bell:
                self.app.bell()
            if not self.is_active and self.approvals.request:
                self.notify("A request waits in the console.", severity="warning", timeout=3)
        self._heard = newest
        if (failure := handle.log.failure) and failure is not self._failure:
            self._failure = failure
            self.tell(f"The run has stopped: {failure}", "error")

    def on_screen_resume(self) -> None:
        if self._was_covered:
            self._uncovered_at = time.monotonic()
        self.approvals.guard()

    def on_screen_suspend(self) -> None:
        self._was_covered = True

    @on(Composer.Sent)
    def _post(self, sent: Composer.Sent) -> None:
        # A complaint about the last try would be taken for one about this.
        self.app.clear_notifications()
        request, desk = self.approvals.request, self.app.desk
        # A draft that was begun before the request came is no answer to it.
        seen = self.approvals.seen_by(sent.began) and not sent.queued
        if desk and request and seen and _answers(request, sent.text):
            self.attempt(self._or_restore(desk.decide(request, "answer", text=sent.text), sent.text))
            return
        self.outbox.append(sent)
        self._pump()

    def _pump(self) -> None:
        waiting = self.errands is None
        self.board.conversation.hold([sent.text for sent in self.outbox] if waiting else [])
        if self.errands and self.outbox and not self._sending:
            self._sending = True
            self.run_worker(self._send_all(self.errands))

    async def _send_all(self, errands: Errands) -> None:
        while self.outbox:
            sent = self.outbox[0]
            self._sent_at = sent.began
            await self._or_restore(errands.send(sent.text, queued=sent.queued), sent.text)
            self.outbox.popleft()
        self._sending = False

    async def _or_restore(self, work: Awaitable[None], text: str) -> None:
        try:
            await work
        except PodiumError as error:
            self.notify(str(error), severity="error")
            self.composer.restore(text)

    def request_seen(self) -> RequestOpened:
        """The request that a typed command is about."""
        if self.approvals.request is None:
            raise UsageError("Nothing waits for a decision.")
        if not self.approvals.seen_by(self._sent_at):
            raise UsageError("That request came while you were typing. Read it, then type the command again.")
        return self.approvals.request

    def _candidates(self, before: str) -> Iterator[Candidate]:
        if before.startswith("/") and word_at(before) == before and "/" not in before[1:]:
            yield from (Candidate(f"/{command.name}", command.about) for command in self.commands)
        elif self.errands:
            yield from self.errands.candidates(before)

    async def _recall(self) -> list[str]:
        try:
            return await self.app.desk.history() if self.app.desk else []
        except PodiumError as error:
            self.notify(f"Earlier prompts cannot be read. {error}", severity="warning")
            return []

    def on_completions_picked(self) -> None:
        self.composer.action_complete()

    def on_chosen(self, event: Chosen) -> None:
        if event.command.usage[:1] in ("", "["):
            self.action_command(f"/{event.command.name}")
        else:
            self.composer.fill(f"/{event.command.name} {self.composer.text}")
            self.composer.focus()

    def on_task_graph_opened(self, event: Message) -> None:
        if self.errands:
            self.errands.open_task(vars(event)["task_id"])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "interrupt":
            # Escape leaves a zoomed pane first.
            zoomed = self.board.has_class("-zoomed") and not self.composer.has_focus
            return self._standing in ("running", "waiting") and not zoomed
        return parameters != ("/resume",) or self._standing == "interrupted"

    def action_command(self, text: str) -> None:
        self._post(Composer.Sent(text, False, self.app.key_time))

    def action_decide(self, choice: Choice) -> None:
        desk, request = self.app.desk, self.approvals.request
        if not (desk and request and self.approvals.seen_by(self.app.key_time)):
            return
        if request.kind == "unknown_outcome" or (request.kind == "question" and choice == "approve"):
            self.notify("This needs more than yes or no. Open it with the key shown.")
            return

        async def decide() -> None:
            try:
                await desk.decide(request, choice)
            except PodiumError:
                self.approvals.guard()
                raise

        self.approvals.hold()
        self.attempt(decide())

    def action_review(self) -> None:
        if self.app.desk and self.approvals.request:
            from podium.tui.screens.request_detail import review

            self.attempt(review(self.app, self.app.desk, self.approvals.request))

    def action_next_request(self) -> None:
        self.approvals.next()

    def action_interrupt(self) -> None:
        from podium.core.commands import Interrupt

        # One Escape too many, on the way out of other screens, should not stop the team.
        meant = self.app.key_time - self._uncovered_at >= approvals.GUARD_SECONDS
        if not self.composer.dismiss_completions() and self.app.desk and meant:
            self.attempt(self.app.desk.submit(Interrupt()))

    def action_back(self) -> None:
        if not self.composer.dismiss_completions():
            self.board.zoom(None)
            self.composer.focus()

    def action_palette(self) -> None:
        self.app.push_screen(CommandPalette([Palette], placeholder="Search commands, skills and prompts…"))

    def action_zoom(self) -> None:
        self.board.action_zoom()

    def action_read(self, direction: int) -> None:
        self.board.conversation.action_page(direction)

    def action_edit_draft(self) -> None:
        async def edit() -> None:
            env = self.app.desk.workspace.child_env if self.app.desk else self.app.launch.env
            self.composer.fill(await edit_outside(self.app, self.composer.text, env))

        self.attempt(edit())

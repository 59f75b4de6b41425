"""The live console's main screen. It draws the open run, and passes what is typed to its `Outbox`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.message import Message
from textual.screen import Screen

from podium.core.errors import PodiumError
from podium.core.modes import MODES
from podium.core.slash_commands import COMMANDS, Command
from podium.tui.attention import Attention, stalled
from podium.tui.base import BaseApp
from podium.tui.commands import Chosen, Palette
from podium.tui.frame_limiter import FrameLimiter
from podium.tui.panes import approvals
from podium.tui.panes.approvals import Approvals
from podium.tui.panes.layout import PaneLayout
from podium.tui.screens.base import attempt
from podium.tui.screens.outbox import Handlers, Outbox
from podium.tui.state import ConsoleState
from podium.tui.widgets.completion import Candidate, Completions, word_at
from podium.tui.widgets.composer import Composer, edit_outside
from podium.tui.widgets.key_hints import KeyHints, key_for
from podium.tui.widgets.status_bar import StatusBar

if TYPE_CHECKING:
    from podium.client.run import Run
    from podium.core.events import Choice

_FRAME_SECONDS, _PREVIEW_SECONDS, _TYPING_SECONDS = 0.05, 0.25, 1.0
_PROMPTS = {
    "running": "Steer the run, or queue a follow-up with {queue}…",
    "waiting": "Decide above, or write to the team…",
    "interrupted": "{resume} resumes; a new message replaces the turn…",
    "completed": "Follow up, or /replay, /rewind, /new…",
    "failed": "Open a step in Tasks to retry it, or write what to do instead…",
    "question": "Type your answer…",
}


class MainScreen(Screen[None]):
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
        Binding(
            "f7", "command('/diff')", "Review the run's changes", show=False, priority=True, id="changes"
        ),
        Binding("f2", "zoom", "Zoom the pane", show=False, id="zoom-anywhere"),
        Binding("ctrl+p", "palette", "Commands", id="palette"),
        Binding("f3", "next_mode", "Mode", tooltip="Switch between ask, edit and plan", id="next-mode"),
        Binding("ctrl+l", "command('/runs')", "Runs", id="runs"),
    ]
    app: BaseApp

    def __init__(self, state: ConsoleState, painted: Callable[[], None]) -> None:
        super().__init__()
        self.state, self._painted = state, painted
        self.own_command: asyncio.Task[None] | None = None
        """The `!command` that is running."""
        self.status, self.approvals, completions = StatusBar(), Approvals(), Completions()
        self.composer = Composer(completions, self._candidates, self._recall)
        self.panes = PaneLayout(self.approvals, completions, self.composer)
        self.outbox = Outbox(self, state, self.composer, self.approvals, self.panes.conversation.hold)
        self._was_covered = False
        self.frames = FrameLimiter(self, self._show)
        self.attention = Attention(self.app)
        self._seq = 0
        self._uncovered_at = 0.0
        self._status = ""
        self._alerted_seq = 0
        self._failure: Exception | None = None

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.panes
        yield KeyHints()

    def on_mount(self) -> None:
        self._clock = self.set_interval(0.5, self.changed, pause=True)
        self.panes.conversation.opening = bool(self.state.launch.run)
        if self.state.launch.prompt:
            self._post(Composer.Sent(self.state.launch.prompt, False, 0.0))
        self.call_after_refresh(self._painted)

    @property
    def handlers(self) -> Handlers | None:
        return self.outbox.handlers

    @property
    def run(self) -> Run | None:
        return self.state.conversation.current if self.state.conversation else None

    @property
    def commands(self) -> list[Command]:
        found = self.state.conversation.invocable() if self.state.conversation else []
        own = (Command(each.name, each.description, each.hint, own=True) for each in found)
        return [*COMMANDS.values(), *(each for each in own if each.name not in COMMANDS)]

    def tell(self, text: str, kind: str = "info") -> None:
        self.panes.conversation.note(text, kind)

    def attempt(self, work: Awaitable[object]) -> None:
        attempt(self, work)

    def changed(self) -> None:
        """Ask for a frame: soon for events and the answer's text, later for other agents' streamed text."""
        if self._only_previews:
            self.frames.ask(_TYPING_SECONDS if self._typing else _PREVIEW_SECONDS)
        else:
            self.frames.ask(_FRAME_SECONDS)

    @property
    def _only_previews(self) -> bool:
        run = self.run
        if run is None or run.state is not self.panes.state or self._status != "running":
            return False
        return run.state.seq == self._seq and run.state.turns[-1] not in run.previews

    @property
    def _typing(self) -> bool:
        return time.monotonic() - self.state.key_time < _TYPING_SECONDS

    def _show(self) -> None:
        conversation, run = self.state.conversation, self.run
        if conversation is None:
            return
        state, status = (run.state, run.status) if run else (None, "")
        if self._only_previews and self._typing:
            self.panes.show_previews()
        elif run:
            self._seq = run.state.seq
            self.panes.show(run.state, run.previews, live=True)
        else:
            self.panes.clear()
        self.approvals.show(state)
        self.status.show_console(conversation, self.state.now(), stalled=bool(state and stalled(state)))
        self.attention.show(state, status, conversation.workspace.root.name)
        request = self.approvals.request
        asked = "question" if request and request.kind == "question" and request.form is None else status
        keys = {
            "queue": key_for(self.app, "queue", "ctrl+s"),
            "resume": key_for(self.app, "resume", "ctrl+r"),
        }
        self.composer.placeholder = _PROMPTS.get(asked, "Ask for something…").format(**keys)
        if status != self._status:
            self._status = status
            (self._clock.resume if status == "running" else self._clock.pause)()
            self.refresh_bindings()
        if run:
            self._alert(run, bell=conversation.workspace.settings.console.bell)

    def _alert(self, run: Run, *, bell: bool) -> None:
        newest = max((request.seq for request in run.state.requests.values()), default=0)
        if newest > self._alerted_seq:
            if bell:
                self.app.bell()
            if not self.is_active and self.approvals.request:
                self.notify("A request waits in the console.", severity="warning", timeout=3)
        self._alerted_seq = newest
        if (failure := run.log.failure) and failure is not self._failure:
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
        self.outbox.post(sent)

    def _candidates(self, before: str) -> Iterator[Candidate]:
        if before.startswith("/") and word_at(before) == before and "/" not in before[1:]:
            yield from (
                Candidate(f"/{each.name}", each.about, each.usage * each.own) for each in self.commands
            )
        elif self.handlers:
            yield from self.handlers.candidates(before)

    async def _recall(self) -> list[str]:
        try:
            return await self.state.conversation.history() if self.state.conversation else []
        except PodiumError as error:
            self.notify(f"Earlier prompts cannot be read. {error}", severity="warning")
            return []

    def on_completions_picked(self) -> None:
        self.composer.action_complete()

    def on_chosen(self, event: Chosen) -> None:
        if not event.command.needs_arguments:
            self.action_command(f"/{event.command.name}")
        else:
            self.composer.fill(f"/{event.command.name} {self.composer.text}")
            self.composer.focus()

    def on_task_graph_opened(self, event: Message) -> None:
        if self.handlers:
            self.handlers.open_task(vars(event)["task_id"])

    @on(PaneLayout.ReviewWanted)
    def _review_changes(self) -> None:
        self.action_command("/diff")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "interrupt":
            # Escape leaves a zoomed pane first.
            zoomed = self.panes.covered and not self.composer.has_focus
            return (self._status in ("running", "waiting") or bool(self.own_command)) and not zoomed
        return parameters != ("/resume",) or self._status == "interrupted"

    def action_command(self, text: str) -> None:
        self._post(Composer.Sent(text, False, self.state.key_time))

    def action_decide(self, choice: Choice) -> None:
        conversation, request = self.state.conversation, self.approvals.request
        if not (conversation and request and self.approvals.seen_by(self.state.key_time)):
            return
        if request.kind == "unknown_outcome" or (request.kind == "question" and choice == "approve"):
            self.notify("This needs more than yes or no. Open it with the key shown.")
            return

        async def decide() -> None:
            try:
                await conversation.decide(request, choice)
            except PodiumError:
                self.approvals.guard()
                raise

        self.approvals.hold()
        self.attempt(decide())

    def action_review(self) -> None:
        if self.state.conversation and self.approvals.request:
            from podium.tui.screens.request_detail import review

            conversation, request = self.state.conversation, self.approvals.request
            state, env, saving = (
                conversation.run.state,
                conversation.workspace.child_env,
                conversation.runs_here,
            )
            self.attempt(review(self.app, state, request, conversation.decide, env=env, saving=saving))

    def action_next_mode(self) -> None:
        if conversation := self.state.conversation:
            order = list(MODES)
            self.attempt(conversation.set_mode(order[(order.index(conversation.mode) + 1) % len(order)]))

    def action_next_request(self) -> None:
        self.approvals.next()

    def action_interrupt(self) -> None:
        from podium.core.commands import Interrupt

        # One Escape too many, on the way out of other screens, should not stop the team.
        meant = self.state.key_time - self._uncovered_at >= approvals.GUARD_SECONDS
        if self.composer.dismiss_completions() or not meant:
            return
        if self.own_command:
            self.own_command.cancel()
        elif self.run:
            self.attempt(self.run.submit(Interrupt()))

    def action_back(self) -> None:
        if not self.composer.dismiss_completions():
            self.panes.uncover()
            self.composer.focus()

    def action_palette(self) -> None:
        self.app.push_screen(CommandPalette([Palette], placeholder="Search commands, skills and prompts…"))

    def action_zoom(self) -> None:
        self.panes.action_zoom()

    def action_read(self, direction: int) -> None:
        self.panes.conversation.action_page(direction)

    def action_edit_draft(self) -> None:
        async def edit() -> None:
            env = (
                self.state.conversation.workspace.child_env
                if self.state.conversation
                else self.state.launch.env
            )
            self.composer.fill(await edit_outside(self.app, self.composer.text, env))

        self.attempt(edit())

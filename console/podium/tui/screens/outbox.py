"""What becomes of a sent draft: it answers the request on show, offers to reject it, or goes out in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Protocol

from textual.widget import Widget

from podium.core.errors import PodiumError, UsageError
from podium.tui.panes.approvals import Approvals
from podium.tui.screens.base import attempt
from podium.tui.state import ConsoleState
from podium.tui.widgets.completion import Candidate
from podium.tui.widgets.composer import Composer

if TYPE_CHECKING:
    from podium.core.events import RequestOpened


class Handlers(Protocol):
    """What the screen calls once the workspace is open. `CommandHandlers` implements it."""

    async def send(self, text: str, *, queued: bool = False) -> None: ...
    def answers(self, request: RequestOpened, text: str) -> bool: ...
    def candidates(self, before: str) -> Iterator[Candidate]: ...
    def open_task(self, task: str) -> None: ...


class Outbox:
    def __init__(
        self,
        screen: Widget,
        state: ConsoleState,
        composer: Composer,
        approvals: Approvals,
        hold: Callable[[list[str]], None],
    ) -> None:
        """`hold` shows the messages that wait for the console to finish starting."""
        self._screen, self._state, self._hold = screen, state, hold
        self._composer, self._approvals = composer, approvals
        self.handlers: Handlers | None = None
        self.unsent: deque[Composer.Sent] = deque()
        self._sending = False
        self._sent_at = 0.0
        self._replied_to: RequestOpened | None = None

    def open(self, handlers: Handlers) -> None:
        """Start sending messages, first those that were typed during startup."""
        self.handlers = handlers
        self._pump()

    def post(self, sent: Composer.Sent) -> None:
        # An error about the last message would seem to be about this one.
        self._screen.app.clear_notifications()
        request, conversation = self._approvals.request, self._state.conversation
        # A draft that was begun before the request came is no answer to it.
        seen = self._approvals.seen_by(sent.began) and not sent.queued
        if conversation and request and seen and self.handlers and self.handlers.answers(request, sent.text):
            attempt(
                self._screen,
                self._or_restore(conversation.decide(request, "answer", text=sent.text), sent.text),
            )
            return
        plain = not sent.text.startswith(("/", "!", "@"))
        known = seen or (request is self._replied_to and not sent.queued)
        if request and known and plain and request.kind in ("approval", "checkpoint"):
            self._replied_to = request
            attempt(self._screen, self._or_restore(self._reply_to(request, sent), sent.text))
        else:
            self._enqueue(sent)

    async def _reply_to(self, request: RequestOpened, sent: Composer.Sent) -> None:
        """A message would not be read until the request is decided, so ask what it is meant for."""
        from podium.tui.screens.request_detail import ask_purpose

        purpose, conversation = (
            await ask_purpose(self._screen.app, request, sent.text),
            self._state.conversation,
        )
        if purpose is None:
            self._composer.restore(sent.text)
        elif purpose == "reject" and conversation:
            await conversation.decide(request, "reject", text=sent.text)
        else:
            self._enqueue(sent)

    def _enqueue(self, sent: Composer.Sent) -> None:
        self.unsent.append(sent)
        self._pump()

    def _pump(self) -> None:
        waiting = self.handlers is None
        self._hold([sent.text for sent in self.unsent] if waiting else [])
        if self.handlers and self.unsent and not self._sending:
            self._sending = True
            self._screen.run_worker(self._send_all(self.handlers))

    async def _send_all(self, handlers: Handlers) -> None:
        while self.unsent:
            sent = self.unsent[0]
            self._sent_at = sent.began
            await self._or_restore(handlers.send(sent.text, queued=sent.queued), sent.text)
            self.unsent.popleft()
        self._sending = False

    async def _or_restore(self, work: Awaitable[None], text: str) -> None:
        try:
            await work
        except PodiumError as error:
            self._screen.notify(str(error), severity="error")
            self._composer.restore(text)

    def request_seen(self) -> RequestOpened:
        """The request that a typed command is about."""
        if self._approvals.request is None:
            raise UsageError("Nothing waits for a decision.")
        if not self._approvals.seen_by(self._sent_at):
            raise UsageError("That request came while you were typing. Read it, then type the command again.")
        return self._approvals.request

"""The text area in which messages are written."""

import asyncio
import contextlib
import shlex
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import App, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea

from podium.core.errors import UsageError
from podium.core.text import inert
from podium.tui.widgets.completion import Candidate, Completions, rank, word_at
from podium_servers.shared.text_encoding import decode

_MAX_LINES = 8


class Editor(TextArea):
    """A text area in which ctrl+y is not redo, as that key approves and does nothing else."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "", show=False),
        Binding("alt+z,ctrl+shift+z", "redo", "Redo", show=False, id="redo"),
    ]

    def __init__(self, text: str = "", *, placeholder: str = "") -> None:
        super().__init__(text, placeholder=placeholder, highlight_cursor_line=False)
        # A blinking cursor would wake an idle console twice a second.
        self.cursor_blink = False

    async def _on_key(self, event: events.Key) -> None:
        """Run key bindings at once. Textual runs them later, after the next letters may have arrived."""
        active = None if event.is_printable else self.screen.active_bindings.get(event.key)
        if active and active.node is self and active.binding.action:
            event.prevent_default()
            if await self.app.run_action(active.binding.action, self):
                event.stop()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = inert(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def fill(self, text: str) -> None:
        """Replace the text in a way that can be undone."""
        self.replace(inert(text), (0, 0), self.document.end)
        self.move_cursor(self.document.end)


class Composer(Editor):
    HELP = (
        "Write to the team. Begin with @agent to address one agent, name @file or @server:uri to attach it, "
        "or type / for commands. During a run, a message steers it."
    )
    DEFAULT_CSS = """
    Composer, Composer:focus { height: 3; padding: 0 1; background: $background; }
    Composer > .text-area--placeholder { color: $foreground 45%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send", "Send", id="send"),
        Binding("ctrl+j,shift+enter,alt+enter", "newline", "New line", id="newline"),
        Binding("ctrl+s", "queue", "Queue", show=False, tooltip="Send it after the current turn", id="queue"),
        Binding("tab", "complete", "Complete", show=False),
        Binding("up", "earlier", "Earlier message", show=False),
        Binding("down", "later", "Later message", show=False),
        Binding("ctrl+g", "screen.edit_draft", "Write in $EDITOR", show=False, id="editor"),
        Binding("pageup", "screen.read(-1)", "Scroll the conversation up", show=False),
        Binding("pagedown", "screen.read(1)", "Scroll the conversation down", show=False),
    ]

    @dataclass
    class Sent(Message):
        text: str
        queued: bool
        began: float
        """When the draft's first key was pressed."""

    def __init__(
        self,
        completions: Completions,
        candidates: Callable[[str], Iterable[Candidate]],
        recall: Callable[[], Awaitable[list[str]]],
    ) -> None:
        """`candidates` is given the draft up to the cursor; `recall` gives earlier consoles' prompts."""
        super().__init__(placeholder="Ask for something…")
        self.add_class("pane")
        self.completions, self._candidates, self._recall = completions, candidates, recall
        self.began = 0.0
        self._sent: list[str] = []
        self._earlier: list[str] = []
        self._back, self._draft = 0, ""
        self._settled = ""

    @property
    def _before(self) -> str:
        row, column = self.cursor_location
        return "\n" * bool(row) + self.document[row][:column]

    @property
    def _empty(self) -> bool:
        return self.document.end == (0, 0)

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("tab", "up", "down"):
            # Keys can outrun the message that the text changed.
            self.suggest()
        if self._empty:
            self.began = event.time
            if event.character == "?":
                event.stop()
                event.prevent_default()
                await self.app.run_action("help")

    def on_paste(self, event: events.Paste) -> None:
        self.began = event.time if self._empty else self.began

    def on_text_area_changed(self) -> None:
        self._fit()
        self.suggest()

    def on_resize(self) -> None:
        self._fit()

    def on_blur(self) -> None:
        self.completions.offer(())

    def _fit(self) -> None:
        self.styles.height = (
            min(self.wrapped_document.height, _MAX_LINES, max(self.app.size.height // 4, 1)) + 2
        )

    def suggest(self) -> None:
        before = self._before
        wanted = self.has_focus and before != self._settled
        self.completions.offer(rank(word_at(before), self._candidates(before)) if wanted else ())

    def dismiss_completions(self) -> bool:
        """Hide the completions, and return whether there were any."""
        shown, self._settled = bool(self.completions.items), self._before
        self.completions.offer(())
        return shown

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "complete" or bool(self.completions.items)

    def action_complete(self) -> None:
        if (picked := self.completions.selected) is None:
            return
        row, column = self.cursor_location
        self.replace(f"{picked.text} ", (row, column - len(word_at(self._before))), (row, column))
        self.suggest()

    def action_send(self) -> None:
        self.suggest()
        picked, word = self.completions.selected, word_at(self._before)
        if picked and word and picked.text != word:
            self.action_complete()
        elif self._before.endswith("\\"):
            self.action_delete_left()
            self.action_newline()
        else:
            self._send(queued=False)

    def action_queue(self) -> None:
        self._send(queued=True)

    def _send(self, *, queued: bool) -> None:
        if text := self.text.strip():
            self._sent.append(text)
            self._back = 0
            self.clear()
            self.post_message(self.Sent(text, queued, self.began))

    def restore(self, text: str) -> None:
        """Put an unsent message back, unless another is being written. It stays in the history."""
        if self._empty:
            self.fill(text)
            self.dismiss_completions()

    def action_newline(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    async def action_earlier(self) -> None:
        if self.completions.items:
            self.completions.action_step(-1)
        elif self.navigator.is_first_wrapped_line(self.cursor_location) or self._browsing:
            self._earlier = self._earlier or await self._recall()
            self._browse(+1)
        else:
            self.action_cursor_up()

    def action_later(self) -> None:
        if self.completions.items:
            self.completions.action_step(1)
        elif self._browsing:
            self._browse(-1)
        else:
            self.action_cursor_down()

    @property
    def _past(self) -> list[str]:
        return list(dict.fromkeys(inert(text) for text in reversed([*self._earlier, *self._sent])))

    @property
    def _browsing(self) -> bool:
        at_end = self.cursor_location == self.document.end
        return bool(self._back) and at_end and self.text == self._past[self._back - 1]

    def _browse(self, steps: int) -> None:
        past = self._past
        if not self._back:
            self._draft = self.text
        if 0 <= self._back + steps <= len(past):
            self._back += steps
            self.fill(past[self._back - 1] if self._back else self._draft)
            self.dismiss_completions()


async def edit_outside(app: App[Any], text: str, env: Mapping[str, str], suffix: str = ".md") -> str:
    """Hand the terminal to the user's editor. The run goes on meanwhile."""
    named = env.get("VISUAL") or env.get("EDITOR") or shutil.which("nano") or "vi"
    with tempfile.TemporaryDirectory(prefix="podium-") as folder:
        path = Path(folder, f"draft{suffix}")
        path.write_text(text, encoding="utf-8")
        outcome: int | Exception
        try:
            with app.batch_update(), contextlib.nullcontext() if app.is_headless else app.suspend():
                try:
                    process = await asyncio.create_subprocess_exec(*shlex.split(named), path, env=env)
                    outcome = await process.wait()
                except (OSError, ValueError) as error:
                    outcome = error
        except SuspendNotSupported as error:
            outcome = error
        app.refresh(layout=True)
        if outcome or not path.exists():
            cause = f"it exited with {outcome}" if isinstance(outcome, int) else str(outcome)
            raise UsageError(f"The editor '{named}' failed: {cause}. The text is unchanged. Check $EDITOR.")
        return decode(path.read_bytes()).text.replace("\r\n", "\n").rstrip("\n")

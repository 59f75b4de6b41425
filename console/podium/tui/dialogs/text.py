"""Dialogs in which a text is written."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Static

from podium.core.errors import PodiumError
from podium.core.text import inert
from podium.tui import styles
from podium.tui.widgets.composer import Editor, edit_outside
from podium.tui.widgets.key_hints import KeyHints


class InputDialog(ModalScreen[bool]):
    """A dialog that passes its input to `accept`, and stays open if that raises. Dismisses with success."""

    DEFAULT_CSS = """
    InputDialog .about { margin-bottom: 1; max-height: 8; }
    InputDialog #problem { color: $text-error; display: none; max-height: 5; }
    InputDialog KeyHints { padding: 0; margin-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(False)", "Back")]

    def __init__(self, heading: str, about: str) -> None:
        super().__init__()
        self._heading, self._about = heading, about

    def body(self) -> ComposeResult:
        raise NotImplementedError

    async def deliver(self) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = styles.line(self._heading)
            if self._about:
                first, _, rest = self._about.partition("\n")
                about = styles.plain(first) + styles.plain(rest and f"\n{rest}", styles.MUTED)
                yield Static(about, classes="about")
            yield from self.body()
            yield Static(id="problem")
            yield KeyHints()

    def action_accept(self) -> None:
        # After the keys that still wait in the focused widget's queue.
        (self.focused or self).call_later(self.call_later, self._accept)

    async def _accept(self) -> None:
        if self.is_active and await self.attempt(self.deliver()):
            self.dismiss(True)

    async def attempt(self, work: Awaitable[None]) -> bool:
        try:
            await work
        except PodiumError as error:
            problem = self.query_one("#problem", Static)
            problem.update(styles.plain(f"✗ {error}"))
            problem.display = True
            return False
        return True


class TextDialog(InputDialog):
    """A short text, sent with Enter."""

    DEFAULT_CSS = """
    TextDialog Editor, TextDialog Editor:focus {
        height: 5; border: round $foreground 30%; background: $surface;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "accept", "Send", priority=True),
        Binding("ctrl+j,shift+enter", "newline", "New line"),
    ]

    def __init__(
        self, heading: str, about: str, accept: Callable[[str], Awaitable[object]], text: str = ""
    ) -> None:
        super().__init__(heading, about)
        self._take, self.editor = accept, Editor(inert(text))

    def body(self) -> ComposeResult:
        yield self.editor

    async def deliver(self) -> None:
        await self._take(self.editor.text.strip())

    def action_newline(self) -> None:
        self.editor.insert("\n")


class EditDialog(TextDialog, inherit_bindings=False):
    """A long text, in which Enter makes a new line."""

    DEFAULT_CSS = """
    EditDialog .dialog { width: 110; height: 92%; }
    EditDialog Editor, EditDialog Editor:focus { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "accept", "Accept", priority=True),
        Binding("ctrl+g", "outside", "$EDITOR", id="editor"),
        Binding("escape", "dismiss(False)", "Back"),
    ]

    def __init__(
        self,
        heading: str,
        about: str,
        accept: Callable[[str], Awaitable[object]],
        text: str,
        env: dict[str, str],
    ) -> None:
        super().__init__(heading, about, accept, text)
        self._env = env

    async def deliver(self) -> None:
        await self._take(self.editor.text)

    async def action_outside(self) -> None:
        async def edit() -> None:
            self.editor.fill(await edit_outside(self.app, self.editor.text, self._env, ".txt"))

        await self.attempt(edit())

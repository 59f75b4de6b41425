"""A dialog in which one option is picked."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList

from podium.tui import styles
from podium.tui.panes import approvals
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints

T = TypeVar("T")
_Value = TypeVar("_Value", covariant=True)
TYPING_SECONDS = 1.0
"""Keys closer together than this are taken to be part of one message."""


@dataclass(frozen=True)
class Option(Generic[_Value]):
    value: _Value
    label: str
    about: str = ""
    key: str = ""


class _Options(OptionList):
    # With priority, Enter would overtake the keys before it and pick the option that the user had left.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.pick", "Choose")]


class ChoiceDialog(ModalScreen[T | None]):
    """Dismisses with the value that was picked, or None.

    A message typed at it by mistake picks nothing. `unprompted` is for a question that the user did not open:
    it also ignores keys that were pressed before it could be read.
    """

    DEFAULT_CSS = """
    ChoiceDialog Page { margin-bottom: 1; }
    ChoiceDialog .dialog { padding: 0; }
    ChoiceDialog OptionList, ChoiceDialog OptionList:focus {
        height: auto; max-height: 14; border: none; padding: 0 1; margin-bottom: 1;
        background: $surface; background-tint: $surface 0%;
    }
    ChoiceDialog OptionList > .option-list--option-highlighted,
    ChoiceDialog OptionList:focus > .option-list--option-highlighted {
        background: $primary 25%; color: $foreground;
    }
    App:nocolor ChoiceDialog OptionList > .option-list--option-highlighted { text-style: reverse; }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "read(-1)", "Scroll", priority=True),
        Binding("pagedown", "read(1)", "Scroll", show=False, priority=True),
        Binding("escape", "dismiss", "Back"),
    ]

    def __init__(
        self,
        heading: str,
        parts: Sequence[text_viewer.Part],
        options: Sequence[Option[T]],
        *,
        tall: bool = False,
        unprompted: bool = False,
    ) -> None:
        super().__init__()
        self.accepts_keys_from = math.inf if unprompted else 0.0
        self._heading, self._options, self._tall = heading, options, tall
        self.page = text_viewer.Page(parts)
        self.page.can_focus = False
        self.page.display = bool(parts)

    def compose(self) -> ComposeResult:
        size = max(Content(option.label).cell_length for option in self._options)
        with Vertical(classes="dialog -tall" if self._tall else "dialog") as box:
            box.border_title = styles.line(self._heading)
            yield self.page
            yield _Options(*(_prompt(option, size) for option in self._options))
            yield KeyHints()

    def on_mount(self) -> None:
        def painted() -> None:
            self.accepts_keys_from = time.monotonic() + approvals.GUARD_SECONDS

        if self.accepts_keys_from:
            self.call_after_refresh(painted)

    def on_resize(self, event: events.Resize) -> None:
        width = min(120 if self._tall else 76, event.size.width * 96 // 100) - 4
        lines = text_viewer.height(self.page.items, width, event.size.height)
        fits = lines + min(len(self._options), 14) + 7 <= event.size.height
        self.page.styles.height = lines if fits else "1fr"
        self.query_one(".dialog").styles.height = "auto" if fits else "96%"
        self.call_after_refresh(self.refresh_bindings)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.page.overflows if action == "read" else True

    def action_read(self, direction: int) -> None:
        self.page.action_page(direction)

    def action_pick(self) -> None:
        if time.monotonic() >= self.accepts_keys_from:
            self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._finish(self._options[event.option_index])

    def on_key(self, event: events.Key) -> None:
        option = next((option for option in self._options if event.key in option.key.split(",")), None)
        if option and event.time >= self.accepts_keys_from:
            event.stop()
            self._finish(option)
        elif event.is_printable:
            self.accepts_keys_from = max(self.accepts_keys_from, time.monotonic() + TYPING_SECONDS)

    def _finish(self, option: Option[T]) -> None:
        if self.is_active:
            self.dismiss(option.value)


def _prompt(option: Option[Any], size: int) -> Content:
    key = Content.styled(f"{option.key[0]}  ", styles.KEY) if option.key else ""
    return Content.assemble(
        key, styles.fit(styles.line(option.label), size), "  ", styles.plain(option.about, styles.MUTED)
    )

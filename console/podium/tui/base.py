"""What the live console and replay share: themes, styles, help, the clipboard and remapped keys."""

import traceback
from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType
from textual.driver import Driver
from textual.notifications import Notify, SeverityLevel
from textual.theme import Theme

from podium.core.text import clip, counted, inert, suggest
from podium.tui import keymap, styles
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import bindings_of, key_name

DARK = Theme(
    name="podium-dark",
    primary="#6ea8fe",
    secondary="#b79cf7",
    accent="#5fd0c5",
    warning="#f0b35a",
    error="#f2737f",
    success="#7fcf8b",
    foreground="#d9dee8",
    background="#12151c",
    surface="#181c25",
    panel="#222836",
)
LIGHT = Theme(
    name="podium-light",
    primary="#2563c9",
    secondary="#7a4bd0",
    accent="#0b8a80",
    warning="#c27400",
    error="#cc3344",
    success="#23893d",
    foreground="#1f2530",
    background="#fbfbfd",
    surface="#f2f4f8",
    panel="#e2e6ee",
    dark=False,
)
_TOASTS = 3


class BaseApp(App[int]):
    """Its style sheet gives screens the classes `pane` (a titled frame), `dialog` and `dialog -tall`."""

    TITLE = "Podium"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-high")]
    CSS = """
    Screen { background: $background; }
    ModalScreen { align: center middle; background: $background 75%; }
    * { scrollbar-size: 1 1; scrollbar-color: $foreground 30%; scrollbar-background: $background 0%; }
    .pane {
        border: round $foreground 25%;
        border-title-color: $foreground 80%;
        border-title-style: bold;
        border-subtitle-color: $foreground 55%;
    }
    .pane:focus, .pane:focus-within { border: round $primary; border-title-color: $text-primary; }
    App:nocolor .pane:focus, App:nocolor .pane:focus-within { border: heavy $primary; }
    .dialog {
        width: 76; max-width: 96%; height: auto; max-height: 96%; padding: 0 1;
        background: $surface;
        border: round $primary;
        border-title-color: $text-primary;
        border-title-style: bold;
    }
    .dialog.-tall { width: 120; height: 92%; padding: 0; }
    CommandPalette { align: center top; }
    CommandPalette > Vertical { width: 84; max-width: 96%; margin-top: 2; }
    CommandPalette #--input { border: round $primary; height: 3; }
    CommandPalette #--input.--list-visible { border-bottom: none; padding-bottom: 1; }
    CommandPalette SearchIcon { display: none; }
    CommandPalette CommandInput, CommandPalette CommandInput:focus { border: none; height: 1; padding: 0 2; }
    CommandPalette CommandList, CommandPalette CommandList:focus {
        border: round $primary; border-top: none; max-height: 60vh;
    }
    CommandPalette CommandList { text-wrap: nowrap; text-overflow: ellipsis; }
    CommandPalette CommandList > .option-list--option-highlighted { background: $primary 25%; }
    Toast { width: 50; max-width: 100%; padding: 0 1; }
    ToastRack { dock: top; align: right top; margin: 1 1 0 0; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Keys", id="help"),
        Binding("f1", "help", "Keys", priority=True, id="help-anywhere"),
        Binding("ctrl+q", "quit", "Quit", priority=True, id="quit"),
        Binding(
            "ctrl+c",
            "copy_or_quit",
            "Copy the selection, or quit",
            show=False,
            priority=True,
            id="copy-or-quit",
        ),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name
        self.animation_level = "none"
        self.remapped: Mapping[str, str] = {}

    def get_driver_class(self) -> type[Driver]:
        chosen = super().get_driver_class()
        if chosen.__name__ != "LinuxDriver":
            return chosen
        from podium.tui.terminal_driver import TerminalDriver

        return TerminalDriver

    def configure(self, theme: str | None, keys: Mapping[str, str]) -> None:
        """Apply `[console]` from podium.toml."""
        if theme:
            self.use_theme(theme)
        self.remapped, problems = keymap.usable(keys)
        if problems:
            self.notify("\n".join(problems), severity="warning")
        self.set_keymap(self.remapped)

    def use_theme(self, name: str) -> None:
        name = {"dark": DARK.name, "light": LIGHT.name}.get(name, name)
        if name in self.available_themes:
            self.theme = name
        else:
            hint = suggest(name, self.available_themes) or " Use dark or light."
            self.notify(f"There is no theme '{name}'.{hint}", severity="warning")

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show a toast. It may quote outside text, so it is never read as markup."""
        timeout = timeout or (3 if severity == "information" else 8)
        text = inert(clip(message, 600))
        super().notify(text, title=inert(title), severity=severity, timeout=timeout, markup=False)

    def _on_notify(self, event: Notify) -> None:
        """Drop repeated toasts and keep only the latest few, since they cover the panes."""
        kept = [each for each in self._notifications if each.message != event.notification.message][
            1 - _TOASTS :
        ]
        event.prevent_default()
        self._notifications.clear()
        for each in (*kept, event.notification):
            self._notifications.add(each)
        self._refresh_notifications()

    def _fatal_error(self) -> None:
        """Print a plain traceback. Textual's own shows local variables, which may hold keys."""
        self._exit_renderables.append(Text(inert(traceback.format_exc())))
        self._close_messages_no_wait()

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(inert(text))
        self.notify(f"Copied {counted(len(text), 'character')}.")

    def action_copy_or_quit(self) -> None:
        if text := getattr(self.focused, "selected_text", "") or self.screen.get_selected_text():
            self.copy_to_clipboard(text)
            self.screen.clear_selection()
        else:
            self.exit()

    def action_help(self) -> None:
        self.show_help()

    def show_help(self, *more: text_viewer.Part) -> None:
        screen, focused = self.screen, self.focused
        if isinstance(screen, HelpScreen):
            screen.dismiss()
            return
        nodes = focused.ancestors_with_self if focused else [screen]
        about = next((node.HELP for node in nodes if node.HELP), "")
        own = {active.binding for active in screen.active_bindings.values() if active.node is focused}
        here: list[tuple[str, str]] = []
        anywhere: list[tuple[str, str]] = []
        for binding in sorted(bindings_of(screen), key=lambda each: (not each.show, not each.id)):
            if binding.show or binding.id or (binding in own and not binding.action.startswith(_EDITING)):
                row = (key_name(screen, binding), binding.tooltip or binding.description)
                (here if binding in own else anywhere).append(row)
        parts = [text_viewer.paragraph(about)] if about else []
        for heading, rows in (("Here", here), ("Anywhere", anywhere)):
            parts += [text_viewer.title(heading), text_viewer.fields(rows, styles.KEY)] if rows else []
        self.push_screen(HelpScreen("Keys", [*parts, *more]))


class HelpScreen(text_viewer.TextViewer):
    pass


_EDITING = ("cursor_", "delete_", "select_", "scroll_", "page_", "cut", "paste", "copy")

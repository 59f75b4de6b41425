"""Dialogs: a choice among options, a text, and a form."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Checkbox, Input, OptionList, Select, SelectionList, Static

from podium.core.errors import PodiumError, UsageError
from podium.core.text import inert, one_line
from podium.tui import styles
from podium.tui.panes import approvals
from podium.tui.widgets import text_viewer
from podium.tui.widgets.composer import Editor, edit_outside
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


class _Entry(ModalScreen[bool]):
    """A dialog that passes its input to `accept`, and stays open if that raises. Dismisses with success."""

    DEFAULT_CSS = """
    _Entry .about { margin-bottom: 1; max-height: 8; }
    _Entry #problem { color: $text-error; display: none; max-height: 5; }
    _Entry KeyHints { padding: 0; margin-top: 1; }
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


class TextDialog(_Entry):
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


class FormDialog(_Entry):
    """A form made from a flat JSON Schema, as MCP elicitation sends them."""

    DEFAULT_CSS = """
    FormDialog VerticalScroll { height: auto; }
    FormDialog .row { height: auto; margin-bottom: 1; }
    FormDialog .row:last-child { margin-bottom: 0; }
    FormDialog .row:focus-within > Static { color: $text-primary; }
    FormDialog .field { height: auto; }
    FormDialog Input, FormDialog Input:focus, FormDialog SelectCurrent { background: $panel; }
    FormDialog SelectionList, FormDialog Checkbox { height: auto; background: $surface; }
    FormDialog Checkbox > .toggle--button, FormDialog SelectionList > .selection-list--button,
    FormDialog SelectionList > .selection-list--button-highlighted { color: $panel; background: $panel; }
    """
    AUTO_FOCUS = ".field"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "accept", "Done", priority=True),
        Binding("tab", "app.focus_next", "Next field"),
    ]

    def __init__(
        self,
        heading: str,
        about: str,
        schema: dict[str, Any],
        accept: Callable[[dict[str, Any]], Awaitable[object]],
    ) -> None:
        super().__init__(heading, about)
        given = schema.get("properties")
        named = given.items() if isinstance(given, dict) else ()
        self._specs = {name: spec if isinstance(spec, dict) else {} for name, spec in named}
        self._required, self._take = schema.get("required") or (), accept
        self.fields = {name: _field(spec).add_class("field") for name, spec in self._specs.items()}

    def body(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            for name, spec in self._specs.items():
                label = styles.line(str(spec.get("title") or name) + " *" * (name in self._required), "bold")
                about = styles.line(str(spec.get("description") or ""), styles.MUTED)
                yield Vertical(Static(label + "  " + about), self.fields[name], classes="row")

    def on_resize(self) -> None:
        self.call_after_refresh(self._fit)

    def _fit(self) -> None:
        """Limit the fields' height, so that the question, any error and the keys stay in view."""
        fields = self.query_one(VerticalScroll)
        others = sum(each.virtual_region_with_margin.height for each in fields.visible_siblings)
        fields.styles.max_height = max(self.size.height * 96 // 100 - others - 2, 3)

    async def attempt(self, work: Awaitable[None]) -> bool:
        done = await super().attempt(work)
        self.on_resize()
        return done

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        # A field is of no use without its label.
        if isinstance(row := event.widget.parent, Widget) and row.has_class("row"):
            self.call_after_refresh(row.scroll_visible, animate=False)

    def on_checkbox_changed(self, event: Checkbox.Changed) -> None:
        event.checkbox.label = "yes" if event.value else "no"

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is [*self.fields.values()][-1]:
            self.action_accept()
        else:
            self.focus_next()

    async def deliver(self) -> None:
        values = {}
        for name, spec in self._specs.items():
            try:
                values[name] = _value(name, spec, self.fields[name])
            except UsageError:
                self.fields[name].focus()
                raise
        if missing := [name for name in self._specs if name in self._required and values[name] is None]:
            self.fields[missing[0]].focus()
            raise UsageError(f"{self._specs[missing[0]].get('title') or missing[0]} is needed. Fill it in.")
        await self._take({name: value for name, value in values.items() if value is not None})


def _choices(spec: Any) -> list[tuple[str, Any]]:
    spec = spec if isinstance(spec, dict) else {}
    if isinstance(values := spec.get("enum"), list):
        names = spec.get("enumNames") or ()
        return list(zip(map(str, names if len(names) == len(values) else values), values, strict=True))
    titled = (each for each in spec.get("oneOf") or spec.get("anyOf") or () if isinstance(each, dict))
    return [(str(each.get("title") or each["const"]), each["const"]) for each in titled if "const" in each]


def _field(spec: dict[str, Any]) -> Widget:
    default = spec.get("default")
    if spec.get("type") == "boolean":
        return Checkbox("yes" if default else "no", bool(default), compact=True)
    if several := _choices(spec.get("items")):
        ticked = default if isinstance(default, list) else []
        rows = ((styles.line(name), at, value in ticked) for at, (name, value) in enumerate(several))
        return SelectionList[int](*rows, compact=True)
    if choices := _choices(spec):
        chosen = next((at for at, (_, value) in enumerate(choices) if value == default), Select.NULL)
        named = [(styles.line(name), at) for at, (name, _) in enumerate(choices)]
        return Select(named, prompt="(enter lists the choices)", value=chosen, compact=True)
    text = "" if default is None else one_line(str(default), 4000)
    return Input(text, password=spec.get("format") == "password", compact=True)


def _value(name: str, spec: dict[str, Any], field: Widget) -> Any:
    if isinstance(field, Checkbox):
        return field.value
    if isinstance(field, SelectionList):
        return [_choices(spec["items"])[at][1] for at in sorted(field.selected)] or None
    if isinstance(field, Select):
        return None if field.selection is None else _choices(spec)[field.selection][1]
    text = field.value.strip() if isinstance(field, Input) else ""
    try:
        if text and spec.get("type") in ("integer", "number"):
            return int(text) if spec["type"] == "integer" or text.lstrip("-").isdigit() else float(text)
    except ValueError as error:
        kind = "a whole number" if spec["type"] == "integer" else "a number"
        raise UsageError(f"{spec.get('title') or name}: '{text}' is not {kind}.") from error
    return (
        [part.strip() for part in text.split(",")] if text and spec.get("type") == "array" else text or None
    )

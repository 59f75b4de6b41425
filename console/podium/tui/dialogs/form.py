"""A dialog with a field for each property of a schema."""

from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Select, SelectionList, Static

from podium.core.errors import UsageError
from podium.core.text import one_line
from podium.tui import styles
from podium.tui.dialogs.text import InputDialog


class FormDialog(InputDialog):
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

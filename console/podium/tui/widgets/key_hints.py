"""The line of keys at the foot of a screen. It shows as many as fit, and each can be clicked."""

from typing import Any

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget

from podium.tui import styles

_NAMES = {"escape": "esc", "question_mark": "?", "slash": "/", "pageup": "pgup", "pagedown": "pgdn"}


def key_for(app: App[Any], name: str, default: str) -> str:
    """The key to name in a hint, which the user may have remapped."""
    return str(getattr(app, "remapped", {}).get(name, default)).partition(",")[0]


def key_name(widget: Widget, binding: Binding) -> str:
    if binding.key_display:
        return binding.key_display
    if binding.key in _NAMES or "+" in binding.key or binding.key == "enter":
        return _NAMES.get(binding.key, binding.key)
    return widget.app.get_key_display(binding)


def bindings_of(screen: Screen[object]) -> list[Binding]:
    """One binding for each action that can be taken now, the focused widget's first."""
    found: dict[tuple[int, str], Binding] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        if enabled and binding.description and not binding.system:
            known = found.setdefault((id(node), binding.action), binding)
            if binding.id and not known.id:
                found[id(node), binding.action] = binding
    return list(found.values())


def _role(binding: Binding) -> str:
    return "leave" if binding.action.startswith(("dismiss", "back")) else binding.action


class KeyHints(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "KeyHints { height: 1; padding: 0 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._places: list[tuple[int, str]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        shown = [binding for binding in bindings_of(self.screen) if binding.show]
        shown.sort(
            key=lambda binding: {"leave": 1, "quit": 2, "help": 3}.get(_role(binding), -binding.priority)
        )
        hints = [
            (b, Content.assemble((key_name(self, b), styles.KEY), " ", (b.description, styles.MUTED), "  "))
            for b in shown
        ]
        leaves = "leave" if "leave" in map(_role, shown) else "quit"
        # Of the rest the last gives way first. The way to the other keys, and the way out, stay longest.
        worth = {"quit": -2, "copy": -1, "newline": -1, "zoom": -1, "help": 1, leaves: 2}
        while sum(hint.cell_length for _, hint in hints) > self.size.width + 2 and len(hints) > 1:
            hints.remove(min(reversed(hints), key=lambda each: worth.get(_role(each[0]), 0)))
        self._places, end = [], 0
        for binding, hint in hints:
            end += hint.cell_length
            self._places.append((end, binding.key))
        return Content.assemble(*(hint for _, hint in hints)).rstrip()

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._places if event.x - 1 < end), None):
            self.app.simulate_key(key)

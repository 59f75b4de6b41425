"""The top line: which run this is, how it stands, and what it has spent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.content import Content
from textual.widget import Widget

from podium.core.text import counted
from podium.tui import look

if TYPE_CHECKING:
    from podium.core.state import State


def spend(state: State | None, now: float) -> str:
    """Each figure is followed by its limit, where there is one."""
    if state is None:
        return "0 calls · 0 tok"
    used, limits = state.spend, state.limits

    def of(amount: str, limit: str | None) -> str:
        return f"{amount}/{limit}" if limit else amount

    near = used.model_calls * 2 >= limits.calls
    return look.dotted(
        (
            f"{used.model_calls}/{limits.calls} calls" if near else counted(used.model_calls, "call"),
            of(look.tokens(used.tokens), look.tokens(limits.tokens) if limits.tokens else None) + " tok",
            of(look.cost(used.cost, used.unpriced), look.cost(limits.cost) if limits.cost else None)
            if used.model_calls
            else "",
            of(look.duration(state.clock.at(now)), look.duration(limits.seconds)),
        )
    )


class StatusBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "StatusBar { height: 1; background: $panel; }"

    def __init__(self) -> None:
        super().__init__()
        self._shown = ("", "starting…", "", "", "")

    def show(self, status: str, about: str, flags: str, model: str, spent: str) -> None:
        if (shown := (status, about, flags, model, spent)) != self._shown:
            self._shown = shown
            self.refresh()

    def render(self) -> Content:
        status, about, flags, model, spent = self._shown
        left = Content.assemble((" Podium ", "bold reverse $primary"), " ")
        left += look.badge(status) + "  " if status else ""
        left += look.line(flags, "bold $text-warning") + "  " if flags else ""
        right = Content(f"{spent} ")
        # Spend never gives way; the model's provider goes first, then the model.
        for name in (model, model.rpartition("/")[2]):
            if name and left.cell_length + len(name) + right.cell_length + 14 <= self.size.width:
                right = Content.assemble(look.line(name, look.AGENT), "  ", right)
                break
        return look.spread(left + look.line(about, look.MUTED), " " + right, self.size.width)

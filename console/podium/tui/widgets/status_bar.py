"""The top line: the run, its status, and what it has spent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.content import Content
from textual.widget import Widget

from podium.core.text import counted
from podium.tui import styles

if TYPE_CHECKING:
    from podium.client.conversation import Conversation
    from podium.core.state import State

_MODE_STYLES = {"ask": styles.MUTED, "edit": "bold $text-success", "plan": "bold $text-accent"}


def spend(state: State | None, now: float) -> str:
    """Each figure is followed by its limit, where there is one."""
    if state is None:
        return "0 calls · 0 tok"
    used, limits = state.spend, state.limits

    def of(amount: str, limit: str | None) -> str:
        return f"{amount}/{limit}" if limit else amount

    near = used.model_calls * 2 >= limits.calls
    return styles.dotted(
        (
            f"{used.model_calls}/{limits.calls} calls" if near else counted(used.model_calls, "call"),
            of(styles.tokens(used.tokens), styles.tokens(limits.tokens) if limits.tokens else None) + " tok",
            "some usage unknown" if used.unmetered else "",
            used.cached_share,
            of(styles.cost(used.cost, used.unpriced), styles.cost(limits.cost) if limits.cost else None)
            if used.model_calls
            else "",
            of(styles.duration(state.clock.at(now)), styles.duration(limits.seconds)),
        )
    )


class StatusBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "StatusBar { height: 1; background: $panel; }"

    def __init__(self) -> None:
        super().__init__()
        self._mode = ""
        self._shown = ("", "starting…", "", "", "")

    def show_console(self, conversation: Conversation, now: float, *, stalled: bool) -> None:
        """Show the live console's open run, if it has one."""
        run, options = conversation.current, conversation.options
        state = run.state if run else None
        flags = (
            "stalled" * stalled,
            counted(len(state.jobs), "job") if state and state.jobs else "",
            f"following {run.following}" if run and run.following else "",
            "⎇ worktree" * bool(state.branch if state else options.worktree),
            "--yes" * options.assume_yes,
        )
        about = styles.dotted((state.title, state.id)) if state else conversation.workspace.root.name
        model = conversation.model or "no model"
        self.show(run.status if run else "", about, styles.dotted(flags), model, spend(state, now))
        if conversation.mode != self._mode:
            self._mode = conversation.mode
            self.refresh()

    def show(self, status: str, about: str, flags: str, model: str, spent: str) -> None:
        if (shown := (status, about, flags, model, spent)) != self._shown:
            self._shown = shown
            self.refresh()

    def render(self) -> Content:
        status, about, flags, model, spent = self._shown
        left = Content.assemble((" Podium ", "bold reverse $primary"), " ")
        left += styles.badge(status) + "  " if status else ""
        left += styles.line(f"[{self._mode}]", _MODE_STYLES[self._mode]) + " " if self._mode else ""
        left += styles.line(flags, "bold $text-warning") + "  " if flags else ""
        # The model's provider gives way first, then the model, then counts that have no limit.
        figures = spent.split(" · ")
        for figure in [each for each in figures[:-2] if "/" not in each and "unknown" not in each]:
            if left.cell_length + len(styles.dotted(figures)) + 3 > self.size.width:
                figures.remove(figure)
        right = Content(f"{styles.dotted(figures)} ")
        for name in (model, model.rpartition("/")[2]):
            if name and left.cell_length + len(name) + right.cell_length + 14 <= self.size.width:
                right = Content.assemble(styles.line(name, styles.AGENT), "  ", right)
                break
        return styles.spread(left + styles.line(about, styles.MUTED), " " + right, self.size.width)

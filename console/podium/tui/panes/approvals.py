"""The one queue of requests. It shows the oldest, and never takes focus."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from podium.core.text import visible
from podium.tui import markdown, structured, styles
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import key_for

if TYPE_CHECKING:
    from podium.core.events import RequestOpened
    from podium.core.state import State
    from podium.core.steps import StepSpec

GUARD_SECONDS = 0.5
"""Keys are ignored for this long after a request appears, as they were meant for something else."""
KINDS = {
    "approval": "Approval",
    "checkpoint": "Checkpoint",
    "question": "Question",
    "unknown_outcome": "Outcome unknown",
    "limit": "Limit reached",
}
_FILE_NAMES = re.compile(r"\A--- .*\n\+\+\+ .*\n(?=@@)")
_UNCHANGED = re.compile(r"^ .*\n?", re.M)


def asker(state: State, request: RequestOpened) -> str:
    task = state.tasks.get(request.task)
    if task is None:
        return ""
    who = (
        f"{task.doer} (remote)"
        if task.remote
        else task.agent or (task.role if task.role in ("check", "setup", "merge") else "flow")
    )
    who += " (outside)" * task.outside
    own = (each for each in state.lineage(task) if each.role in ("step", "delegate"))
    steps = [each.step for each in own if each.kind != "graph"]
    return styles.dotted((who, " › ".join(step for step in reversed(steps) if step != who)))


def parts_of(state: State, request: RequestOpened, *, brief: bool = False) -> list[text_viewer.Part]:
    """A request's full text, with control characters shown. `brief` leaves out a diff's unchanged lines."""
    title, why = (
        styles.plain(visible(request.title), "bold"),
        styles.plain(visible(request.why), styles.MUTED),
    )
    if request.view == "plan":
        why = styles.plain(why.plain.removeprefix("No rule allows this call.").strip(), styles.MUTED)
    caveats: list[text_viewer.Part] = []
    if (task := state.tasks.get(request.task)) and task.remote and request.kind in ("approval", "question"):
        # What is said of any remote agent is long, and would push what this one wants out of view.
        caveats = [text_viewer.paragraph(why.plain, styles.MUTED)]
        why = Content.styled("Your rules do not bind it." if request.call else "Its own words.", styles.MUTED)

    def head(width: int) -> list[Content]:
        beside = title.cell_length + why.cell_length + 2 <= width
        return styles.wrap(Content.assemble(title, "  " if beside else "\n", why) if why else title, width)

    parts: list[text_viewer.Part] = [head]
    body = visible(request.body)
    # A remote agent's diff comes as plain text.
    view = "diff" if caveats and _FILE_NAMES.match(body) else request.view
    if request.view == "diff":
        # The title names the file already.
        body = _FILE_NAMES.sub("", body)
    if view == "diff" and brief:
        body = _UNCHANGED.sub("", body)
    said, _, listing = request.body.rpartition("\n\n")
    if view == "plan" and request.steps:
        parts.append(lambda width: _plan(request.steps, width))
    elif view == "command":
        prompt = Content.styled("$ ", styles.KEY)
        parts.append(lambda width: styles.hang(prompt, markdown.code(body, "bash", width - 2)))
    elif (view == "json" or request.data is not None) and structured.parse(listing):
        parts += [text_viewer.paragraph(visible(said))] * bool(said) + text_viewer.readable(listing)
    elif view in ("diff", "json") and body:
        parts += text_viewer.listing(body, view)
    elif body and body != visible(request.title):
        parts.append(text_viewer.paragraph(body))
    if fields := (request.form or {}).get("properties"):
        parts.append(text_viewer.paragraph(visible(f"Asks for: {', '.join(fields)}"), styles.MUTED))
    return parts + caveats


def _plan(steps: Sequence[StepSpec], width: int) -> list[Content]:
    """The plan's graph, then the details that it has no room for."""
    from podium.tui.graph.preview import plan_preview

    graph, told = plan_preview(steps, width), []
    for step in steps:
        extras = (("check", step.check), ("review", step.review), ("arguments", step.arguments))
        notes = (f"{name}: {value}" for name, value in extras if value)
        text = visible(styles.dotted((step.task or step.tool or step.flow or "", *notes)))
        if text not in graph.plain:
            told.append((step.step, text))
    return [*graph.split("\n"), *text_viewer.fields(told, "bold")(width)]


@dataclass(frozen=True)
class Offer:
    binding: str
    label: str


def editable(request: RequestOpened) -> bool:
    """Whether the request has a call or data to edit. A remote agent's own approval has neither."""
    return (request.kind == "approval" and bool(request.call)) or request.data is not None


def offers(request: RequestOpened) -> list[Offer]:
    if request.kind == "unknown_outcome":
        return [Offer("review", "say done, retry or fail")]
    if request.kind == "question":
        return [Offer("review", "answer" if request.form is None else "fill in"), Offer("reject", "decline")]
    if request.kind == "limit":
        return [Offer("approve", "go on"), Offer("reject", "stop"), Offer("review", "other choices")]
    more = "feedback" + ", edit" * editable(request) + ", allow…" * bool(request.rules)
    return [Offer("approve", "approve"), Offer("reject", "reject"), Offer("review", more)]


class _Preview(text_viewer.Page, can_focus=False):
    pass


class Approvals(Widget):
    DEFAULT_CSS = """
    Approvals {
        display: none; height: auto;
        border: round $warning; border-title-color: $text-warning; border-title-style: bold;
        border-subtitle-color: $text-warning;
    }
    Approvals > Static { height: 1; padding: 0 1; text-wrap: nowrap; }
    """
    KEYS = {"approve": "ctrl+y", "reject": "ctrl+n", "review": "ctrl+o", "next-request": "ctrl+t"}

    def __init__(self) -> None:
        super().__init__()
        self.request: RequestOpened | None = None
        self.page, self._keys = _Preview(), Static()
        self._shown_at, self._fitted = math.inf, (0, 0)
        self._state: State | None = None
        self._places: list[tuple[int, str]] = []

    def compose(self) -> ComposeResult:
        yield self.page
        yield self._keys

    def seen_by(self, moment: float) -> bool:
        """Whether the request on show had been there long enough when a key was pressed."""
        return self.request is not None and moment - self._shown_at >= GUARD_SECONDS

    def guard(self) -> None:
        """Ignore keys for `GUARD_SECONDS` from the next paint."""
        self._shown_at, request = math.inf, self.request

        def painted() -> None:
            if request is self.request:
                self._shown_at = time.monotonic()

        self.screen.call_after_refresh(painted)

    def hold(self) -> None:
        """Ignore keys until another request is shown, since a decision is being recorded."""
        self._shown_at = math.inf

    def show(self, state: State | None) -> None:
        waiting = state.requests if state else {}
        kept = self.request is not None and waiting.get(self.request.id) is self.request
        self._state = state
        if not kept and (waiting or self.request):
            self._turn_to(next(iter(waiting.values()), None))
        self._label()

    def next(self) -> None:
        if self._state and self.request and len(waiting := [*self._state.requests.values()]) > 1:
            self._turn_to(waiting[(waiting.index(self.request) + 1) % len(waiting)])
            self._label()

    def _turn_to(self, request: RequestOpened | None) -> None:
        self.request, self.display = request, request is not None
        self.page.reset()
        self.page.set_items(())
        self.guard()
        self._fit()

    def on_mount(self) -> None:
        self.screen.screen_layout_refresh_signal.subscribe(self, self._refit)

    def _refit(self, _: object) -> None:
        if self.request and self._room != self._fitted:
            self._fit()
            self._label()

    @property
    def _width(self) -> int:
        return max(getattr(self.parent, "size", self.app.size).width - 4, 4)

    @property
    def _room(self) -> tuple[int, int]:
        """The width, and the most lines. A graph above the conversation keeps its own."""
        shared = any(node.has_class("-tasks") for node in self.ancestors)
        return self._width, max(self.app.size.height // 2 - (6 if shared else 3), 3)

    def _fit(self) -> None:
        if self.request is None or self._state is None:
            return
        width, most = self._fitted = self._room
        parts = parts_of(self._state, self.request)
        if cut := text_viewer.height(parts, width, most) > most:
            parts = parts_of(self._state, self.request, brief=True)
        self.page.set_items(parts)
        self.page.styles.height = min(text_viewer.height(parts, width, most), most)
        self.border_subtitle = Content(f"there is more: {self._key('review')} shows all" * cut)

    def _key(self, binding: str) -> str:
        return key_for(self.app, binding, self.KEYS[binding])

    def _label(self) -> None:
        # The state changes in place, so a resize may come between a decision and its frame.
        if self.request is None or self._state is None or self.request.id not in self._state.requests:
            return
        waiting = list(self._state.requests)
        place = f"{waiting.index(self.request.id) + 1} of {len(waiting)}" * (len(waiting) > 1)
        title = styles.line(
            styles.dotted((f"◆ {KINDS[self.request.kind]}", asker(self._state, self.request), place))
        )
        offered = [*offers(self.request), *[Offer("next-request", "next")] * bool(place)]
        if sum(len(f"{self._key(each.binding)} {each.label}  ") for each in offered) > self._width + 2:
            offered = [Offer("review", "more") if each.binding == "review" else each for each in offered]
        line, self._places = styles.BLANK, []
        for offer in offered:
            line += Content.assemble((self._key(offer.binding), styles.KEY), f" {offer.label}  ")
            self._places.append((line.cell_length, self._key(offer.binding)))
        if self._border_title != title or self._keys.content != line:
            self.border_title = title
            self._keys.update(line, layout=False)

    def on_click(self, event: events.Click) -> None:
        key = next((key for end, key in self._places if event.x < end), None)
        if event.widget is self._keys and key:
            self.app.simulate_key(key)

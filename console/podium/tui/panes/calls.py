"""The Tool calls pane, and the page that shows one call whole."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from textual import events
from textual.content import Content
from textual.message import Message

from podium.core.gist import call_summary, data_gist
from podium.core.text import one_line, visible
from podium.tui import markdown, structured, styles
from podium.tui.widgets import text_viewer
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.core.state import Call, State
    from podium.journal.run_log import Preview

_COLUMNS = 66
"""From this width there is room for a table."""


def change(call: Call) -> str:
    """The diff of a call that edits a file, if it may be shown."""
    asked = call.request.body if call.request and call.request.view == "diff" else ""
    reported = str(call.arguments.get("diff", "")) if call.reported else ""
    return (call.start and call.start.diff) or asked or reported


def decision(call: Call) -> str:
    if call.decision:
        return call.decision.action
    return "asking" if call.phase == "asked" else "unasked" if call.reported and call.start else ""


class Calls(VirtualList["Call"]):
    HELP = (
        "Every tool call and hook of every agent: its arguments, result, duration, and who let it run. "
        "↳ marks an outside agent's own report."
    )

    @dataclass
    class Opened(Message):
        call: Call

    def __init__(self) -> None:
        super().__init__(id="calls")

    def show(self, state: State) -> None:
        # The first paint does without the core's types.
        from podium.core.hook_log import call_log

        self.set_items(call_log(state))

    def identify(self, item: Call) -> Hashable:
        return item.id

    def version(self, item: Call) -> Hashable:
        return item.phase, item.status, decision(item), self.box.height > 5

    def heading(self, width: int) -> Sequence[Content]:
        if width < _COLUMNS or self.box.height < 4:
            return ()
        names = (Content(name) for name in (" ", "agent", "tool", "arguments → result", "time", "decision"))
        return [_row(width, *names).stylize(styles.MUTED)]

    def draw(self, item: Call, width: int) -> Sequence[Content]:
        agent, tool = styles.line(item.agent, styles.AGENT), styles.line(item.tool, "bold")
        tool = Content.styled("↳ ", styles.MUTED) + tool if item.reported else tool
        given = Content(call_summary(item.arguments))
        if item.result:
            result = data_gist(data) if (data := structured.parse(item.result)) else item.result[:2000]
            if "command" in item.arguments and item.status in ("done", "failed"):
                result = item.result.rstrip().rpartition("\n")[2]
            given += styles.line(f"→ {result}", styles.MUTED).pad_left(1 if given else 0)
        took, verdict = Content.styled(styles.duration(item.seconds), styles.MUTED), decision(item)
        style = styles.STYLES.get("waiting" if verdict == "asking" else verdict, styles.MUTED)
        sign = styles.glyph("pending" if item.phase in ("new", "cleared") else item.status)
        if width >= _COLUMNS:
            return [_row(width, sign, agent, tool, given, took, Content.styled(verdict, style))]
        head = Content.assemble(sign, " ", tool, " ", given)
        if self.box.height <= 5:
            return [head]
        facts = Content.assemble("  ", agent, " ", (verdict, style))
        return [head, styles.spread(facts, took, width)]

    def empty(self, width: int) -> Sequence[Content]:
        return styles.wrap(
            Content.styled("Each tool call appears here. Enter opens it whole.", styles.MUTED), width
        )

    def text_of(self, item: Call) -> str:
        return f"{item.tool} {markdown.pretty(item.arguments)}\n{item.result}"

    def open(self, item: Call) -> None:
        self.post_message(self.Opened(item))


def _row(width: int, *cells: Content) -> Content:
    sign, agent, tool, given, took, verdict = cells
    size = min(13 + (width - _COLUMNS) // 3, 28)
    parts = (styles.fit(agent, 12), styles.fit(tool, size), styles.fit(given, width - size - 32))
    return Content(" ").join((sign, *parts, styles.fit(took, 6, right=True), styles.fit(verdict, 8)))


class LiveCallPage(text_viewer.TextViewer):
    """The page of a call that is running. It follows the output, then shows the result."""

    def __init__(self, state: State, call: Call, previews: Mapping[str, Preview]) -> None:
        super().__init__(f"{call.tool} · {call.id}", ())
        self._state, self._call, self._previews = state, call, previews
        self._shown: object = None

    def on_resize(self, event: events.Resize) -> None:
        """It keeps its full height, since it grows."""
        event.prevent_default()

    def on_mount(self) -> None:
        self._follow()
        self.set_interval(0.25, self._follow)

    def _follow(self) -> None:
        preview = self._previews.get(self._call.task)
        output = preview.output if preview and self._call.status == "running" else ""
        if (shown := (self._call.status, output)) != self._shown:
            self._shown = shown
            # The newest lines must stay in view without scrolling.
            lines = "\n".join(output.split("\n")[-max(self.app.size.height - 18, 5) :])
            live = [text_viewer.title("Output so far"), *text_viewer.listing(lines)] if output else []
            self.page.set_items([*_call_parts(self._state, self._call, self._call.result), *live])


def call_page(state: State, call: Call, whole: str | None = None) -> text_viewer.TextViewer:
    """The page for one call. `whole` is the full result, if the event holds only its start."""
    result = whole or call.result
    source = result or markdown.pretty(call.arguments)
    return text_viewer.TextViewer(f"{call.tool} · {call.id}", _call_parts(state, call, result), source)


def _call_parts(state: State, call: Call, result: str) -> list[text_viewer.Part]:
    from podium.core.hook_log import outcome

    made, task = call.decision, state.tasks.get(call.task)
    when = f"{datetime.fromtimestamp(made.time):%Y-%m-%d %H:%M:%S}" if made else ""
    facts: list[tuple[str, str | Content]] = [
        ("Status", styles.badge(call.status)),
        ("Agent", call.agent + ", by its own report" * call.reported),
        ("Step", task.step if task and task.parent else ""),
        ("Took", styles.duration(call.seconds)),
        ("Decision", f"{made.action} by {made.by}, {when}" if made else decision(call)),
        ("Rule", made.rule or "" if made else ""),
        *((each.point, f"{each.name}: {one_line(outcome(each), 200)}") for each in call.hooks),
        ("Changed", ", ".join(call.finish.changed) if call.finish else ""),
    ]
    parts = [text_viewer.fields(facts)]
    arguments = [text_viewer.title("Arguments"), *text_viewer.readable(markdown.pretty(call.arguments))]
    if diff := change(call):
        parts += [text_viewer.title("Change"), *text_viewer.listing(visible(diff), "diff")]
    parts += arguments if call.arguments else []
    if result:
        parts += [text_viewer.title("Result"), *text_viewer.readable(result)]
    return parts

"""Two runs side by side, with what differs marked."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from textual.app import ComposeResult
from textual.content import Content

from podium.core.gist import call_summary
from podium.core.schedule import run_status
from podium.core.state import State
from podium.journal.base import Journal
from podium.reports import summary
from podium.tui import markdown, styles
from podium.tui.graph.labels import status_of
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints

_MOST = 1_000
"""Aligning is quadratic at worst, so only this many of each list's latest lines are compared."""
_Item = tuple[str, str, Content]
"""The key to align by, the value to compare, and the line to show."""


class CompareScreen(BaseScreen):
    HELP = "Steps and tool calls are aligned by name. ≠ marks a line that differs."

    def __init__(self, journal: Journal, left: str, right: str) -> None:
        super().__init__()
        self._journal, self._runs = journal, (left, right)
        self.page = text_viewer.Page([text_viewer.paragraph("Reading…", styles.MUTED)]).add_class("pane")
        self.page.border_title = "Compare"

    def compose(self) -> ComposeResult:
        yield self.page
        yield KeyHints()

    def on_mount(self) -> None:
        self.attempt(self._load())

    async def _load(self) -> None:
        left, right = [await summary.load(self._journal, run) for run in self._runs]
        parts = [_pair(styles.line(left.id, "bold"), styles.line(right.id, "bold"), differ=False)]
        parts += _aligned(_facts(left), _facts(right))
        for heading, listed in (("Asked", _asked), ("Steps", _steps), ("Tool calls", _calls)):
            if rows := list(_aligned(listed(left), listed(right))):
                parts += [text_viewer.title(heading), *rows]
        self.page.set_items([*parts, text_viewer.title("Answer"), _answers(left.answer, right.answer)])


def _columns(left: Sequence[Content], right: Sequence[Content], width: int, differ: bool) -> list[Content]:
    between = Content.styled(" ≠ ", "bold $text-warning") if differ else Content.styled(" │ ", styles.FAINT)
    pairs = zip_longest(left, right, fillvalue=styles.BLANK)
    return [Content.assemble(styles.fit(a, (width - 3) // 2), between, b) for a, b in pairs]


def _pair(left: Content, right: Content, *, differ: bool) -> text_viewer.Part:
    return lambda width: _columns([left], [right], width, differ)


def _answers(left: str, right: str) -> text_viewer.Part:
    def draw(width: int) -> list[Content]:
        a, b = (markdown.markdown(text or "(none)", (width - 3) // 2) for text in (left, right))
        return _columns(a, b, width, left != right)

    return draw


def _aligned(left: list[_Item], right: list[_Item]) -> Iterator[text_viewer.Part]:
    if max(len(left), len(right)) > _MOST:
        yield text_viewer.paragraph(
            f"The last {_MOST:,} of each, out of {len(left):,} and {len(right):,}.", styles.MUTED
        )
    left, right = left[-_MOST:], right[-_MOST:]
    matcher = SequenceMatcher(None, [item[0] for item in left], [item[0] for item in right])
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        for a, b in zip_longest(
            left[start:end], right[other_start:other_end], fillvalue=("", "", styles.BLANK)
        ):
            yield _pair(a[2], b[2], differ=a[:2] != b[:2])


def _facts(state: State) -> list[_Item]:
    spend = state.spend
    facts = {
        "Status": styles.badge(run_status(state)),
        "Model": styles.line(state.model or "–"),
        "Forked": styles.line(f"from {state.forked.source} at {state.forked.at}" if state.forked else "no"),
        "Calls": Content(f"{spend.model_calls:,} model, {len(state.calls):,} tool"),
        "Tokens": Content(f"{spend.tokens_in:,} in, {spend.tokens_out:,} out"),
        "Cost": Content(styles.cost(spend.cost, spend.unpriced) if spend.model_calls else "–"),
        "Worked": Content(styles.duration(state.clock.at(state.time))),
    }
    return [
        (key, text.plain, Content.assemble((f"{key:<8}", styles.MUTED), text)) for key, text in facts.items()
    ]


def _asked(state: State) -> list[_Item]:
    return [(entry.text, "", styles.line(entry.text)) for entry in state.entries if entry.kind == "user"]


def _steps(state: State) -> list[_Item]:
    items = []
    for task in summary.steps(state):
        spent = (
            (
                styles.duration(task.clock.at(state.time)),
                styles.tokens(task.spend.tokens) * bool(task.spend.tokens),
            )
            if task.started
            else ()
        )
        names = (styles.line(task.step, "bold"), styles.line(task.doer, styles.AGENT))
        figures = styles.line(styles.dotted((*spent, styles.gist(task.result))), styles.MUTED)
        shown = Content(" ").join((styles.glyph(status_of(state, task)), *names, figures))
        items.append((task.step, f"{task.status} {task.doer} {task.result}", shown))
    return items


def _calls(state: State) -> list[_Item]:
    items = []
    for call in state.calls.values():
        given = call_summary(call.arguments)
        shown = Content.assemble(styles.glyph(call.status), " ", styles.line(call.tool, "bold"), " ", given)
        items.append((f"{call.tool} {given}", f"{call.status} {call.arguments} {call.result}", shown))
    return items

"""Two runs side by side, with what differs marked."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from textual.app import ComposeResult
from textual.content import Content

from podium.core.schedule import run_status
from podium.core.state import State
from podium.journal.port import Journal
from podium.reports import summary
from podium.tui import look, prose, reader
from podium.tui.graph.labels import status_of
from podium.tui.hints import Hints
from podium.tui.panes import calls
from podium.tui.screens.base import Sheet

_MOST = 1_000
"""Aligning is quadratic at worst, so only this many of each list's latest lines are compared."""
_Item = tuple[str, str, Content]
"""What aligns it with its counterpart, what must be equal for the two to be alike, and how it looks."""


class CompareScreen(Sheet):
    HELP = "Steps and tool calls are aligned by name. ≠ marks a line that differs."

    def __init__(self, journal: Journal, left: str, right: str) -> None:
        super().__init__()
        self._journal, self._runs = journal, (left, right)
        self.page = reader.Page([reader.paragraph("Reading…", look.MUTED)]).add_class("pane")
        self.page.border_title = "Compare"

    def compose(self) -> ComposeResult:
        yield self.page
        yield Hints()

    def on_mount(self) -> None:
        self.attempt(self._load())

    async def _load(self) -> None:
        left, right = [await summary.load(self._journal, run) for run in self._runs]
        parts = [_pair(look.line(left.id, "bold"), look.line(right.id, "bold"), differ=False)]
        parts += _aligned(_facts(left), _facts(right))
        for heading, listed in (("Asked", _asked), ("Steps", _steps), ("Tool calls", _calls)):
            if rows := list(_aligned(listed(left), listed(right))):
                parts += [reader.title(heading), *rows]
        self.page.set_items([*parts, reader.title("Answer"), _answers(left.answer, right.answer)])


def _columns(left: Sequence[Content], right: Sequence[Content], width: int, differ: bool) -> list[Content]:
    between = Content.styled(" ≠ ", "bold $text-warning") if differ else Content.styled(" │ ", look.FAINT)
    pairs = zip_longest(left, right, fillvalue=look.BLANK)
    return [Content.assemble(look.fit(a, (width - 3) // 2), between, b) for a, b in pairs]


def _pair(left: Content, right: Content, *, differ: bool) -> reader.Part:
    return lambda width: _columns([left], [right], width, differ)


def _answers(left: str, right: str) -> reader.Part:
    def draw(width: int) -> list[Content]:
        a, b = (prose.markdown(text or "(none)", (width - 3) // 2) for text in (left, right))
        return _columns(a, b, width, left != right)

    return draw


def _aligned(left: list[_Item], right: list[_Item]) -> Iterator[reader.Part]:
    if max(len(left), len(right)) > _MOST:
        yield reader.paragraph(
            f"The last {_MOST:,} of each, out of {len(left):,} and {len(right):,}.", look.MUTED
        )
    left, right = left[-_MOST:], right[-_MOST:]
    matcher = SequenceMatcher(None, [item[0] for item in left], [item[0] for item in right])
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        for a, b in zip_longest(
            left[start:end], right[other_start:other_end], fillvalue=("", "", look.BLANK)
        ):
            yield _pair(a[2], b[2], differ=a[:2] != b[:2])


def _facts(state: State) -> list[_Item]:
    spend = state.spend
    facts = {
        "Status": look.badge(run_status(state)),
        "Model": look.line(state.model or "–"),
        "Forked": look.line(f"from {state.forked.source} at {state.forked.at}" if state.forked else "no"),
        "Calls": Content(f"{spend.model_calls:,} model, {len(state.calls):,} tool"),
        "Tokens": Content(f"{spend.tokens_in:,} in, {spend.tokens_out:,} out"),
        "Cost": Content(look.cost(spend.cost, spend.unpriced) if spend.model_calls else "–"),
        "Worked": Content(look.duration(state.clock.at(state.time))),
    }
    return [
        (key, text.plain, Content.assemble((f"{key:<8}", look.MUTED), text)) for key, text in facts.items()
    ]


def _asked(state: State) -> list[_Item]:
    return [(entry.text, "", look.line(entry.text)) for entry in state.entries if entry.kind == "user"]


def _steps(state: State) -> list[_Item]:
    items = []
    for task in summary.steps(state):
        spent = (
            (
                look.duration(task.clock.at(state.time)),
                look.tokens(task.spend.tokens) * bool(task.spend.tokens),
            )
            if task.started
            else ()
        )
        names = (look.line(task.step, "bold"), look.line(task.doer, look.AGENT))
        figures = look.line(look.dotted((*spent, look.gist(task.result))), look.MUTED)
        shown = Content(" ").join((look.glyph(status_of(state, task)), *names, figures))
        items.append((task.step, f"{task.status} {task.doer} {task.result}", shown))
    return items


def _calls(state: State) -> list[_Item]:
    items = []
    for call in state.calls.values():
        given = calls.summary(call.arguments)
        shown = Content.assemble(look.glyph(call.status), " ", look.line(call.tool, "bold"), " ", given)
        items.append((f"{call.tool} {given}", f"{call.status} {call.arguments} {call.result}", shown))
    return items

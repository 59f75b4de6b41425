"""The Conversation pane: it lists the feed's blocks, and folds and unfolds them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from podium.tui import styles
from podium.tui.panes.calls import change
from podium.tui.panes.conversation import blocks, call_lines, turn_summary
from podium.tui.panes.conversation.feed import Block, Feed, LocalEntry
from podium.tui.widgets.key_hints import key_for
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.core.state import Call, State, Task
    from podium.journal.run_log import Preview

_FOLDING = ("call", "result")


def call_of(item: Block) -> Call | None:
    return item.call if isinstance(item, LocalEntry) else None


class ConversationPane(VirtualList[Block]):
    HELP = (
        "What you and the team said and did. A line that ends in ▸ unfolds, with a click too. "
        "↳ marks an outside agent's own report, and ⚑ a hook's verdict."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f,space", "fold", "Unfold", id="fold", tooltip="Unfold or fold a call or a result")
    ]

    @dataclass
    class Opened(Message):
        entry: Block

    def __init__(self) -> None:
        super().__init__(id="conversation")
        self.state: State | None = None
        self.live = True
        self.opening = False
        """An earlier run is on its way, so the pane is not empty for long."""
        self.notes: list[LocalEntry] = []
        self.spotlight: int | None = None
        """An event, whose call or result is shown unfolded."""
        self.review_hint: Content | None = None
        """In a replay, what to offer in place of `podium diff`."""
        self._feed: Feed | None = None
        self._unsent: list[str] = []
        self._tail: list[LocalEntry] = []
        self._all_unfolded = False
        self._toggled: set[Hashable] = set()

    def show(self, state: State, previews: Mapping[str, Preview], *, live: bool) -> None:
        if self.state is None or self.state.id != state.id:
            self._toggled.clear()
        if not (self._feed and self._feed.follows(state)):
            self._feed = Feed(state)
        self._feed.update()
        self.state, self.live, self._tail = state, live, [*self._feed.under_way(previews)]
        self.gather()

    def note(self, text: str, kind: str = "info", key: str = "") -> None:
        """Show a notice from the console, in place of any with that `key`. It is not recorded in the run."""
        seq = self.state.seq if self.state else 0
        kept = [note for note in self.notes[-200:] if note.key != key]
        self.notes = [*kept, LocalEntry(kind, text, key or f"note {seq} {text}", seq=seq)]
        self.gather()

    def hold(self, unsent: list[str]) -> None:
        """Show the messages that wait for the console to finish starting."""
        self._unsent = unsent
        self.gather()

    def clear(self) -> None:
        self.state, self._feed, self._tail, self.notes = None, None, [], []
        self.reset()
        self.gather()

    def gather(self) -> None:
        settled = self._feed.blocks if self._feed else []
        items: list[Block] = [*settled, *self._tail]
        for note in reversed(self.notes):
            items.insert(bisect_right(settled, note.seq, key=lambda block: block.seq), note)
        items += [LocalEntry("queued", text[:200], f"unsent {at}") for at, text in enumerate(self._unsent)]
        if items and self.state is None and not self.opening:
            items.insert(0, LocalEntry("welcome", "", "welcome"))
        self.set_items(items)

    @property
    def home(self) -> int:
        """The answer rather than the summary under it, as that is what people copy and open."""
        return len(self.items) - 1 - (len(self.items) > 1 and self.items[-1].kind == "summary")

    def identify(self, item: Block) -> Hashable:
        return item.key if isinstance(item, LocalEntry) else (item.seq, item.kind, item.task, item.text[:200])

    def version(self, item: Block) -> Hashable:
        task, call = self._task_of(item), call_of(item)
        extra = self._review(task).plain if task and item.kind == "summary" else None
        phase = call and (call.phase, len(call.hooks), call.edits)
        return item.text, task and task.end, item is self.items[0], self._unfolded(item), phase, extra

    def _task_of(self, item: Block) -> Task | None:
        return self.state.tasks.get(item.task or "") if self.state else None

    def _unfolded(self, item: Block) -> bool:
        unfolded = self._all_unfolded or item.seq == self.spotlight
        return item.kind in _FOLDING and unfolded != (self.identify(item) in self._toggled)

    def draw(self, item: Block, width: int) -> Sequence[Content]:
        task, unfolded = self._task_of(item), self._unfolded(item)
        if call := call_of(item):
            lines = call_lines.draw(call, task, width, unfolded=unfolded, output=item.text)
        elif task and item.kind == "summary":
            lines = turn_summary.draw(task, width, self._review(task))
        else:
            lines = blocks.draw(item, task, width, unfolded=unfolded)
        return [styles.BLANK, *lines] if item.kind in blocks.SPACED and item is not self.items[0] else lines

    def _review(self, turn: Task) -> Content:
        """How to see the changes. The review covers the whole run, so only its latest change says this."""
        state = self.state
        assert state is not None
        turns = (state.tasks[name] for name in reversed(state.turns))
        if not turn_summary.changed(turn) or turn is not next(filter(turn_summary.changed, turns), None):
            return styles.BLANK
        if not self.live:
            return self.review_hint or styles.line(f"podium diff {state.id}")
        where = f"\nThe work is on {state.branch_name}." * state.unapplied
        key = key_for(self.app, "changes", "f7")
        return Content.assemble((key, styles.KEY), " opens the review.", (where, styles.MUTED))

    def empty(self, width: int) -> Sequence[Content]:
        if self.opening and self.state is None:
            return [styles.line("Opening the run…", styles.MUTED)]
        return (
            blocks.welcome(width) if self.live else [styles.line("Nothing has been said yet.", styles.MUTED)]
        )

    def text_of(self, item: Block) -> str:
        if call := call_of(item):
            return change(call) or call.result or super().text_of(item)
        return item.text or super().text_of(item)

    def open(self, item: Block) -> None:
        self.post_message(self.Opened(item))

    def clicked(self, line: int) -> None:
        if line == 0:
            self.action_fold()

    def action_fold(self) -> None:
        if (item := self.selected) is not None and item.kind in _FOLDING:
            self._toggled ^= {self.identify(item)}
            self.reveal()

    def unfold_all(self) -> None:
        """Unfold every call and result, those still to come too, or fold them all again."""
        self._all_unfolded = not self._all_unfolded
        self._toggled.clear()
        self.reveal()

"""Completions for the word at the cursor: commands after `/`; agents, files and resources after `@`."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from heapq import nsmallest

from textual import events
from textual.content import Content
from textual.message import Message

from podium.tui import styles
from podium.tui.widgets.virtual_list import VirtualList

_SHOWN, _KEPT = 7, 100
_WORD = re.compile(r"\S*\Z")


@dataclass(frozen=True, slots=True)
class Candidate:
    text: str
    about: str = ""
    hint: str = ""
    """The arguments that may follow it."""


def word_at(before: str) -> str:
    found = _WORD.search(before[-300:])
    return found[0] if found else ""


def rank(word: str, candidates: Iterable[Candidate]) -> list[Candidate]:
    """Order the matches: those that start with the word, those whose last part does, then the rest."""
    wanted = word.lstrip("@/").casefold()
    scored = []
    for order, candidate in enumerate(candidates):
        name = candidate.text.lstrip('@/"').casefold()
        if wanted in name:
            score = (
                name != wanted,
                name.rpartition(":")[2] != wanted,
                not name.startswith(wanted),
                not name.rpartition("/")[2].startswith(wanted),
            )
            scored.append((score, order, candidate))
    return [candidate for _, _, candidate in nsmallest(_KEPT, scored)]


class Completions(VirtualList[Candidate], can_focus=False):
    DEFAULT_CSS = "Completions { display: none; background: $panel; margin: 0 1; }"
    TAIL = False

    class Picked(Message):
        pass

    @property
    def marks(self) -> bool:
        return True

    def offer(self, candidates: Sequence[Candidate]) -> None:
        if candidates != self.items and (candidates or self.items):
            self.reset()
            self.display = bool(candidates)
            self.styles.height = min(len(candidates), _SHOWN)
            self.set_items(candidates)

    def identify(self, item: Candidate) -> Hashable:
        return item

    def draw(self, item: Candidate, width: int) -> Sequence[Content]:
        name = styles.line(item.text, "bold")
        if item.hint:
            name += styles.line(item.hint, "italic", max(width * 2 // 3 - name.cell_length, 8)).pad_left(1)
        return [
            Content.assemble(
                styles.fit(name, max(name.cell_length, 20)), "  ", styles.line(item.about, styles.MUTED)
            )
        ]

    def on_click(self, event: events.Click) -> None:
        self.post_message(self.Picked())

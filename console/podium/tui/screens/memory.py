"""Long-term memory: search it, add to it, edit and forget."""

import asyncio
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from podium.client.memory import Item, forget, memory_of
from podium.client.session import Session
from podium.core.errors import PodiumError
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, EditDialog, Option, TextDialog
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_LISTED, _FOUND = 1000, 50
_TYPING_SECONDS = 0.15
_NONE_YET = "Nothing is remembered yet. Finished tasks are kept here; a adds a fact of your own."


class Memories(VirtualList[Item]):
    HELP = "What past tasks did, facts, and indexed documents. Forgetting erases the text from past runs too."
    TAIL = False
    nothing = "Searching…"

    def identify(self, item: Item) -> Hashable:
        return item.id

    def version(self, item: Item) -> Hashable:
        return item.text

    def draw(self, item: Item, width: int) -> Sequence[Content]:
        about = styles.dotted((item.scope, item.source, f"{datetime.fromtimestamp(item.time):%Y-%m-%d}"))
        head = Content.assemble((item.kind, styles.AGENT), "  ", styles.line(about, styles.MUTED))
        return [*styles.wrap(styles.line(styles.gist(item.text), width=width * 2 - 12), width), head]

    def empty(self, width: int) -> Sequence[Content]:
        return styles.wrap(Content.styled(self.nothing, styles.MUTED), width)

    def text_of(self, item: Item) -> str:
        return item.text

    def open(self, item: Item) -> None:
        facts = text_viewer.fields([("Id", item.id), ("Source", item.source), ("Run", item.run or "")])
        self.app.push_screen(
            text_viewer.TextViewer(item.kind, [facts, text_viewer.paragraph(f"\n{item.text}")], item.text)
        )


class MemoryScreen(BaseScreen):
    DEFAULT_CSS = "MemoryScreen Input, MemoryScreen Input:focus { background: $background; padding: 0 1; }"
    AUTO_FOCUS = "Memories"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search"),
        Binding("a", "add", "Add", id="add-memory"),
        Binding("e", "edit", "Edit", id="edit-memory"),
        Binding("d,delete", "forget", "Forget", id="forget"),
    ]

    def __init__(self, session: Session, query: str = "") -> None:
        super().__init__()
        self._session, self._memory = session, memory_of(session)
        self.search = Input(query, "Search by meaning or by word…", classes="pane")
        self.memories = Memories().add_class("pane")
        self.memories.border_title = "Memory"

    def compose(self) -> ComposeResult:
        yield self.search
        yield self.memories
        yield KeyHints()

    def on_mount(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    def on_input_changed(self) -> None:
        self.run_worker(self._load(_TYPING_SECONDS), exclusive=True)

    def action_search(self) -> None:
        self.search.focus()

    def on_input_submitted(self) -> None:
        self.memories.focus()

    async def _load(self, wait: float = 0) -> None:
        await asyncio.sleep(wait)
        query = self.search.value.strip()
        self.memories.border_subtitle = "searching…"
        nothing = "Nothing matches." if query else _NONE_YET
        try:
            items = await (
                self._memory.search(query, limit=_FOUND) if query else self._memory.list(limit=_LISTED)
            )
        except PodiumError as error:
            self.notify(str(error), severity="error")
            items, nothing = [], "Memory could not be read."
        self.memories.nothing = nothing
        self.memories.border_subtitle = f"{len(items):,} found" if query else f"{len(items):,}, newest first"
        self.memories.reset()
        self.memories.set_items(items)

    async def _ask(self, dialog: TextDialog) -> None:
        if await self.app.push_screen_wait(dialog):
            await self._load()

    def action_add(self) -> None:
        self.attempt(
            self._ask(TextDialog("Remember", "A fact for later runs in this workspace.", self._memory.add))
        )

    def action_edit(self) -> None:
        if item := self.memories.selected:
            env = dict(self._session.workspace.child_env)
            self.attempt(
                self._ask(
                    EditDialog("Edit", "", lambda text: self._memory.edit(item.id, text), item.text, env)
                )
            )

    def action_forget(self) -> None:
        if item := self.memories.selected:
            self.attempt(self._forget(item))

    async def _forget(self, item: Item) -> None:
        options = [
            Option(False, "Keep it", "", "n"),
            Option(True, "Forget it", "erased from past runs too", "y"),
        ]
        if await self.app.push_screen_wait(
            ChoiceDialog("Forget this?", [text_viewer.paragraph(item.text)], options)
        ):
            await forget(self._memory, self._session.journal, item.id)
            await self._load()

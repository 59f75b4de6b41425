"""`/rewind`: pick a point, preview the file changes, then restore the files, fork the run, or both."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen

from podium.core.errors import PodiumError, UsageError
from podium.core.text import counted
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, Option, TextDialog
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.client.conversation import Conversation
    from podium.client.undo import Past, Point, Undo

_SIGNS = {
    "message": ("❯", "$text-primary"),
    "request": ("◆", "$text-warning"),
    "call": ("→", styles.MUTED),
    "end": ("■", styles.MUTED),
}
_SETTLE_SECONDS = 0.08
_ON_BRANCH = (
    "This run works on a branch, so your files stay as they are. A fork gets a branch of its own, "
    "which starts at the last merge before this point."
)


class Points(VirtualList["Point"]):
    HELP = (
        "The points to go back to: each message of yours, each request, and each call that had an effect. "
        "A fork is a new run that keeps all before the point, at no cost. This run stays as it is."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Go back here", id="open"),
        Binding("c", "copy", "Copy", show=False),
    ]

    def __init__(self, moved: Callable[[], None], opener: Callable[[], object]) -> None:
        super().__init__(id="points")
        self._moved_on, self._opener = moved, opener

    def identify(self, item: Point) -> Hashable:
        return item.seq

    def draw(self, item: Point, width: int) -> Sequence[Content]:
        text = styles.line(item.text, "bold" if item.kind == "message" else "")
        left = Content.assemble(_SIGNS[item.kind], " ", text)
        return [styles.spread(left, Content.styled(str(item.seq), styles.MUTED), width)]

    def empty(self, width: int) -> Sequence[Content]:
        return [Content.styled("Reading…", styles.MUTED)]

    def lay_out(self) -> None:
        super().lay_out()
        self._moved_on()

    def open(self, item: Point) -> None:
        self._opener()


class UndoScreen(Screen[str | None]):
    """Dismisses with the fork's id, or None."""

    DEFAULT_CSS = """
    UndoScreen > Container { height: 1fr; }
    UndoScreen #points { height: 40%; }
    UndoScreen.-wide > Container { layout: horizontal; }
    UndoScreen.-wide #points { width: 2fr; height: 1fr; }
    UndoScreen.-wide #files { width: 3fr; }
    """
    AUTO_FOCUS = "#points"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Scroll the diff"),
        Binding("escape,q", "dismiss", "Back"),
    ]

    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self._conversation, self._run = conversation, conversation.run.id
        self.points = Points(self._moved, self._go_back).add_class("pane")
        self.files = text_viewer.Page(id="files").add_class("pane")
        self.points.border_title, self.files.border_title = "Rewind to", "Files"
        self.undo: Undo | None = None
        """The plan that is on show."""
        self._past: Past | None = None
        self._point: Point | None = None

    def compose(self) -> ComposeResult:
        yield Container(self.points, self.files)
        yield KeyHints()

    @work
    async def on_mount(self) -> None:
        try:
            self._past = await self._conversation.past(self._run)
        except PodiumError as error:
            self.files.set_items([text_viewer.paragraph(str(error), "$text-error")])
            return
        points = self._past.points()
        self.points.set_items(points)
        self.points.select(max((at for at, each in enumerate(points) if each.kind == "message"), default=0))

    def _moved(self) -> None:
        if (point := self.points.selected) is not self._point:
            self._point, self.undo = point, None
            self.files.set_items([text_viewer.paragraph("Comparing the files…", styles.MUTED)])
            self._preview()

    @work(exclusive=True, group="preview")
    async def _preview(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        if self._past and self._past.state.branch:
            self.files.set_items([text_viewer.paragraph(_ON_BRANCH, styles.MUTED)])
        elif self._past and self._point:
            try:
                self.undo = await self._past.undo(self._point.seq)
                parts = _parts(self.undo)
            except PodiumError as error:
                parts = [text_viewer.paragraph(str(error), "$text-error")]
            self.files.reset()
            self.files.set_items(parts)

    @work(exclusive=True, group="going")
    async def _go_back(self) -> None:
        await asyncio.gather(
            *(each.wait() for each in self.workers if each.group == "preview"), return_exceptions=True
        )
        point, undo = self._point, self.undo
        if point is None:
            return
        restorable = undo if undo and undo.plan.changes and not undo.plan.conflicts else None
        if restorable:
            files = counted(len(restorable.plan.changes), "file")
            options = [
                Option("both", "Restore and fork", f"put {files} back, and go on in a new run", "b"),
                Option("files", "Restore only", f"put {files} back, and stay in this run", "r"),
                Option("fork", "Fork only", "leave the files as they are", "f"),
            ]
            scope = await self.app.push_screen_wait(ChoiceDialog(f"Back to event {point.seq}", [], options))
            if scope is None:
                return
            if scope == "files":
                await self._finish(point, restorable, None)
                return
            restorable = restorable if scope == "both" else None
        if (changes := await self._ask_how(point)) is not None:
            await self._finish(point, restorable, changes)

    async def _ask_how(self, point: Point) -> dict[str, str] | None:
        same = "you are asked again" if point.kind == "request" else "with the same message and model"
        options = [
            Option("", "As it was", same, "a"),
            Option("message", "With another message", "", "m"),
            Option("model", "With another model", "", "o"),
        ]
        what = await self.app.push_screen_wait(ChoiceDialog(f"Fork at event {point.seq}", [], options))
        if not what:
            return None if what is None else {}
        changes: dict[str, str] = {}

        async def accept(text: str) -> None:
            if not text:
                raise UsageError(f"Type the {what}, or press esc.")
            changes[what] = text

        about = {
            "message": "It takes the place of whatever was under way at that point.",
            "model": "A litellm model name, an alias, or local.",
        }
        draft = point.text if (what, point.kind) == ("message", "message") else ""
        dialog = TextDialog(f"Another {what}", about[what], accept, draft)
        dialog.editor.cursor_location = dialog.editor.document.end
        return changes if await self.app.push_screen_wait(dialog) else None

    async def _finish(self, point: Point, undo: Undo | None, changes: dict[str, str] | None) -> None:
        forked = None
        try:
            if undo and self._past:
                kept = await self._past.restore(undo)
                where = f" What that deleted or overwrote is kept in {kept}" if kept else ""
                self.app.notify(f"Restored {counted(len(undo.plan.changes), 'file')}.{where}")
            if changes is not None:
                forked = await self._conversation.fork(self._run, point.seq, **changes)
        except PodiumError as error:
            self.app.notify(str(error), severity="error")
            self._preview()
        else:
            self.dismiss(forked)


def _parts(undo: Undo) -> list[text_viewer.Part]:
    plan = undo.plan
    if plan.conflicts:
        head = "These have edits of your own, so no file can be restored to this point. You can still fork."
        parts = [
            text_viewer.paragraph(head, "$text-error"),
            *(text_viewer.paragraph(f"✗ {c}") for c in plan.conflicts),
        ]
    elif plan.changes:
        parts = [text_viewer.paragraph(f"Going back changes {counted(len(plan.changes), 'file')}.", "bold")]
    else:
        parts = [text_viewer.paragraph("The files are as they were at this point.", styles.MUTED)]
    if undo.lasting:
        parts += [
            text_viewer.title("Cannot be undone"),
            *(text_viewer.paragraph(f"! {line}") for line in undo.lasting),
        ]
    if plan.left:
        parts += [text_viewer.title("Left as it is"), *(text_viewer.paragraph(f"? {x}") for x in plan.left)]
    for change in plan.changes:
        parts += [text_viewer.title(f"{change.action} {change.path}")]
        if change.doubt:
            text = f"? Check this: {change.doubt}. To choose files, use /diff."
            parts += [text_viewer.paragraph(text, "$text-warning")]
        parts += text_viewer.listing(change.diff.split("\n", 2)[2], "diff")
    return parts

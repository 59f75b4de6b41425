"""`/diff`: read a run's changes, keep or drop them, comment on them, and apply them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen

from podium.client.conversation import Conversation, TurnInput
from podium.client.review import Diff, Draft, Review, shown
from podium.client.run import current_user
from podium.core.errors import PodiumError
from podium.core.state import State, Task
from podium.core.text import counted
from podium.review.patch import FileDiff
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, Option, TextDialog
from podium.tui.review import lists
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints


class Changes(Protocol):
    """The part of a `Review` that only reads."""

    state: State

    def steps(self) -> list[Task]: ...

    async def diff(self, step: str | None = None) -> Diff: ...


Source = TypeVar("Source", bound=Changes)


class DiffView(Screen[None], Generic[Source]):
    """The changes, and a draft of what to do with them. It changes no file."""

    DEFAULT_CSS = """
    DiffView > Container { height: 1fr; }
    DiffView #files { height: 7; }
    DiffView.-few #files { height: 5; }
    DiffView.-wide > Container { layout: horizontal; }
    DiffView.-wide #files { width: 44; height: 1fr; }
    DiffView.-wide #lines { width: 1fr; }
    """
    AUTO_FOCUS = "#files"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "mark", "Keep/drop"),
        Binding("c", "comment", "Comment"),
        Binding("a", "apply", "Apply"),
        Binding("a", "revert", "Take out"),
        Binding("m", "send", "Send"),
        Binding("s", "choose_step", "Steps"),
        Binding("n", "hunk(1)", "Next hunk"),
        Binding("p", "hunk(-1)", "Previous hunk", show=False),
        Binding("right_square_bracket", "file(1)", "Next file", show=False, key_display="]"),
        Binding("left_square_bracket", "file(-1)", "Previous file", show=False, key_display="["),
        Binding("tab", "app.focus_next", "Other pane", show=False),
        Binding("escape,q", "dismiss", "Back"),
    ]

    def __init__(self, read: Callable[[], Awaitable[Source]], draft: Draft, step: str | None = None) -> None:
        super().__init__()
        self._read, self.draft, self._step = read, draft, step
        self.files = lists.Files(self.draft, self._moved).add_class("pane")
        self.lines = lists.Lines(self.draft).add_class("pane")
        self._review: Source | None = None
        self._open: FileDiff | Diff | None = None

    def compose(self) -> ComposeResult:
        yield Container(self.files, self.lines)
        yield KeyHints()

    def on_mount(self) -> None:
        self._load()

    @work(exclusive=True, group="load")
    async def _load(self, *, again: bool = True) -> None:
        try:
            if again or not self._review:
                self._review = await self._read()
            self.draft.forget_absent(await self._review.diff())
            diff = await self._review.diff(self._step)
        except PodiumError as error:
            self.app.notify(str(error), severity="error")
            self.dismiss()
            return
        task = self._review.state.tasks.get(self._step or "")
        title = f"{counted(len(diff.files), 'file')} · {task.step if task else self._step or 'whole run'} "
        totals = (sum(file.counts[side] for file in diff.files) for side in (0, 1))
        self.files.border_title = styles.line(title) + " " + lists.counts(*totals)
        self.files.set_items([*diff.files, diff])
        self.set_class(len(diff.files) < 3, "-few")
        self._changed()

    def _moved(self) -> None:
        if (item := self.files.selected) is self._open or item is None:
            return
        self._open = item
        self.lines.reset()
        if isinstance(item, Diff):
            self.lines.border_title = "Checks"
            self.lines.set_items(lists.summary(item))
        else:
            self.lines.border_title = Content(shown(item.path))
            self.lines.set_items(list(lists.rows(item)))

    def _changed(self) -> None:
        dropped, comments = len(self.draft.dropped), len(self.draft.comments)
        pending = (f"{dropped} dropped" * bool(dropped), counted(comments, "comment") * bool(comments))
        branch = self._review.state.branch_name if self._review else None
        self.files.border_subtitle = styles.dotted(pending) or branch
        self.files.lay_out()
        self.lines.lay_out()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("apply", "revert", "send")

    @property
    def _row(self) -> lists.Row | None:
        """The line under the cursor, or from the list of files the selected file's heading."""
        if not isinstance(self._open, FileDiff):
            return None
        row = self.lines.selected
        return row if self.lines.has_focus and isinstance(row, lists.Row) else lists.Row(self._open)

    async def action_mark(self) -> None:
        if not (self._review and (row := self._row)):
            return
        if self.draft.toggle(await self._review.diff(), [row.hunk.key] if row.hunk else row.file.keys):
            self._changed()
        else:
            self.app.notify("Other steps changed this too. Press s and drop it from the whole run.")

    def action_file(self, direction: int) -> None:
        items = self.files.items
        at = next((at for at, item in enumerate(items) if item is self._open), 0) + direction
        if 0 <= at < len(items):
            self.files.select(at)

    def action_hunk(self, direction: int) -> None:
        rows, current = self.lines.items, self.lines.selected
        at = next((at for at, row in enumerate(rows) if row is current), 0)
        heads = [
            n for n, row in enumerate(rows) if isinstance(row, lists.Row) and row.hunk and row.index is None
        ]
        ahead = [n for n in heads[::direction] if (n - at) * direction > 0]
        self.lines.focus()
        if not ahead:
            self.action_file(direction)
            return
        # From the end, so that the hunk comes to the top of the pane.
        self.lines.select(len(rows) - 1)
        self.lines.select(ahead[0])

    def action_comment(self) -> None:
        if (row := self._row) is None:
            return
        place = row.place

        async def accept(text: str) -> None:
            self.draft.comment(place, text)
            self._changed()

        heading = f"Comment on {shown(place.path)}" + f":{place.line}" * bool(place.line)
        about = (
            f"{place.text.strip() or 'For the agent.'}\nIt is sent when you press m. Empty it to remove it."
        )
        dialog = TextDialog(heading, about, accept, self.draft.comments.get(place, ""))
        dialog.editor.cursor_location = dialog.editor.document.end
        self.app.push_screen(dialog)

    @work(exclusive=True, group="acting")
    async def action_choose_step(self) -> None:
        if not self._review:
            return
        options = [Option("", "Whole run")] + [
            Option(
                task.id, task.step if task.parent else f"Turn {task.id[1:]}", task.prompt.split("\n")[0][:50]
            )
            for task in self._review.steps()
        ]
        if (step := await self.app.push_screen_wait(ChoiceDialog("Changes of", [], options))) is not None:
            self._step = step or None
            self.files.reset()
            self._load(again=False)


class DiffScreen(DiffView[Review]):
    def __init__(
        self,
        conversation: Conversation,
        send: Callable[[TurnInput], Awaitable[None]],
        step: str | None = None,
    ) -> None:
        self._run, self._send = conversation.run, send
        super().__init__(partial(Review.read, conversation.session, self._run.id), conversation.draft(), step)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        on_branch, draft = self._run.state.branch is not None, self.draft
        return {
            "apply": on_branch,
            "revert": not on_branch and bool(draft.dropped),
            "send": bool(draft.comments or draft.dropped),
        }.get(action, True)

    @work(exclusive=True, group="acting")
    async def action_apply(self) -> None:
        if not self._review:
            return
        files = (await self._review.diff()).files
        kept = sum(any(key not in self.draft.dropped for key in file.keys) for file in files)
        text = f"The whole run's kept changes, in {counted(kept, 'file')}, are merged into your checkout."
        if await self._confirm("Apply", f"{text} Nothing is staged or committed."):
            await self._attempt(
                self._review.apply((), self.draft.dropped, current_user()), "Applied changes to"
            )

    @work(exclusive=True, group="acting")
    async def action_revert(self) -> None:
        if await self._confirm("Take out", "The dropped changes are taken out of your files."):
            await self._revert()

    async def _revert(self) -> bool:
        assert self._review is not None
        return await self._attempt(self._review.take_out(self.draft, current_user()), "Took changes out of")

    @work(exclusive=True, group="acting")
    async def action_send(self) -> None:
        if not self._review:
            return
        turn = await self._review.feedback(self.draft)
        reverts = self.check_action("revert", ())
        first = "The dropped changes are first taken out of your files.\n\n" * reverts
        if not await self._confirm("Send to the agent", first + turn.turn.text):
            return
        if reverts and not await self._revert():
            return
        try:
            await self._send(turn)
        except PodiumError as error:
            self.app.notify(str(error), severity="error")
        else:
            self.draft.sent()
            self.dismiss()

    async def _confirm(self, verb: str, text: str) -> bool:
        options = [Option(True, verb, key="y"), Option(False, "Not yet", key="n")]
        return bool(
            await self.app.push_screen_wait(ChoiceDialog(verb, [text_viewer.paragraph(text)], options))
        )

    async def _attempt(self, writing: Awaitable[list[str]], done: str) -> bool:
        try:
            paths = await writing
        except PodiumError as error:
            self.app.push_screen(text_viewer.TextViewer("Not done", [text_viewer.paragraph(str(error))]))
            return False
        self.app.notify(
            f"{done} {counted(len(paths), 'file')}." if paths else "Your files are that way already."
        )
        self._load()
        return True

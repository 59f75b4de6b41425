"""The two panes of `/diff`: the changed files, and the lines of one of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from podium.client.review import Diff, Draft, shown
from podium.core.text import counted, visible
from podium.review.feedback import Place
from podium.review.patch import FileDiff, Hunk
from podium.tui import markdown, styles
from podium.tui.widgets import text_viewer
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.review.checks import Check

_LETTERS = {"added": "$text-success", "deleted": "$text-error", "modified": "", "renamed": "$text-primary"}
_SIGNS = {"+": ("$text-success", "on $success 14%"), "-": ("$text-error", "on $error 14%"), " ": ("", "")}
_BLOCK = 100
"""Lines are coloured this many at a time, and only once they are in view."""
_OUTPUT_LINES = 40
_MOVING = [each for each in VirtualList.BINDINGS if isinstance(each, Binding) and not each.show]


def counts(added: int, removed: int) -> Content:
    return Content.assemble((f"+{added}", "$text-success"), " ", (f"-{removed}", "$text-error"))


class Files(VirtualList[FileDiff | Diff], inherit_bindings=False):
    """The files, then the diff itself, which stands for its checks and notes."""

    HELP = "The changed files, with lines added and removed. ✓ is kept, ✗ dropped, and ◐ partly dropped."
    TAIL = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "app.focus_next", "Read"), *_MOVING]

    def __init__(self, draft: Draft, moved: Callable[[], None]) -> None:
        super().__init__(id="files")
        self._draft, self._moved_on = draft, moved

    @property
    def marks(self) -> bool:
        return True

    def identify(self, item: FileDiff | Diff) -> Hashable:
        return item.path if isinstance(item, FileDiff) else None

    def version(self, item: FileDiff | Diff) -> Hashable:
        return id(item), self._draft.revision

    def draw(self, item: FileDiff | Diff, width: int) -> Sequence[Content]:
        if isinstance(item, Diff):
            passed = sum(check.passed for check in item.checks)
            results = [(f" ✓ {passed}", "$text-success")] * bool(passed)
            results += [(f" ✗ {len(item.checks) - passed}", "$text-error")] * (passed < len(item.checks))
            notes = [(f" ! {counted(len(item.notes), 'note')}", "$text-warning")] * bool(item.notes)
            right = Content.assemble(*(results or [("none ran", styles.MUTED)]), *notes)
            return [styles.spread(Content.styled("Checks", "bold"), right, width)]
        dropped = [key in self._draft.dropped for key in item.keys]
        mark = ("✗", "$text-error") if all(dropped) else ("◐", "$text-warning") if any(dropped) else "✓"
        comments = sum(place.path == item.path for place in self._draft.comments)
        other = "not shown" if item.hidden else "binary" if item.binary else ""
        right = Content.assemble(
            (f"✎{comments} " * bool(comments), "$text-accent"),
            (other, styles.MUTED) if other else counts(*item.counts),
        )
        name = styles.tail(shown(item.path), width - right.cell_length - 5)
        letter = (item.status[0].upper(), _LETTERS[item.status])
        left = Content.assemble(mark, " ", letter, " ", (name, f"strike {styles.MUTED}" * all(dropped)))
        return [styles.spread(left, right, width)]

    def empty(self, width: int) -> Sequence[Content]:
        return [Content.styled("Reading…", styles.MUTED)]

    def lay_out(self) -> None:
        super().lay_out()
        self._moved_on()


@dataclass(eq=False, slots=True)
class Row:
    """A line of a hunk; with no `index`, its header; with no hunk, the file's heading."""

    file: FileDiff
    hunk: Hunk | None = None
    index: int | None = None
    number: int = 0
    """In the new version, or for a removed line in the old one."""

    @property
    def place(self) -> Place:
        if self.hunk is None:
            return Place(self.file.path)
        if self.index is None:
            return Place(self.file.path, self.hunk.new_start)
        line = self.hunk.lines[self.index].decode(errors="replace").rstrip("\r\n")
        return Place(self.file.path, self.number, line[:1], line[1:])


def rows(file: FileDiff) -> Iterator[Row]:
    yield Row(file)
    for hunk in file.hunks:
        yield Row(file, hunk)
        old, new = hunk.old_start, hunk.new_start
        for index, line in enumerate(hunk.lines):
            yield Row(file, hunk, index, old if line[:1] == b"-" else new)
            old, new = old + (line[:1] != b"+"), new + (line[:1] != b"-")


class Lines(VirtualList[Row | text_viewer.Part], inherit_bindings=False):
    HELP = "One file's changes. Space drops the hunk under the cursor, and enter comments on the line."
    TAIL = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.comment", "Comment", show=False),
        *_MOVING,
    ]

    def __init__(self, draft: Draft) -> None:
        super().__init__(id="lines")
        self._draft = draft

    def identify(self, item: Row | text_viewer.Part) -> Hashable:
        return item

    def version(self, item: Row | text_viewer.Part) -> Hashable:
        return self._draft.revision

    def draw(self, item: Row | text_viewer.Part, width: int) -> Sequence[Content]:
        if not isinstance(item, Row):
            return item(width)
        lines = self._line(item, item.hunk, width) if item.hunk else _heading(item.file, width)
        if comment := self._draft.comments.get(item.place):
            text = styles.wrap(styles.plain(comment, "$text-accent"), width - 8)
            lines += styles.hang(Content.styled("     ✎ ", "$text-accent"), text)
        return lines

    def _line(self, row: Row, hunk: Hunk, width: int) -> list[Content]:
        dropped = hunk.key in self._draft.dropped
        if row.index is None:
            state = (
                Content.styled("✗ dropped", "$text-error")
                if dropped
                else Content.styled("✓ kept", styles.MUTED)
            )
            header = styles.line(hunk.header.decode(errors="replace"), "$text-primary")
            return [styles.spread(header, state, width)]
        start, sign = row.index - row.index % _BLOCK, chr(hunk.lines[row.index][0])
        code = _coloured(row.file.path, hunk.lines[start : start + _BLOCK])[row.index - start]
        colour, ground = _SIGNS[sign]
        if dropped:
            code, colour, ground = (
                Content.styled(code.plain, styles.FAINT + " strike" * (sign == "+")),
                "",
                "",
            )
        gutter = Content.assemble((f"{row.number:>4} ", styles.FAINT), (sign, colour), " ")
        wrapped = styles.hang(gutter, styles.wrap(code, width - gutter.cell_length, words=False))
        return [styles.fit(line, width).stylize_before(ground) for line in wrapped]


@lru_cache(maxsize=32)
def _coloured(path: str, lines: tuple[bytes, ...]) -> list[Content]:
    """Each line without its sign. The old and the new side are read apart, as each is code by itself."""
    from textual.highlight import guess_language

    texts = [_text(line) for line in lines]
    found, language = [styles.plain(text) for text in texts], guess_language("", path)
    for other in b"+-":
        side = [at for at, line in enumerate(lines) if line[0] != other]
        coloured = markdown.highlighted("\n".join(found[at].plain for at in side), language)
        for at, line in zip(side, coloured.split("\n", allow_blank=True), strict=False):
            # A lexer may drop or change a character, and a reviewer must see the real line.
            found[at] = line if line.plain == found[at].plain else found[at]
    return [
        line if raw.endswith(b"\n") else line + Content.styled(" (no line end)", styles.MUTED)
        for line, raw in zip(found, lines, strict=True)
    ]


def _text(line: bytes) -> str:
    return visible(line[1:].decode(errors="backslashreplace").replace("\r\n", "␍").removesuffix("\n"))


def _heading(file: FileDiff, width: int) -> list[Content]:
    facts = [f"renamed from {shown(file.old_path)}" if file.status == "renamed" else file.status]
    old, new = file.old, file.new
    if old and new and old.git_mode != new.git_mode:
        kinds = {"100644": "a plain file", "100755": "executable", "120000": "a link"}
        facts.append(f"was {kinds[old.git_mode]}, now {kinds[new.git_mode]}")
    if file.hidden:
        facts.append(f"not shown: {file.hidden}")
    elif file.binary:
        facts.append(
            "binary, {:,} bytes become {:,}".format(*(len(each.data) if each else 0 for each in (old, new)))
        )
    elif new and new.is_link:
        facts.append(f"links to {shown(new.data.decode(errors='backslashreplace'))}")
    return styles.wrap(styles.plain(styles.dotted(facts), styles.MUTED), width)


def summary(diff: Diff) -> list[text_viewer.Part]:
    """The notes and the checks. A check that failed shows the end of its output."""
    parts = [text_viewer.paragraph(f"! {shown(note)}", "$text-warning") for note in diff.notes]
    for check in diff.checks:
        parts += _check(check)
    return parts + [text_viewer.paragraph("No check or review ran on this work.", styles.MUTED)] * (
        not diff.checks
    )


def _check(check: Check) -> list[text_viewer.Part]:
    head = Content.assemble(
        styles.glyph("done" if check.passed else "failed"),
        " ",
        styles.line(check.step, "bold"),
        "  ",
        styles.line(check.what),
    )
    output = check.output.strip().split("\n")[-(2 if check.passed else _OUTPUT_LINES) :]
    text = styles.plain("\n".join(output), styles.MUTED)
    return [
        lambda width: styles.wrap(head, width),
        lambda width: styles.hang(Content("  "), styles.wrap(text, width - 2, words=False)),
    ]

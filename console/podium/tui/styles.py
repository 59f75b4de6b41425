"""How states, numbers and outside text look. Each state has its own glyph: colour is never the only sign."""

import re
from collections.abc import Iterable

from rich.cells import cell_len
from textual.content import Content

from podium.core.text import inert, one_line

MUTED = "$foreground 62%"
FAINT = "$foreground 35%"
AGENT = "$text-secondary"
KEY = "bold $text-accent"

GLYPHS = {
    "idle": "·",
    "pending": "○",
    "running": "●",
    "waiting": "◆",
    "interrupted": "‖",
    "completed": "✓",
    "done": "✓",
    "failed": "✗",
    "skipped": "»",
    "cancelled": "■",
    "rejected": "⊘",
    "denied": "⊗",
    "unknown": "?",
}
STYLES = {
    "idle": MUTED,
    "pending": MUTED,
    "running": "$text-primary",
    "waiting": "$text-warning",
    "interrupted": "$text-warning",
    "completed": "$text-success",
    "done": "$text-success",
    "failed": "$text-error",
    "skipped": MUTED,
    "cancelled": MUTED,
    "rejected": "$text-error",
    "denied": "$text-error",
    "unknown": "$text-warning",
}
"""By the status of a run, task or call."""
BLANK = Content("")
THEN = Content.styled(" ›", MUTED)
"""Between a step and what it does."""
_TO_SPACE, _TO_PUNCTUATION = re.compile(r" *[^ ].* "), re.compile(r".*\w[^\w\s]+")
_RULED = re.compile(r"^ *(```.*|[-|: ]*---[-|: ]*)$", re.M)
_HEADING = re.compile(r"^#{1,6} +(.*?)[:.]? *$(?=(\s*\S)?)", re.M)
_BULLET = re.compile(r"^ *[-*] +", re.M)
_MARKED = re.compile(r"`([^`\n]+)`|(?<!\w)\*\*(\S[^\n]*?)\*\*|(?<!\w)\[([^\[\]\n]+)\]\([^()\s]+\)")


def glyph(status: str) -> Content:
    return Content.styled(GLYPHS[status], STYLES[status])


def badge(status: str) -> Content:
    return Content.styled(f"{GLYPHS[status]} {status}", STYLES[status])


def plain(text: str, style: str = "") -> Content:
    """Outside text as it was typed: never markup, never a terminal escape."""
    return Content.styled(inert(text).expandtabs(4), style)


def line(text: str, style: str = "", width: int = 400) -> Content:
    """`plain`, on one line."""
    return Content.styled(one_line(text, width), style)


def gist(text: str) -> str:
    """The start of a Markdown text without its marks, for a preview of one line."""

    def bare(found: re.Match[str]) -> str:
        return found[1] or _MARKED.sub(bare, found[2] or found[3])

    text = _BULLET.sub("• ", _RULED.sub("", text[:1000]))
    return _MARKED.sub(bare, _HEADING.sub(lambda found: found[1] + ":" * bool(found[2]), text))


def tail(text: str, width: int) -> str:
    """The end of a line that is still growing, in at most `width` cells."""
    text = one_line(text, len(text) + 1)
    if cell_len(text) <= width:
        return text
    text = text[-max(width - 1, 1) :]
    while len(text) > 1 and cell_len(text) >= width:
        text = text[1:]
    return f"…{text}"


def fit(content: Content, width: int, *, right: bool = False) -> Content:
    """Exactly `width` cells."""
    if width <= 0:
        return BLANK
    if content.cell_length > width:
        content = content.truncate(width, ellipsis=True)
    gap = " " * (width - content.cell_length)
    return Content.assemble(gap, content) if right else Content.assemble(content, gap)


def spread(left: Content, right: Content, width: int) -> Content:
    """One line with a part at each end. The left one is cut if they do not fit."""
    return Content.assemble(fit(left, width - right.cell_length - 1), " ", right) if right else left


def dotted(parts: Iterable[str]) -> str:
    return " · ".join(filter(None, parts))


def wrap(content: Content, width: int, *, words: bool = True) -> list[Content]:
    """Lines of at most `width` cells. Without `words`, as for code, every space is kept."""
    width = max(width, 2)
    lines: list[Content] = []
    for each in content.split("\n", allow_blank=True):
        if each.cell_length <= width:
            lines.append(each)
        else:
            lines += [part.rstrip() for part in each.wrap(width)] if words else _fold(each, width)
    return lines


def _fold(line: Content, width: int) -> list[Content]:
    """Break after a space, or else after late punctuation. Only a word longer than a line is split."""
    text, cuts, start = line.plain, list[int](), 0
    while True:
        piece = text[start : start + width]
        while (over := cell_len(piece) - width) > 0:
            piece = piece[: -((over + 1) // 2)]
        if start + len(piece) >= len(text):
            return list(line.divide(cuts))
        found = _TO_SPACE.match(piece) or _TO_PUNCTUATION.match(piece, width * 2 // 3)
        start += found.end() if found else max(len(piece), 1)
        cuts.append(start)


def hang(first: Content, lines: Iterable[Content], rest: Content | None = None) -> list[Content]:
    """`first` before the first line, and `rest` or as much space before the others."""
    rest = Content(" " * first.cell_length) if rest is None else rest
    return [Content.assemble(rest if index else first, each) for index, each in enumerate(lines)]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    if count < 999_500:
        return f"{count / 1000:.{int(count < 99_950)}f}k"
    return f"{count / 1e6:.1f}M"


def cost(dollars: float | None, unpriced: int = 0) -> str:
    """Format a cost. An unknown one is not shown as zero, and a partial sum is marked."""
    if dollars is None:
        return "unpriced"
    return f"${dollars:,.{4 if 0 < dollars < 0.1 else 2}f}{'+' if unpriced else ''}"

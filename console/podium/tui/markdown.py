"""Markdown, code, diffs and JSON as styled lines of a given width."""

import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from textual.content import Content

from podium.core.text import inert
from podium.tui import styles

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

MAX_STYLED = 60_000
"""Longer text is shown plain, as parsing it would hold up typing."""
_MAX_NESTING = 18
"""The parser drops what lies deeper."""
_MAX_HIGHLIGHTED, _MAX_HIGHLIGHTED_LINE = 20_000, 2000
_STARTS = re.compile(r"```|[-*] |\d+\. ")
_INLINE = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline $text-primary"}
_DIFF = {"+": "$text-success on $success 12%", "-": "$text-error on $error 12%", "@": "$text-primary"}


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML and link definitions stay text: a parser that took them would hide what was said.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


def markdown(text: str, width: int) -> list[Content]:
    from markdown_it.tree import SyntaxTreeNode

    if len(text) <= MAX_STYLED:
        tokens = parser().parse(inert(text))
        levels = (each.level for token in tokens for each in (token, *(token.children or ())))
        if max(levels, default=0) <= _MAX_NESTING:
            return _blocks(SyntaxTreeNode(tokens).children, width)
    return styles.wrap(styles.plain(text), width)


def streamed(text: str, width: int) -> list[Content]:
    """`markdown` for text that is still growing: only its last paragraph or list item is laid out again."""
    lines: list[Content] = []
    part: list[str] = []
    fenced = False
    for each in text.split("\n"):
        if part and not fenced and (not each or _STARTS.match(each)):
            lines += _settled("\n".join(part), width)
            part = []
        fenced ^= each.startswith("```")
        if each or fenced:
            part.append(each)
        elif lines and lines[-1]:
            lines.append(styles.BLANK)
    if fenced:
        # Highlighting waits for the closing fence, so that a long listing costs little as it grows.
        return lines + [row for each in part[1:] for row in _listed(each, width)]
    return lines + markdown("\n".join(part), width)


@lru_cache(maxsize=2048)
def _settled(text: str, width: int) -> Sequence[Content]:
    return markdown(text, width)


@lru_cache(maxsize=2048)
def _listed(text: str, width: int) -> Sequence[Content]:
    return _barred(code(text, "", width - 2))


def code(text: str, language: str, width: int) -> list[Content]:
    return styles.wrap(highlighted(text, language), width, words=False)


def highlighted(text: str, language: str) -> Content:
    content = styles.plain(text)
    small = len(text) <= _MAX_HIGHLIGHTED and max(map(len, text.split("\n"))) <= _MAX_HIGHLIGHTED_LINE
    if language and small:
        from textual.highlight import highlight

        content = highlight(content.plain, language=language)
    return content


def diff(text: str, width: int) -> list[Content]:
    lines: list[Content] = []
    header = True
    for each in text.removesuffix("\n").split("\n"):
        header = header and each.startswith(("--- ", "+++ ", "diff "))
        style = styles.MUTED if header else _DIFF.get(each[:1], "")
        # A wrapped line is indented, so that its rest cannot pass for a line of the diff.
        parts = styles.hang(
            styles.plain(each[:1]), styles.wrap(styles.plain(each[1:]), width - 1, words=False)
        )
        lines += [styles.fit(part, width).stylize(style) for part in parts]
    return lines


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


def _barred(lines: list[Content]) -> list[Content]:
    bar = Content.styled("│ ", styles.FAINT)
    return styles.hang(bar, lines, bar)


def _blocks(nodes: "Sequence[SyntaxTreeNode]", width: int, *, tight: bool = False) -> list[Content]:
    lines: list[Content] = []
    for node in nodes:
        if lines and not tight:
            lines.append(styles.BLANK)
        lines += _block(node, max(width, 4))
    return lines


def _block(node: "SyntaxTreeNode", width: int) -> list[Content]:
    match node.type:
        case "heading":
            style = "bold $text-primary" if node.tag in ("h1", "h2") else "bold"
            return styles.wrap(_inline(node).stylize(style), width)
        case "fence" | "code_block":
            return _barred(code(node.content.removesuffix("\n"), node.info.strip().split(" ")[0], width - 2))
        case "blockquote":
            return _barred([each.stylize("italic") for each in _blocks(node.children, width - 2)])
        case "bullet_list" | "ordered_list":
            lines: list[Content] = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                mark = "• " if node.type == "bullet_list" else f"{number}. "
                inner = _blocks(item.children, width - len(mark), tight=True) or [styles.BLANK]
                lines += styles.hang(Content.styled(mark, "$text-primary"), inner)
            return lines
        case "hr":
            return [Content.styled("─" * width, styles.FAINT)]
        case "table":
            rows = [row for section in node.children for row in section.children]
            return table([[_inline(cell) for cell in row.children] for row in rows], width)
    return styles.wrap(_inline(node), width)


def _inline(node: "SyntaxTreeNode") -> Content:
    match node.type:
        case "softbreak" | "hardbreak":
            return Content("\n")
        case "code_inline":
            return styles.plain(node.content, "$text-accent")
        case "text":
            return styles.plain(node.content)
    inner = Content.assemble(*map(_inline, node.children)).stylize(_INLINE.get(node.type, ""))
    target = str(node.attrs.get("href") or node.attrs.get("src") or "")
    return inner + styles.plain(f" ({target})", styles.MUTED) if target and target != inner.plain else inner


def table(rows: list[list[Content]], width: int) -> list[Content]:
    widths = [max(1, *(cell.cell_length for cell in column)) for column in zip(*rows, strict=True)]
    room = width - 2 * (len(widths) - 1)
    if room < 4 * len(widths):
        return [each for row in rows for each in styles.wrap(Content(" | ").join(row), width)]
    widths = [min(each, room) for each in widths]
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    lines: list[Content] = []
    for index, row in enumerate(rows):
        cells = [
            styles.wrap(cell if index else cell.stylize("bold"), size)
            for cell, size in zip(row, widths, strict=True)
        ]
        for depth in range(max(map(len, cells))):
            parts = (cell[depth] if depth < len(cell) else styles.BLANK for cell in cells)
            lines.append(Content("  ").join(map(styles.fit, parts, widths)))
        if not index:
            lines.append(Content.styled("  ".join("─" * size for size in widths), styles.FAINT))
    return lines

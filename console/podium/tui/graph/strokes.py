"""What a drawing is made of: lines of fixed strokes, with slots that are filled in when it is painted."""

from typing import Literal, NamedTuple

from podium.tui import styles
from podium.tui.graph.outline import Kind

UP, DOWN, LEFT, RIGHT = 1, 2, 4, 8

_LIGHT = " │││─╯╮┤─╰╭├─┴┬┼"
_DASHED = _LIGHT.replace("│", "╎").replace("─", "╌")
_HEAVY = " ┃┃┃━┛┓┫━┗┏┣━┻┳╋"
_STYLES: dict[Kind, str] = {
    "needs": "$foreground 65%",
    "next": "$text-primary",
    "on_fail": "$text-error",
    "loop": "$text-accent",
    "owns": styles.FAINT,
}


class Stroke(NamedTuple):
    text: str
    style: str = ""


class Slot(NamedTuple):
    node: str
    part: Literal["glyph", "row", "brief", "top", "facts", "note", "frame"]
    width: int
    offset: int = 0
    """For a row, the cells before it; for a note, which."""
    text: str = ""
    """For a frame, its characters."""


Line = list[Stroke | Slot]


def width_of(line: Line) -> int:
    return sum(piece.width if isinstance(piece, Slot) else len(piece.text) for piece in line)


def mark(text: str, kind: Kind, faint: bool = False) -> Stroke:
    return Stroke(text, styles.FAINT if faint else _STYLES[kind])


def stroke(ways: int, kind: Kind, faint: bool = False, *, heavy: bool = False) -> Stroke:
    """The character that joins these directions. Kinds differ in shape as well as in colour."""
    shapes = _DASHED if kind == "on_fail" else _HEAVY if heavy and kind == "next" else _LIGHT
    return mark(shapes[ways], kind, faint)

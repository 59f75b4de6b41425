"""One row a node, with its edges in lanes beside it, as in a commit log. Any graph fits.

✓       plan          An edge comes into a node from above or from its side, and leaves it downward.
├─✓─╮   first         Three or more nodes that feed the same steps share one lane,
├─●─┤   second        so that a wide fan-out stays narrow.
╰─●─┤   third
○───╯   merge
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count, islice

from podium.tui.graph.outline import Group, Link, Node
from podium.tui.graph.strokes import DOWN, LEFT, RIGHT, UP, Line, Slot, Stroke, mark, stroke, width_of

_SHARED = 3
_GAP = Stroke(" ")
_LEAST_LABEL = 20

_Lane = dict[str, Link]
"""The edges that a lane still carries, by target."""


@dataclass(slots=True)
class _Row:
    node: Node
    cells: Line
    below: Line
    """The lanes that go on under it."""
    chained: bool = False
    """It hangs straight from the row above, so that its edge takes no cell."""


def draw(root: Node, width: int, *, spaced: bool = False) -> list[Line]:
    """With `spaced`, a line is added wherever an edge would otherwise take no cell."""
    head: Line = [Slot(root.id, "glyph", 1), _GAP, Slot(root.id, "row", width - 2, 2)]
    return [head, *(nested(root.inner, [], width, spaced=spaced) if root.inner else ())]


def nested(
    group: Group, before: Line, width: int, *, spaced: bool = False, owned: bool = True, brief: bool = False
) -> list[Line]:
    rows = _rows(group, (owned and not group.loops) or _roots(group) > 1)
    _add_loops(rows, group)
    indent = width_of(before)
    room = max(2, min(width - indent - _LEAST_LABEL, width // 2))
    size = min(max(len(row.cells) for row in rows), room)
    lines: list[Line] = []
    for index, row in enumerate(rows):
        if spaced and row.chained and not rows[index - 1].node.inner:
            lines.append([*before, *_fitted(rows[index - 1].below, size)])
        label = Slot(row.node.id, "brief" if brief else "row", width - indent - size, indent + size)
        lines.append([*before, *_fitted(row.cells, size), label])
        if row.node.inner:
            under = [*before, *_fitted(row.below, size)][: max(0, width - _LEAST_LABEL)]
            lines += nested(row.node.inner, under, width, spaced=spaced, brief=brief)
    return lines


def _roots(group: Group) -> int:
    return len(group.nodes) - len({link.target for link in group.links})


def _fitted(cells: Line, size: int) -> Line:
    """Cut off the lanes that do not fit. The node always stays."""
    if all(cell == _GAP for cell in cells[size - 1 :]):
        return [*cells[:size], *[_GAP] * (size - len(cells))]
    node = next((cell for cell in cells[size - 2 :] if isinstance(cell, Slot)), None)
    return [*cells[: size - 2], node or mark("┊", "owns"), _GAP]


def _rows(group: Group, owned: bool) -> list[_Row]:
    onward: dict[str, _Lane] = {node.id: {} for node in group.nodes}
    for link in group.links:
        onward[link.source][link.target] = link
    fed = {link.target for link in group.links}
    shared = Counter(_destinations(lane) for lane in onward.values() if lane)
    roots = {node.id: Link("", node.id, "owns") for node in group.nodes if node.id not in fed}
    lanes: dict[int, _Lane] = {0: roots} if owned else {}
    rows: list[_Row] = []
    above = -1
    for node in group.nodes:
        out = onward[node.id]
        into = {column: lane.pop(node.id) for column, lane in lanes.items() if node.id in lane}
        pooled = bool(out) and shared[_destinations(out)] >= _SHARED
        column = _column(lanes, into, above, int(owned), apart=pooled)
        begun = set(lanes)
        lanes = {at: lane for at, lane in lanes.items() if lane}
        joined = dict(into)
        if pooled and all(at <= column for at in into):
            twins = (at for at in lanes if at > column and _destinations(lanes[at]) == _destinations(out))
            pool = next(twins, None) or next(at for at in count(column + 1) if at not in lanes)
            lanes.setdefault(pool, out)
            joined[pool] = next(iter(out.values()))
        elif out:
            lanes[column] = out
        cells = _cells(node, column, joined, begun, lanes)
        if any(at > column and at in lanes for at in into):
            cells[2 * column + 1] = mark("◂", into[max(into)].kind, into[max(into)].faint)
        rows.append(_Row(node, cells, _passing(lanes), column == above and column in into))
        above = column
    return rows


def _destinations(lane: _Lane) -> frozenset[tuple[str, str]]:
    return frozenset((link.target, link.kind) for link in lane.values())


def _column(lanes: dict[int, _Lane], into: dict[int, Link], above: int, first: int, *, apart: bool) -> int:
    """The leftmost place that is clear. Right under a node means "after it", unless fed from the left."""
    leftmost = min(into, default=first)
    for column in count(first):
        if column not in lanes:
            if column != above or leftmost < column:
                return column
        elif not lanes[column] and into[column].kind in ("needs", "next"):
            straight = column == above and leftmost == column
            if straight or (column != above and not (apart and len(into) == 1)):
                return column
    raise AssertionError


def _passing(lanes: dict[int, _Lane]) -> Line:
    cells: Line = []
    for at in range(max(lanes, default=-1) + 1):
        cells += [_along(lanes[at]) if at in lanes else _GAP, _GAP]
    return cells


def _along(lane: _Lane) -> Stroke:
    links = islice(lane.values(), _SHARED)
    link = min(links, key=lambda each: (each.faint, each.kind == "on_fail"))
    return stroke(UP | DOWN, link.kind, link.faint, heavy=True)


def _cells(
    node: Node, column: int, joined: dict[int, Link], begun: set[int], lanes: dict[int, _Lane]
) -> Line:
    low, high = min([column, *joined]), max([column, *joined])
    cells: Line = []
    for at in range(max([high, *lanes]) + 1):
        # Between lanes, a line looks like the nearest edge that runs along it toward the node.
        outer = [x for x in joined if (x <= at if at < column else x > at)]
        link = joined[max(outer) if at < column else min(outer)] if outer else None
        across = stroke(LEFT | RIGHT, link.kind, link.faint, heavy=True) if link else _GAP
        if at == column:
            cells.append(Slot(node.id, "glyph", 1))
        elif at in joined:
            ways = UP * (at in begun) | DOWN * (at in lanes) | LEFT * (at > low) | RIGHT * (at < high)
            cells.append(stroke(ways, joined[at].kind, joined[at].faint, heavy=True))
        else:
            cells.append(_along(lanes[at]) if at in lanes else across)
        cells.append(across)
    return cells


def _add_loops(rows: list[_Row], group: Group) -> None:
    """Draw each backward edge as a bracket in the left margin, with an arrow at its target."""
    place = {row.node.id: index for index, row in enumerate(rows)}
    margins: list[dict[int, str]] = []
    for loop in group.loops:
        top, bottom = sorted((place[loop.target], place[loop.source]))
        span = range(top, bottom + 1)
        margin = next((each for each in margins if each.keys().isdisjoint(span)), None)
        if margin is None:
            margins.append(margin := {})
        margin |= dict.fromkeys(span, "│ ") | ({top: "╭▸", bottom: "╰─"} if top < bottom else {top: "↺ "})
    for margin in margins:
        for index, row in enumerate(rows):
            text = margin.get(index, "  ")
            if text[1] != " ":
                blank = next(at for at, cell in enumerate(row.cells) if cell != _GAP)
                row.cells[:blank] = [mark("─", "loop")] * blank
            row.cells[:0] = [_GAP if char == " " else mark(char, "loop") for char in text]
            row.below[:0] = [mark("│", "loop") if text[0] in "╭│" else _GAP, _GAP]

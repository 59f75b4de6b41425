"""Draws a graph as layers of boxes joined by arrows, if there is room."""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean

from podium.tui.graph import lanes
from podium.tui.graph.outline import Group, Kind, Link, Node
from podium.tui.graph.strokes import DOWN, LEFT, RIGHT, UP, Line, Slot, Stroke, mark, stroke

MOST_NODES = 24
_NARROWEST, _WIDEST = 22, 32


@dataclass(eq=False, slots=True)
class _Place:
    """A box; or, without a node, an edge that passes through the layer."""

    node: Node | None
    above: list["_Place"] = field(default_factory=list)
    link: Link | None = None
    x: int = 0
    y: int = 0
    width: int = 1

    @property
    def middle(self) -> int:
        return self.x + self.width // 2


@dataclass(eq=False, slots=True)
class _Bus:
    """Edges of one kind that share a line: every source joins every target in the next layer."""

    kind: Kind
    faint: bool
    sources: list[_Place]
    targets: list[_Place]
    tops: list[int] = field(default_factory=list)
    bottoms: list[int] = field(default_factory=list)


_Hop = tuple[_Place, _Place, Link]
_Canvas = dict[tuple[int, int], Stroke | Slot]
"""By row and column."""


def draw(group: Group, width: int) -> list[Line] | None:
    """Draw the graph, or return None if it is too wide or too tangled for boxes."""
    if len(group.nodes) > MOST_NODES:
        return None
    layers, hops = _layers(group)
    if not _spread(layers, width - (2 * len(group.loops) + 1 if group.loops else 0)):
        return None
    places = {place.node.id: place for layer in layers for place in layer if place.node}
    canvas: _Canvas = {}
    y = 0
    for layer, onward in zip(layers, hops, strict=True):
        buses = _buses(onward)
        tracks = _tracks(buses)
        if tracks is None:
            return None
        bodies = [_box(place.node, place.width) if place.node else [] for place in layer]
        height = max(map(len, bodies))
        for place, body in zip(layer, bodies, strict=True):
            place.y = y
            _put(canvas, place, body)
        ends = {place: y + len(body) for place, body in zip(layer, bodies, strict=True)}
        y += height
        arrows = y + max(tracks.values(), default=-1) + 1
        for bus in buses:
            _wire(canvas, bus, ends, y + tracks.get(bus, 0), arrows)
        y = arrows + bool(buses)
    for index, loop in enumerate(group.loops):
        edge = max(place.x + place.width for layer in layers for place in layer) + 2 + 2 * index
        if not _loop(canvas, places[loop.source], places[loop.target], edge):
            return None
    return _lines(canvas, y)


def _layers(group: Group) -> tuple[list[list[_Place]], list[list[_Hop]]]:
    depth: dict[str, int] = {}
    for node in group.nodes:
        depth[node.id] = max((depth[e.source] + 1 for e in group.links if e.target == node.id), default=0)
    layers: list[list[_Place]] = [[] for _ in range(max(depth.values()) + 1)]
    hops: list[list[_Hop]] = [[] for _ in layers]
    places = {node.id: _Place(node) for node in group.nodes}
    passing: list[tuple[int, _Place]] = []
    for link in group.links:
        through = [_Place(None, link=link) for _ in range(depth[link.source] + 1, depth[link.target])]
        passing += enumerate(through, depth[link.source] + 1)
        path = [places[link.source], *through, places[link.target]]
        for level, (upper, lower) in enumerate(pairwise(path), depth[link.source]):
            hops[level].append((upper, lower, link))
            lower.above.append(upper)
    for level, place in (*passing, *((depth[name], place) for name, place in places.items())):
        layers[level].append(place)
    return layers, hops


def _spread(layers: list[list[_Place]], width: int) -> bool:
    """Size the boxes, and put each as near as possible to its predecessors."""
    size = _WIDEST
    for layer in layers:
        boxes = sum(place.node is not None for place in layer)
        size = min(size, (width + 1 - 3 * (len(layer) - boxes)) // boxes - 1)
    if size < _NARROWEST:
        return False
    for layer in layers:
        wanted = {p: fmean([q.middle for q in p.above] or [width // 2]) for p in layer}
        layer.sort(key=wanted.__getitem__)
        for place in layer:
            place.width = size if place.node else 1
        needed = sum(place.width + 1 for place in layer) - 1
        gap = 1 + min(2, (width - needed) // max(1, len(layer) - 1))
        x = 0
        for place in layer:
            place.x, x = x, x + place.width + gap
        # A passing edge stays straight if it can, so that the main path is not bent around a side branch.
        anchors = [place for place in layer if not place.node][:1] or layer
        shift = round(fmean(wanted[place] - place.middle for place in anchors))
        for place in layer:
            place.x += max(0, min(shift, width - x + gap))
    return True


def _buses(hops: list[_Hop]) -> list[_Bus]:
    fans: dict[tuple[_Place, Kind, bool], list[_Place]] = defaultdict(list)
    for upper, lower, link in hops:
        fans[upper, link.kind, link.faint].append(lower)
    merged: dict[tuple[frozenset[_Place], Kind, bool], _Bus] = {}
    for (upper, kind, faint), targets in fans.items():
        merged.setdefault((frozenset(targets), kind, faint), _Bus(kind, faint, [], targets)).sources.append(
            upper
        )
    buses = list(merged.values())
    for place in dict.fromkeys(upper for upper, _, _ in hops):
        leaving = [(fmean(p.middle for p in bus.targets), bus) for bus in buses if place in bus.sources]
        for bus, x in _ports(place, leaving):
            bus.tops.append(x)
    for place in dict.fromkeys(lower for _, lower, _ in hops):
        arriving = [(fmean(bus.tops), bus) for bus in buses if place in bus.targets]
        for bus, x in _ports(place, arriving):
            bus.bottoms.append(x)
    return buses


def _ports(place: _Place, buses: list[tuple[float, _Bus]]) -> list[tuple[_Bus, int]]:
    """Pick the column where each bus meets a box: straight on if possible, else on its target's side."""
    ordered = sorted(buses, key=lambda pair: pair[0])
    step = min(6, (place.width - 4) // (2 * len(ordered) - 2 or 1))
    centre = min(range(len(ordered)), key=lambda index: abs(ordered[index][0] - place.middle))
    return [(bus, place.middle + (index - centre) * step) for index, (_, bus) in enumerate(ordered)]


def _tracks(buses: list[_Bus]) -> dict[_Bus, int] | None:
    """Give each bending bus a row. One that leaves a column goes above one that enters it."""
    bent = [bus for bus in buses if len({*bus.tops, *bus.bottoms}) > 1]
    over = {bus: [b for b in bent if b is not bus and set(b.tops) & set(bus.bottoms)] for bus in bent}
    columns = [[x for bus in buses for x in bus.tops], [x for bus in buses for x in bus.bottoms]]
    if any(len(set(each)) < len(each) for each in columns):
        return None
    try:
        ordered = list(TopologicalSorter(over).static_order())
    except CycleError:
        return None
    tracks: dict[_Bus, int] = {}
    for bus in ordered:
        taken = {track for other, track in tracks.items() if _span(other) & _span(bus)}
        track = max((tracks[other] + 1 for other in over[bus]), default=0)
        while track in taken:
            track += 1
        tracks[bus] = track
    return tracks


def _span(bus: _Bus) -> set[int]:
    return set(range(min(bus.tops + bus.bottoms), max(bus.tops + bus.bottoms) + 1))


def _box(node: Node, width: int) -> list[Line]:
    inside: list[Line] = [[Slot(node.id, "facts", width - 4)]]
    inside += [[Slot(node.id, "note", width - 4, index)] for index in range(node.notes)]
    inside += lanes.nested(node.inner, [], width - 4, brief=True) if node.inner else []
    left, right = Slot(node.id, "frame", 2, text="│ "), Slot(node.id, "frame", 2, text=" │")
    foot: Line = [Slot(node.id, "frame", 1, text=char) for char in f"╰{'─' * (width - 2)}╯"]
    return [[Slot(node.id, "top", width)], *([left, *line, right] for line in inside), foot]


def _put(canvas: _Canvas, place: _Place, body: list[Line]) -> None:
    for y, line in enumerate(body, place.y):
        x = place.x
        for piece in line:
            canvas[y, x] = piece
            x += piece.width if isinstance(piece, Slot) else 1


def _wire(canvas: _Canvas, bus: _Bus, ends: dict[_Place, int], track: int, arrows: int) -> None:
    ways: dict[tuple[int, int], int] = defaultdict(int)
    low, high = min(_span(bus)), max(_span(bus))
    for x in range(low, high + 1):
        ways[track, x] |= LEFT * (x > low) | RIGHT * (x < high)
    for x in bus.tops:
        source = next(place for place in bus.sources if place.x <= x < place.x + place.width)
        if source.node:
            canvas[ends[source] - 1, x] = Slot(
                source.node.id, "frame", 1, text="┰" if bus.kind == "next" else "┬"
            )
        for y in range(ends[source], track + 1):
            ways[y, x] |= UP | DOWN * (y < track)
    for x in bus.bottoms:
        for y in range(track, arrows + 1):
            ways[y, x] |= DOWN | UP * (y > track)
    for cell, joined in ways.items():
        # Where two buses cross, the upright one is unbroken.
        if cell not in canvas or joined & (UP | DOWN):
            canvas[cell] = stroke(joined, bus.kind, bus.faint, heavy=True)
    for x in bus.bottoms:
        if any(place.node and place.x <= x < place.x + place.width for place in bus.targets):
            canvas[arrows, x] = mark("▼", bus.kind, bus.faint)


def _loop(canvas: _Canvas, source: _Place, target: _Place, edge: int) -> bool:
    """Draw a backward edge up the right margin. Returns False if a box is in its way."""
    ends = ((source.y + 1, source.x + source.width, "╯"), (target.y, target.x + target.width, "╮"))
    for y, start, corner in ends:
        if any(isinstance(canvas.get((y, x)), Slot) for x in range(start, edge)):
            return False
        for x in range(start, edge):
            canvas.setdefault((y, x), mark("─", "loop"))
        canvas[y, edge] = mark(corner, "loop")
    canvas[target.y, target.x + target.width] = mark("◀", "loop")
    for y in range(target.y + 1, source.y + 1):
        canvas[y, edge] = mark("│", "loop")
    return True


def _lines(canvas: _Canvas, height: int) -> list[Line]:
    lines: list[Line] = [[] for _ in range(height)]
    reached = [0] * height
    for (y, x), piece in sorted(canvas.items(), key=lambda item: item[0]):
        lines[y] += [Stroke(" " * (x - reached[y])), piece] if x > reached[y] else [piece]
        reached[y] = x + (piece.width if isinstance(piece, Slot) else 1)
    return lines

"""The drawings are read back, as a person would read them, and must give the graph that was drawn."""

from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.graph import Shape
from podium.core.steps import StepSpec
from podium.tui.graph import boxes, lanes
from podium.tui.graph.outline import Node, of_steps
from podium.tui.graph.preview import plan_preview
from podium.tui.graph.strokes import Slot, width_of
from tests.support.story import DIAMOND, step

quick = settings(derandomize=True, deadline=None, max_examples=80, database=None)
DOWNWARD, UPWARD, RIGHTWARD, LEFTWARD = "│├┤┬┼╭╮", "│├┤┴┼╰╯", "─├┬┴┼╭╰", "─┤┬┴┼╮╯"


@st.composite
def graphs(draw, most):
    count = draw(st.integers(1, most))
    needs = [draw(st.sets(st.integers(0, n - 1), max_size=3)) if n else () for n in range(count)]
    return [
        StepSpec(step=f"s{n}", agent="a", needs=[f"s{m}" for m in sorted(x)]) for n, x in enumerate(needs)
    ]


def group_of(steps):
    return of_steps(Shape(steps), {spec.step: Node(spec.step) for spec in steps})


def edges_of(steps):
    return {(need, spec.step) for spec in steps for need in spec.needs}


def read_lanes(lines):
    carried, found, above = {}, set(), None
    for line in lines:
        x = next(at for at, cell in enumerate(line) if isinstance(cell, Slot))
        name, row = line[x].node, "".join(" " if isinstance(c, Slot) else c.text for c in line) + "  "
        left = [at for at in range(x) if row[at] in "├┼╰┴"]
        right = [at for at in range(x + 1, len(row)) if row[at] in "┤┼╯┴╮"]
        feeds = right if right and row[x + 1] != "◂" and row[right[-1]] in "┤╮" else []
        straight = [x] if x in carried and not (left and above == x) else []
        sources = {s for at in (*left, *straight, *([] if feeds else right)) for s in carried.get(at, ())}
        found |= {(source, name) for source in sources}
        carried = {at: held for at, held in carried.items() if row[at : at + 1] in set(DOWNWARD)}
        for at in feeds or [x]:
            carried[at] = {*carried.get(at, ()), name}
        above = x
    return found


@quick
@given(graphs(14))
def test_lanes_show_every_edge_and_no_other(steps):
    assert read_lanes(lanes.nested(group_of(steps), [], 200)) == edges_of(steps)


@quick
@given(graphs(40), st.integers(24, 80))
def test_lanes_fill_any_width_exactly_and_keep_every_node(steps, width):
    lines = lanes.draw(Node("root", group_of(steps)), width)
    assert {width_of(line) for line in lines} == {width}
    glyphs = [cell.node for line in lines for cell in line if isinstance(cell, Slot) and cell.part == "glyph"]
    assert sorted(glyphs) == sorted(["root", *(spec.step for spec in steps)])


def read_boxes(lines):
    cells, tops, outlets = {}, {}, []
    for y, line in enumerate(lines):
        x = 0
        for piece in line:
            if not isinstance(piece, Slot):
                cells |= {(y, x + at): char for at, char in enumerate(piece.text)}
            elif piece.part == "top":
                tops |= {(y, x + at): piece.node for at in range(piece.width)}
            elif piece.text == "┬":
                outlets.append((piece.node, y + 1, x))
            x += width_of([piece])
    found = set()
    for source, y, x in outlets:
        todo, seen = [(y, x)], set()
        while todo:
            y, x = cell = todo.pop()
            if cell not in seen:
                seen.add(cell)
                if cells[cell] == "▼":
                    found.add((source, tops[y + 1, x]))
                todo += [(y + 1, x)] * (cells[cell] in DOWNWARD)
                for way, chars in ((1, RIGHTWARD), (-1, LEFTWARD)):
                    to = x + way
                    while cells[cell] in chars and cells[y, to] == "│":
                        to += way
                    todo += [(y, to)] * (cells[cell] in chars)
    return found


@quick
@given(graphs(8), st.sampled_from([73, 110, 156]))
def test_boxes_show_every_edge_and_no_other(steps, width):
    if lines := boxes.draw(group_of(steps), width):
        assert max(map(width_of, lines)) <= width
        assert read_boxes(lines) == edges_of(steps)


def test_boxes_are_drawn_only_where_they_fit():
    group = group_of([StepSpec(**each) for each in DIAMOND])
    assert boxes.draw(group, 73) is not None
    assert boxes.draw(group, 36) is None


def test_a_plan_preview_has_a_line_a_step():
    assert plan_preview([StepSpec(**each) for each in DIAMOND], 60).plain.splitlines() == [
        "○   survey  researcher  Do the survey part.",
        "├─○ code    coder  check: pytest -q · Do the code part.",
        "○ │ docs    writer  Do the docs part.",
        "○─╯ review  reviewer  Do the review part.",
    ]


def test_a_plan_preview_shows_outside_text_as_typed_and_may_need_finished_steps():
    steps = [StepSpec(**step("调研 [/", "list[int]", "earlier") | {"task": "\x1b[2Jwipe " + "长" * 80})]
    shown = plan_preview(steps, 50)
    assert shown.plain.startswith("○ 调研 [/  list[int]  wipe 长")
    assert shown.cell_length <= 50

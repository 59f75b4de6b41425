"""A plan's graph, for the person who is asked to approve it."""

from collections.abc import Sequence

from rich.cells import cell_len
from textual.content import Content

from podium.core.graph import Shape, with_reviews
from podium.core.steps import StepSpec
from podium.tui import styles
from podium.tui.graph import lanes
from podium.tui.graph.labels import Label, paint
from podium.tui.graph.outline import Node, of_steps
from podium.tui.graph.strokes import Slot


def plan_preview(steps: Sequence[StepSpec], width: int) -> Content:
    """One line a step: its edges, name, agent, safeguards and task."""
    if not steps:
        return styles.BLANK
    shape = Shape(with_reviews(steps)[0])
    labels = {name: _label(spec) for name, spec in shape.steps.items()}
    lines = lanes.nested(of_steps(shape, {name: Node(name) for name in labels}), [], width, owned=False)
    rows = (piece for line in lines for piece in line if isinstance(piece, Slot) and piece.part == "row")
    column = max(row.offset + cell_len(row.node) for row in rows) + 2
    return Content("\n").join(
        paint(line, labels.__getitem__, column, figures=False).rstrip() for line in lines
    )


def _label(spec: StepSpec) -> Label:
    said = (
        "checkpoint" if spec.approve else "",
        f"check: {spec.check}" if spec.check else "",
        f"review: {spec.review}" if spec.review else "",
        spec.task or "",
    )
    return Label(spec.step, spec.agent or spec.tool or spec.flow or "you", doing=styles.dotted(said))

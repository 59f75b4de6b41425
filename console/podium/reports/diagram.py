"""A turn's tasks as flat nodes and edges, for the exports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple

from podium.core.state import State, Task


class Arrow(NamedTuple):
    source: str
    target: str
    kind: Literal["needs", "next", "on_fail", "loop", "owns"]


@dataclass
class Diagram:
    tasks: list[Task] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    def depths(self) -> dict[str, int]:
        """Each task's layer, which is one below its lowest predecessor."""
        sources: dict[str, list[str]] = {task.id: [] for task in self.tasks}
        for arrow in self.arrows:
            if arrow.kind != "loop":
                sources[arrow.target].append(arrow.source)
        depths: dict[str, int] = {}
        for name in TopologicalSorter(sources).static_order():
            depths[name] = max((depths[source] + 1 for source in sources[name]), default=0)
        return depths


def diagrams(state: State) -> Iterator[Diagram]:
    """A diagram for each turn with several tasks. A looped step is drawn as its latest visit."""
    for turn in (state.tasks[name] for name in state.turns):
        if turn.children:
            diagram = Diagram([turn])
            _add_parts(state, turn, turn, diagram)
            yield diagram


def _add_parts(state: State, task: Task, owner: Task, diagram: Diagram) -> None:
    parts = [state.tasks[name] for name in task.children if state.tasks[name].role != "step"]
    if graph := task.graph:
        ids = graph.current
        for step, edges in graph.shape.incoming.items():
            arrows = [Arrow(ids[edge.source], ids[step], edge.kind) for edge in edges]
            diagram.arrows += arrows or [Arrow(owner.id, ids[step], "owns")]
        diagram.arrows += [Arrow(ids[x.edge.source], ids[x.edge.target], "loop") for x in graph.shape.loops]
        parts[:0] = [state.tasks[name] for name in ids.values()]
    for part in parts:
        if part.role == "plan":
            _add_parts(state, part, owner, diagram)
            continue
        diagram.tasks.append(part)
        if part.role != "step":
            diagram.arrows.append(Arrow(owner.id, part.id, "owns"))
        _add_parts(state, part, part, diagram)


def caption(state: State, task: Task) -> str:
    """A node's second line."""
    graph = state.graph_of(task)
    visits = graph.visits[task.step] if graph else 1
    said = (
        task.doer * (task.doer != task.step),
        task.status,
        "remote" * task.remote,
        f"rework {task.round}" * bool(task.round),
        f"attempt {task.attempt}" * (task.attempt > 1),
        f"visit {visits}" * (visits > 1),
    )
    return " · ".join(filter(None, said))

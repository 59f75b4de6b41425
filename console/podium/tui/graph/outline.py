"""The structure that is drawn: nodes, the edges between them, and the work nested in each.

Outlines compare by value, so a drawing is kept for as long as its outline is unchanged.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from podium.core.graph import Shape
from podium.core.placement import merge_status
from podium.core.state import State, Task

Kind = Literal["needs", "next", "on_fail", "loop", "owns"]

_KEPT_OPEN = 8
"""Finished work with more parts than this starts folded."""


class Link(NamedTuple):
    source: str
    target: str
    kind: Kind
    faint: bool = False
    """The run did not go this way."""


class Node(NamedTuple):
    id: str
    inner: "Group | None" = None
    hidden: int = 0
    """Parts that are folded away."""
    notes: int = 0


class Group(NamedTuple):
    nodes: tuple[Node, ...]
    """Each comes after those that it waits for."""
    links: tuple[Link, ...] = ()
    loops: tuple[Link, ...] = ()


def order(shape: Shape) -> list[str]:
    """Sort the nodes depth first, so that few edges are open at once."""
    waits = {name: len(edges) for name, edges in shape.incoming.items()}
    place = {name: index for index, name in enumerate(shape.steps)}
    ready = [name for name in reversed(shape.steps) if not waits[name]]
    ordered = []
    while ready:
        ordered.append(ready.pop())
        onward = sorted(shape.outgoing[ordered[-1]], key=lambda e: (e.kind == "on_fail", -place[e.target]))
        for edge in onward:
            waits[edge.target] -= 1
            if not waits[edge.target]:
                ready.append(edge.target)
    return ordered


def of_steps(shape: Shape, nodes: Mapping[str, Node], skipped: frozenset[str] = frozenset()) -> Group:
    """`nodes` and `skipped` are by step name."""
    links = {
        (edge.source, edge.target): Link(
            nodes[edge.source].id,
            nodes[edge.target].id,
            edge.kind,
            edge.source in skipped or edge.target in skipped,
        )
        for edges in shape.incoming.values()
        for edge in sorted(edges, key=lambda edge: edge.kind != "needs")
    }
    loops = (Link(nodes[loop.edge.source].id, nodes[loop.edge.target].id, "loop") for loop in shape.loops)
    return Group(tuple(nodes[name] for name in order(shape)), tuple(links.values()), tuple(loops))


class Note(NamedTuple):
    short: str
    text: str
    level: Literal["info", "warning"] = "info"


_MERGES = {
    "queued": Note("⋯", "⋯ queued to merge"),
    "merging": Note("⇥", "⇥ merging"),
    "conflicted": Note("≠", "≠ conflicted", "warning"),
    "failed": Note("≠", "≠ failed the merge's check", "warning"),
    "merged": Note("⎇", "⎇ merged"),
}


def notes(state: State, task: Task) -> list[Note]:
    """What a node says beyond its name, agent, state, time and tokens."""
    found = []
    if task.clash:
        found.append(Note("⚠", f"⚠ clash on {task.clash}", "warning"))
    if merge := merge_status(state, task):
        found.append(_MERGES[merge])
    if task.round:
        rounds = max(state.limits.rework + task.extra_rounds, task.round)
        found.append(Note(f"↻{task.round}", f"↻ rework {task.round}/{rounds}", "warning"))
    if task.attempt > 1:
        bound = f"/{task.spec.retries + 1}" if task.attempt <= task.spec.retries + 1 else ""
        found.append(Note(f"×{task.attempt}", f"attempt {task.attempt}{bound}", "warning"))
    graph = state.graph_of(task)
    if graph and graph.visits[task.step] > 1 and graph.current[task.step] == task.id:
        bounds = (loop.max_visits for loop in graph.shape.loops if task.step in loop.body)
        visit, most = graph.visits[task.step], next(bounds, None) or 0
        found.append(Note(f"#{visit}", f"visit {visit}" + (f"/{most}" if visit <= most else "")))
    if task.remote:
        found.append(Note("⇄", "⇄ remote, opaque"))
    if task.worker:
        found.append(Note("", f"on {task.worker}"))
    return found


def of_task(state: State, task: Task, folds: Mapping[str, bool], earlier: Sequence[Task] = ()) -> Node:
    """`folds` holds what the user folded or unfolded. `earlier` is a looped step's past visits."""
    note_count = len(notes(state, task))
    owner = plan_of(state, task) or task
    parts = len(owner.graph.current if owner.graph else _children(state, owner)) + len(earlier)
    if not parts:
        return Node(task.id, notes=note_count)
    tidy = bool(task.parent and task.end and parts > _KEPT_OPEN) or parts == len(earlier)
    if folds.get(task.id, tidy):
        return Node(task.id, hidden=parts, notes=note_count)
    before = tuple(of_task(state, each, folds) for each in earlier)
    children = _children(state, owner)
    beside = tuple(of_task(state, child, folds) for child in children if child.role != "step")
    steps = _steps(state, owner, children, folds) if owner.graph else Group(())
    return Node(task.id, steps._replace(nodes=before + steps.nodes + beside), notes=note_count)


def plan_of(state: State, task: Task) -> Task | None:
    """The plan that is all of a task's work. Its steps are drawn as the task's own."""
    children = _children(state, task) if task.kind == "agent" else ()
    return children[0] if len(children) == 1 and children[0].role == "plan" else None


def _children(state: State, task: Task) -> list[Task]:
    """A merge is shown as a note on its step, and a setup only while it lasts."""
    children = (state.tasks[name] for name in task.children)
    return [each for each in children if each.role != "merge" and not (each.role == "setup" and each.end)]


def _steps(state: State, owner: Task, children: list[Task], folds: Mapping[str, bool]) -> Group:
    graph = owner.graph
    assert graph is not None
    earlier: dict[str, list[Task]] = {}
    for child in children:
        if child.role == "step" and graph.current[child.step] != child.id and child.end != "skipped":
            earlier.setdefault(child.step, []).append(child)
    tasks = {step: state.tasks[name] for step, name in graph.current.items()}
    nodes = {step: of_task(state, task, folds, earlier.get(step, ())) for step, task in tasks.items()}
    return of_steps(graph.shape, nodes, frozenset(s for s, task in tasks.items() if task.skip == "branch"))

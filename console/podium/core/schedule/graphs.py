"""Control flow inside a graph: which edges were taken, when a loop repeats, and the graph's result."""

import json
from typing import Literal

from podium.core import events as ev
from podium.core.graph import Edge, Loop
from podium.core.state import Graph, State, Task
from podium.core.templates import parse_data
from podium.core.text import as_data, clip

_REPORT_CHARS = 240_000

Signal = Literal["taken", "untaken", "diverted", "blocked"]


def _task(state: State, graph: Graph, step: str) -> Task:
    return state.tasks[graph.current[step]]


def signal(state: State, graph: Graph, edge: Edge) -> Signal:
    """What an ended step sends along one of its edges."""
    source = _task(state, graph, edge.source)
    if edge.kind == "on_fail":
        return "taken" if source.end == "failed" else "untaken"
    if source.end == "completed" or source.skip == "condition":
        return "taken"
    if source.end == "failed" and source.spec.on_fail:
        # An implied review has edges of its own to the steps that need this one.
        return "diverted" if edge.kind == "needs" and source.spec.on_fail not in graph.implied else "untaken"
    return "untaken" if source.skip == "branch" else "blocked"


def _region(graph: Graph, loop: Loop) -> set[str]:
    return graph.shape.descendants(loop.edge.target) & graph.shape.tangles[loop.edge.target]


def _wanted(state: State, graph: Graph, loop: Loop) -> bool:
    """The loop's edge was taken, and the pass that took it is over."""
    source = _task(state, graph, loop.edge.source)
    if source.end in (None, "skipped") or signal(state, graph, loop.edge) != "taken":
        return False
    steps = [_task(state, graph, step) for step in _region(graph, loop)]
    return all(task.end and not _unhandled(task) for task in steps)


def _spent(graph: Graph, loop: Loop) -> bool:
    return graph.visits[loop.edge.target] >= (loop.max_visits or 1)


def _unhandled(task: Task) -> bool:
    return task.end == "cancelled" or (task.end == "failed" and not task.spec.on_fail)


def entry(state: State, graph: Graph, task: Task) -> Literal["wait", "run", "branch", "blocked"]:
    """Whether a step runs. It waits for all its edges, and for any loop that it comes after."""
    shape = graph.shape
    edges = shape.incoming[task.step]
    if not all(_task(state, graph, edge.source).end for edge in edges):
        return "wait"
    before = {shape.tangles[e.source] for e in edges if e.source in shape.tangles} - {
        shape.tangles.get(task.step)
    }
    for tangle in before:
        loops = [loop for loop in shape.loops if loop.edge.source in tangle and _wanted(state, graph, loop)]
        if not all(_task(state, graph, step).end for step in tangle) or not all(
            _spent(graph, x) for x in loops
        ):
            return "wait"
        if not all(loop.counted for loop in loops):
            return "blocked"
    signals = [(edge.kind, signal(state, graph, edge)) for edge in edges]
    if any(sent == "blocked" for _, sent in signals):
        return "blocked"
    if task.looped_from or not signals:
        return "run"
    if control := [sent for kind, sent in signals if kind != "needs"]:
        return "run" if "taken" in control else "branch"
    needs = {sent for _, sent in signals}
    return "run" if "taken" in needs and "diverted" not in needs else "branch"


def advance(state: State, owner: Task) -> list[ev.Event]:
    graph = owner.graph
    assert graph is not None
    wanted = [loop for loop in graph.shape.loops if _wanted(state, graph, loop)]
    for loop in wanted:
        if not _spent(graph, loop):
            region = _region(graph, loop)
            steps = tuple(spec.step for spec in graph.steps if spec.step in region)
            return [
                ev.LoopRepeated(task=owner.id, source=loop.edge.source, entry=loop.edge.target, steps=steps)
            ]
    if owner.open_children:
        return []
    tasks = [state.tasks[name] for name in graph.current.values()]
    failed = [task for task in tasks if _unhandled(task)]
    problems = [f"Step '{task.step}' {task.end}: {clip(task.result, 4000)}".rstrip(": ") for task in failed]
    problems += [
        f"The loop back to '{loop.edge.target}' used all {loop.max_visits} visits without reaching its exit."
        for loop in wanted
        if not loop.counted
    ]
    if graph.kind == "plan" and (problems or len(tasks) > 1):
        result = _report(tasks, ok=not problems)
    elif problems:
        result = "\n".join(problems)
    elif graph.kind == "each":
        done = [task.result for task in tasks if task.end == "completed"]
        result = json.dumps(
            [text if (data := parse_data(text)) is None else data for text in done], ensure_ascii=False
        )
    else:
        result = state.tasks[graph.last].result if graph.last else ""
    final = any(task.outcome is None or task.outcome.final for task in failed)
    return [ev.TaskAnswered(task=owner.id, ok=not problems, result=result, final=final)]


def _report(tasks: list[Task], *, ok: bool) -> str:
    share = max(1000, _REPORT_CHARS // len(tasks))
    parts = [
        as_data("step_result", clip(task.result, share), step=task.step, agent=task.doer, status=task.status)
        for task in tasks
    ]
    if ok:
        return "\n".join([*parts, "Every step is done. Merge the results into one answer for the user."])
    advice = (
        "Not every step was completed. Either plan the rest another way (new steps may need the completed ones, "
        "which do not run again), or tell the user plainly what was done and what was not."
    )
    return "\n".join([*parts, advice])

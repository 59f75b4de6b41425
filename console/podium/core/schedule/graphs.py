"""Control flow inside a graph: which edges were taken, when a loop repeats, and the graph's result."""

import json
from typing import Literal

from podium.core import events as ev
from podium.core.checkpoints import name_of
from podium.core.graph import Edge, Loop
from podium.core.schedule import best_of
from podium.core.schedule.values import as_item
from podium.core.state import Graph, State, Task
from podium.core.text import as_data, clip

_REPORT_CHARS = 240_000

Signal = Literal["taken", "untaken", "diverted", "blocked"]


def _task(state: State, graph: Graph, step: str) -> Task:
    return state.tasks[graph.current[step]]


def signal(state: State, graph: Graph, edge: Edge) -> Signal:
    """What an ended step sends along one of its edges."""
    source = _task(state, graph, edge.source)
    if source.end == "cancelled" or source.skip == "blocked":
        return "blocked"
    if edge.kind == "on_fail":
        return "taken" if source.end == "failed" else "untaken"
    if source.end == "completed" or source.skip == "condition":
        return "taken"
    if source.end == "failed" and source.spec.on_fail:
        # An implied review has edges of its own to the steps that need this one.
        return "diverted" if edge.kind == "needs" and source.spec.on_fail not in graph.implied else "untaken"
    return "untaken" if source.skip == "branch" else "blocked"


def _taken(state: State, graph: Graph, loop: Loop) -> bool:
    source = _task(state, graph, loop.edge.source)
    return source.end not in (None, "skipped") and signal(state, graph, loop.edge) == "taken"


def _spent(graph: Graph, loop: Loop) -> bool:
    return graph.passes.get(loop.edge.target, 1) >= (loop.max_visits or 1)


def _exhausted(state: State, graph: Graph, loop: Loop) -> bool:
    return not loop.counted and _spent(graph, loop) and _taken(state, graph, loop)


def _unhandled(task: Task) -> bool:
    return task.end == "cancelled" or (task.end == "failed" and not task.spec.on_fail)


def _standing(state: State, graph: Graph, body: frozenset[str]) -> Literal["open", "broken", "again", "over"]:
    """The progress of a loop's current pass, including the loops inside it."""
    tasks = [_task(state, graph, step) for step in body]
    if not all(task.end for task in tasks):
        return "open"
    loops = [loop for loop in graph.shape.loops if loop.edge.target in body]
    if any(_unhandled(task) or task.skip == "blocked" for task in tasks) or any(
        _exhausted(state, graph, loop) for loop in loops
    ):
        return "broken"
    return "again" if any(_taken(state, graph, x) and not _spent(graph, x) for x in loops) else "over"


def control(graph: Graph, step: str) -> list[Edge]:
    """The `next` and `on_fail` edges into a step. One from outside its loop counts in the first pass only."""
    edges = [edge for edge in graph.shape.incoming[step] if edge.kind != "needs"]
    return [edge for edge in edges if graph.opened[edge.source] >= graph.opened[step]] or edges


def entry(state: State, graph: Graph, task: Task) -> Literal["wait", "run", "branch", "blocked"]:
    """Whether a step runs. It waits for all its edges, and for any loop that it comes after."""
    shape = graph.shape
    edges = shape.incoming[task.step]
    if not all(_task(state, graph, edge.source).end for edge in edges):
        return "wait"
    left = {body for edge in edges for body in shape.enclosing[edge.source] if task.step not in body}
    loops = {_standing(state, graph, body) for body in left}
    if loops & {"open", "again"}:
        return "wait"
    signals = {edge: signal(state, graph, edge) for edge in edges}
    if any(edge.kind == "on_fail" and sent == "taken" for edge, sent in signals.items()):
        # One step's failure is still handled when another that shares the handler never ran.
        signals = {edge: sent for edge, sent in signals.items() if edge.kind != "on_fail" or sent == "taken"}
    if "broken" in loops or "blocked" in signals.values():
        return "blocked"
    if task.looped_from or not signals:
        return "run"
    if sent := {signals.get(edge) for edge in control(graph, task.step)}:
        return "run" if "taken" in sent else "branch"
    return "run" if "taken" in signals.values() and "diverted" not in signals.values() else "branch"


def advance(state: State, owner: Task) -> list[ev.Event]:
    graph = owner.graph
    assert graph is not None
    if graph.kind == "best":
        return best_of.advance(state, owner, overruled=overruled(state, owner))
    for loop in graph.shape.loops:
        wanted = _taken(state, graph, loop) and not _spent(graph, loop)
        if wanted and _standing(state, graph, loop.body) == "again":
            steps = tuple(spec.step for spec in graph.steps if spec.step in loop.body)
            return [
                ev.LoopRepeated(task=owner.id, source=loop.edge.source, entry=loop.edge.target, steps=steps)
            ]
    if owner.open_children:
        return []
    tasks = [state.tasks[name] for name in graph.current.values()]
    failed = [task for task in tasks if _unhandled(task)]
    problems = [f"Step {_named(task)} {task.end}: {clip(task.result, 4000)}".rstrip(": ") for task in failed]
    problems += [_gave_up(state, graph, loop) for loop in graph.shape.loops if _exhausted(state, graph, loop)]
    if graph.kind == "plan" and (problems or len(tasks) > 1):
        result = _report(tasks, ok=not problems)
    elif problems:
        result = "\n".join(problems)
    elif graph.kind == "each":
        items = [as_item(state, task) for task in tasks if task.end == "completed"]
        result = json.dumps(items, ensure_ascii=False)
    else:
        result = state.tasks[graph.last].result if graph.last else ""
    return [ev.TaskAnswered(task=owner.id, ok=not problems, result=result, final=overruled(state, owner))]


def _named(task: Task) -> str:
    return f"'{task.step}'" + (f" ({name_of(task.item[1])})" if task.item else "")


def overruled(state: State, owner: Task) -> bool:
    """Whether a person's decision, not the work itself, caused the failure, so it is not retried."""
    steps = (state.tasks[name] for name in owner.graph.current.values()) if owner.graph else ()
    return any(_decided(task) if task.end else overruled(state, task) for task in steps)


def _decided(task: Task) -> bool:
    fell_short = task.end == "failed" and task.outcome and not task.outcome.ok and not task.outcome.final
    return _unhandled(task) and not fell_short


def _gave_up(state: State, graph: Graph, loop: Loop) -> str:
    text = (
        f"The loop back to '{loop.edge.target}' used all {loop.max_visits} visits without reaching its exit."
    )
    tasks = (_task(state, graph, spec.step) for spec in graph.steps if spec.step in loop.body)
    causes = (
        f"Step '{each.step}' failed: {clip(each.result, 4000)}" for each in tasks if each.end == "failed"
    )
    return "\n".join([text, *causes])


def _report(tasks: list[Task], *, ok: bool) -> str:
    share = max(1000, _REPORT_CHARS // len(tasks))
    parts = [
        as_data("step_result", clip(task.result, share), step=task.step, agent=task.doer, status=task.status)
        for task in tasks
    ]
    if ok:
        return "\n".join([*parts, "Every step is done. Merge the results into one answer for the user."])
    advice = (
        "Not every step was completed. Either plan the rest another way (new steps may need the completed "
        "ones, which do not run again), or tell the user plainly what was done and what was not."
    )
    return "\n".join([*parts, advice])

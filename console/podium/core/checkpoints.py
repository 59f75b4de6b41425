"""The data that a checkpoint shows, and what a person's edit of it changes.

A request's `sources` maps each key of its `data` to where that part comes from: a task's id, or one of the
names below. The key is empty when one object is the whole of the data.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from podium.core import events as ev
from podium.core import schemas
from podium.core.limits import MAX_FAN_OUT
from podium.core.state import Graph, State, Task
from podium.core.templates import as_text
from podium.core.text import one_line

ARGUMENTS, ITEMS, ITEM, INPUT = "arguments", "items", "item", "input"
_NAMING = ("name", "id", "title", "key")


class Part(NamedTuple):
    label: str
    source: str
    value: Any


def combine(parts: Sequence[Part]) -> tuple[dict[str, Any] | None, dict[str, str]]:
    """A request's `data` and `sources`."""
    if len(parts) == 1 and isinstance(parts[0].value, dict):
        return parts[0].value, {"": parts[0].source}
    return {part.label: part.value for part in parts} or None, {part.label: part.source for part in parts}


def listing(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def name_of(item: Any) -> str:
    """An item in a few words: an object's name or id, or else its first field."""
    if isinstance(item, dict) and item:
        keys = {str(key).lower(): key for key in item}
        if named := next((keys[key] for key in _NAMING if key in keys), None):
            return one_line(as_text(item[named]), 60)
        first = next(iter(item))
        return one_line(f"{first} {as_text(item[first])}", 60)
    return one_line(as_text(item), 60)


def item_name(state: State, task: Task) -> str:
    """The names of the fan-out items that a task is part of, outermost first."""
    return " › ".join([name_of(each.item[1]) for each in state.lineage(task) if each.item][::-1])


def _parts(request: ev.RequestOpened, data: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((source, data[label] if label else data) for label, source in request.sources.items())


def _graph(state: State, task: Task) -> Graph:
    graph = state.graph_of(task)
    assert graph is not None
    return graph


def flaw(state: State, request: ev.RequestOpened, edited: dict[str, Any]) -> str | None:
    """Why the edited data cannot replace the checkpoint's own, or None if it can."""
    if request.data is None:
        return "This checkpoint has no data that can be edited. Approve it as it is, or reject it."
    if missing := [key for key in request.data if key not in edited]:
        return f"The edited data lacks '{missing[0]}'. Give all of it, with your changes."
    if "" not in request.sources and (extra := [key for key in edited if key not in request.sources]):
        return f"The data has no '{extra[0]}'. It has {', '.join(request.sources)}."
    for source, value in _parts(request, edited):
        if errors := _errors(state, state.tasks[request.task], source, value):
            return f"The edited data does not fit its schema. {'; '.join(errors)}."
    return None


def _errors(state: State, task: Task, source: str, value: Any) -> list[str]:
    graph, schema = _graph(state, task), None
    if source == ITEMS:
        schema = {"type": "array", "maxItems": MAX_FAN_OUT}
    elif source in (INPUT, ARGUMENTS):
        flow = graph.name if source == INPUT else task.spec.flow
        schema = graph.bundle.flows[flow].input_schema if graph.bundle and flow else None
    elif source != ITEM:
        return _result_errors(state, state.tasks[source], value)
    return schemas.errors(schema, value) if schema else []


def _result_errors(state: State, step: Task, value: Any) -> list[str]:
    schema, graph = step.spec.result_schema, step.graph
    if step.spec.for_each is not None:
        if not isinstance(value, list):
            return [f"the result of '{step.step}' must be a list"]
        return [error for item in value for error in schemas.errors(schema, item)] if schema else []
    if schema is None and graph and graph.kind == "flow" and graph.last:
        return _result_errors(state, state.tasks[graph.last], value)
    return schemas.errors(schema, value) if schema else []


def accept(state: State, request: ev.RequestOpened, edited: dict[str, Any]) -> None:
    """Put the approved data where it came from, so that every step which starts later gets it."""
    task, before = state.tasks[request.task], dict(_parts(request, request.data or {}))
    for source, value in _parts(request, edited):
        if source in (ARGUMENTS, ITEMS):
            # Kept even if unchanged: an edit at another checkpoint must not alter what was approved here.
            task.edits[source] = value
        elif value == before[source]:
            continue
        elif source == INPUT:
            _graph(state, task).input = value
        elif source == ITEM and task.item:
            task.item = (task.item[0], value)
        elif step := state.tasks.get(source):
            step.result, step.edited = as_text(value), True


def changes(before: Any, after: Any, place: str = "") -> Iterator[str]:
    """Each value that an edit changed, for the audit trail."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in dict.fromkeys([*before, *after]):
            yield from changes(before.get(key), after.get(key), f"{place}.{key}" if place else key)
    elif before != after:
        yield f"{place}: {one_line(as_text(before), 100)} → {one_line(as_text(after), 100)}"

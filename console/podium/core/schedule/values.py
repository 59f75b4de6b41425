"""Steps' results as the values that templates and fan-outs work with."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from podium.core import events as ev
from podium.core import schemas
from podium.core.calls import SHELL
from podium.core.state import Graph, State, Task
from podium.core.templates import parse_data
from podium.core.text import one_line


def _source(state: State, task: Task) -> Task:
    """The task that a step's result comes from: for a sub-flow, its last step."""
    graph = task.graph
    if task.edited or not graph:
        return task
    if task.chosen:
        return state.tasks[task.chosen.attempt]
    last = graph.last if _succeeded(task) and graph.kind == "flow" else None
    # A snapshot of the state may have left it out.
    return _source(state, state.tasks[last]) if last in state.tasks else task


def _succeeded(task: Task) -> bool:
    """Whether it completed, or has an answer that is still being verified."""
    return task.end == "completed" if task.end else bool(task.outcome and task.outcome.ok)


def _finish(state: State, task: Task) -> ev.CallFinished | None:
    """The end of the call that gave a step its result. A failed check gives a result of its own."""
    answered = (task.end or task.outcome) and not task.edited
    finish = state.calls[task.calls[0]].finish if answered and task.kind == "tool" and task.calls else None
    return finish if finish and (finish.status == "done") == _succeeded(task) else None


def _texts(state: State, step: Task) -> tuple[str, str]:
    """Its result, and the part of that which is data."""
    task = _source(state, step)
    finish = _finish(state, task)
    result = task.outcome.result if task.outcome and not task.end else task.result
    output = finish.output if finish and finish.output is not None else result
    # As in a shell's $(…): with its line end, a command's output would never equal a word.
    ends = "\n" if task.spec.tool == SHELL else ""
    return result.rstrip(ends), output.rstrip(ends)


def output_of(state: State, task: Task) -> str:
    """The part of a task's result that is data."""
    return _texts(state, task)[1]


def schema_of(state: State, task: Task) -> schemas.Schema | None:
    """The schema that the task's result fits: its own, or that of the step which the result comes from."""
    own = task.spec.result_schema
    if own is not None and task.spec.for_each is not None:
        return {"type": "array"}
    return _source(state, task).spec.result_schema if own is None else own


def data_of(state: State, task: Task) -> Any:
    """A task's result as a JSON value, or None. Where its schema asks for a string, plain text is one."""
    text, schema = output_of(state, task), schema_of(state, task)
    if schema is None:
        return parse_data(text)
    if not _succeeded(task):
        return None
    data, parts = parse_data(text), schemas.alternatives(schema, [schema])
    kinds = schemas.types(parts)
    if kinds == {"string"} and not isinstance(data, str):
        return text.strip()
    textual = "string" in kinds or any("enum" in part for part in parts)
    return text.strip() if textual and data is None and text.strip() != "null" else data


def misfits(state: State, task: Task) -> list[str]:
    """The ways in which a task's answer does not fit its own schema."""
    if (schema := task.spec.result_schema) is None:
        return []
    data, text = data_of(state, task), output_of(state, task)
    if data is None and text.strip() != "null":
        return [f"It is not JSON: {one_line(text, 200)!r}"]
    return schemas.errors(schema, data)


def as_item(state: State, task: Task) -> Any:
    """A result in a fan-out's list. A number that would not read back the same, as 1.10, stays text."""
    if schema_of(state, task) is not None:
        return data_of(state, task)
    _, text = _texts(state, task)
    data = parse_data(text)
    rounded = isinstance(data, float) and json.dumps(data) != text.strip()
    return text if data is None or rounded else data


class _Gap(NamedTuple):
    note: str
    marked: bool
    """The note is part of the result's text, so it is passed on with it."""


def _gaps(state: State, step: Task) -> Iterator[_Gap]:
    task = _source(state, step)
    if task.end != "completed":
        return
    if task.graph and task.graph.kind == "each":
        for name in task.graph.current.values():
            yield from _gaps(state, state.tasks[name])
    elif finish := _finish(state, task):
        if finish.blob and finish.result == task.result:
            yield _Gap("Only its start and its end were kept. Ask the tool for less", marked=False)
        elif finish.cut:
            yield _Gap(finish.cut, marked=True)


class _Fields(dict[str, Any]):
    def __init__(self, fields: dict[str, Any], on_read: Callable[[str], None]) -> None:
        super().__init__(fields)
        self._on_read = on_read

    def __getitem__(self, field: str) -> Any:
        self._on_read(field)
        return super().__getitem__(field)


class Steps(Mapping[str, Any]):
    """`steps` in a template. A result is parsed only if it is used."""

    def __init__(self, state: State, graph: Graph) -> None:
        self._state, self._graph = state, graph
        self._read: dict[str, set[str]] = {}

    def __getitem__(self, step: str) -> dict[str, Any]:
        task = self._state.tasks[self._graph.results.get(str(step)) or self._graph.current[str(step)]]
        result, output = _texts(self._state, task)
        data = data_of(self._state, task)
        fields = {"result": result, "output": output, "data": data, "status": task.status}
        return _Fields(fields, self._read.setdefault(task.id, set()).add)

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph.current)

    def __len__(self) -> int:
        return len(self._graph.current)

    def used(self) -> list[Task]:
        """The tasks whose results were read."""
        return [self._state.tasks[name] for name, fields in self._read.items() if fields != {"status"}]

    def forget(self) -> None:
        self._read.clear()

    def cut(self, within: str | None = None) -> str:
        """Why a result that was used is truncated. With `within`, only if the gap may be in that text."""
        for name, fields in self._read.items():
            task = self._state.tasks[name]
            for gap in () if fields == {"status"} else _gaps(self._state, task):
                if within is None or not gap.marked or "data" in fields or gap.note in within:
                    return f"The result of step '{task.step}' is not whole: {gap.note.strip('[].')}."
        return ""

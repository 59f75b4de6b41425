"""Steps' results as the values that templates and fan-outs work with."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from podium.core import events as ev
from podium.core.calls import SHELL
from podium.core.state import Graph, State, Task
from podium.core.templates import parse_data


def _source(state: State, task: Task) -> Task:
    """The task that a step's result comes from: for a sub-flow, its last step."""
    if task.chosen:
        return state.tasks[task.chosen.attempt]
    while task.end == "completed" and task.graph and task.graph.kind == "flow" and task.graph.last:
        task = state.tasks[task.graph.last]
    return task


def _finish(state: State, task: Task) -> ev.CallFinished | None:
    """The end of the call that gave a step its result. A failed check gives a result of its own."""
    finish = state.calls[task.calls[0]].finish if task.end and task.kind == "tool" and task.calls else None
    return finish if finish and (finish.status == "done") == (task.end == "completed") else None


def _texts(state: State, step: Task) -> tuple[str, str]:
    """Its result, and the part of that which is data."""
    task = _source(state, step)
    finish = _finish(state, task)
    output = finish.output if finish and finish.output is not None else task.result
    # As in a shell's $(…): with its line end, a command's output would never equal a word.
    ends = "\n" if task.spec.tool == SHELL else ""
    return task.result.rstrip(ends), output.rstrip(ends)


def as_item(state: State, task: Task) -> Any:
    """A result in a fan-out's list. A number that would not read back the same, as 1.10, stays text."""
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
        fields = {"result": result, "output": output, "data": parse_data(output), "status": task.status}
        return _Fields(fields, self._read.setdefault(task.id, set()).add)

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph.current)

    def __len__(self) -> int:
        return len(self._graph.current)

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

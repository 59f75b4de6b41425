"""Steps' results as the values that templates and fan-outs work with."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from podium.core.calls import SHELL
from podium.core.state import Graph, State, Task
from podium.core.templates import parse_data

_NARROW = "Narrow it, or use the shell."
# How each tool says that it left something out. A model reads that and asks for more; a flow cannot.
_CUTS = {
    SHELL: (r"^\[[\d,]+ bytes of output left out\]$", "Have it print less, or write to a file."),
    "files__read": (
        r"^\[(Lines \d+-\d+ of \d+|Line cut at [\d,]+ characters)(?=\. .*\]\Z)",
        "Raise its `limit`.",
    ),
    "files__list": (r"^\[Stopped (at|after) \d[^.]*", _NARROW),
    "files__search": (r"^\[Stopped (at|after) \d[^.]*", _NARROW),
    "database__query": (
        r'(?<=\A\{"truncated": ")[^."]+|\[cut; [\d,]+ characters in all\]',
        "Read it in parts, with LIMIT or substr().",
    ),
    "web__fetch": (r"^\[Characters \d+-\d+ of \d+(?=\. .*\]\Z)", "Give the page to an agent."),
}
_SPILLED = (r"^\[… [\d,]+ characters in all\.", "Ask the tool for less.")


def text_of(task: Task) -> str:
    """As in a shell's $(…): with its line end, a command's output would never equal a word."""
    return task.result.rstrip("\n") if task.spec.tool == SHELL else task.result


def as_item(task: Task) -> Any:
    """A result in a fan-out's list. A number that would not read back the same, as 1.10, stays text."""
    text = text_of(task)
    data = parse_data(text)
    rounded = isinstance(data, float) and json.dumps(data) != text.strip()
    return text if data is None or rounded else data


class Steps(Mapping[str, Any]):
    """`steps` in a template. A result is parsed only if it is used."""

    def __init__(self, state: State, graph: Graph) -> None:
        self._state, self._graph = state, graph
        self._used: dict[str, Task] = {}

    def __getitem__(self, step: str) -> dict[str, Any]:
        task = self._state.tasks[self._graph.results.get(str(step)) or self._graph.current[str(step)]]
        self._used[task.id] = task
        result = text_of(task)
        return {"result": result, "data": parse_data(result), "status": task.status}

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph.current)

    def __len__(self) -> int:
        return len(self._graph.current)

    def forget(self) -> None:
        self._used.clear()

    def cut(self, within: str | None = None) -> str:
        """Why a result that was used is not whole. With `within`, only if the gap shows in that text."""
        for task in self._used.values():
            if task.end != "completed" or task.kind != "tool":
                continue
            for pattern, advice in filter(None, (_CUTS.get(task.spec.tool or ""), _SPILLED)):
                note = re.search(pattern, task.result, re.MULTILINE)
                if note and (within is None or note[0] in within):
                    return f"The result of step '{task.step}' is not whole: {note[0].strip('[].')}. {advice}"
        return ""

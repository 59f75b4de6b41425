"""A person's rejection stands until a person who is shown it approves the same thing.

`State.rejections` maps a key for each thing that was rejected to a sentence that says by whom and why. The
keys stay the same across retries, passes of a loop, new plans and forks. Whatever has such a key waits for
a person, whatever `--yes`, the mode, an allow rule or a checkpoint's condition would have done.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from podium.core import events as ev
from podium.core.calls import SHELL, digest
from podium.core.record import once_each
from podium.core.state import Call, State, Task
from podium.core.templates import as_text
from podium.core.text import one_line

ASSUMED = "--yes"
_WARNING = "Approving this overrules that."
_GENERAL = ("files__", "shell__", "web__", "database__")
"""Tools that do too many different things for one rejection to speak for their other calls."""


@once_each
def _asked(turn: ev.Turn) -> str:
    return digest(turn.flow.main, turn.input) if turn.flow else digest(turn.text)


def _place(state: State, task: Task) -> list[Any]:
    """Where a task is in its flow or plan, whichever attempt or pass this is."""
    place: list[Any] = []
    for each in state.lineage(task):
        if each.role == "flow" and each.call in state.calls:
            return [*place, each.step, state.calls[each.call].arguments.get("input")]
        if each.began:
            return [*place, _asked(each.began.turn)]
        # An item is known by its value, as a list that is made again may have another order.
        place.append(["item", each.item[1]] if each.item else each.agent if each.call else each.step)
    return place


def _effect(tool: str, arguments: Mapping[str, Any]) -> str:
    # As text, since a step's arguments take the tool's types only after its checkpoint.
    texts = {key: value if isinstance(value, dict) else as_text(value) for key, value in arguments.items()}
    return digest("call", tool, texts.get("command") if tool == SHELL else texts)


def _step_keys(state: State, task: Task) -> list[str]:
    keys, graph = [digest("step", _place(state, task))], state.graph_of(task)
    if graph and graph.kind == "plan":
        keys.append(digest("task", task.spec.task))
    return keys


def _call_keys(state: State, call: Call) -> list[str]:
    keys, task = [_effect(call.tool, call.arguments)], state.tasks[call.task]
    if call.proposed is not None and not call.edits:
        keys.append(_effect(call.tool, call.proposed))
    # A step that is tried again may word the same call differently.
    if task.kind == "tool" or task.remote or (task.parent and not call.tool.startswith(_GENERAL)):
        keys.append(digest("tool", _place(state, task), call.tool))
    return keys


def _keys(state: State, request: ev.RequestOpened) -> list[str]:
    task = state.tasks[request.task]
    if request.kind == "checkpoint":
        called = task.spec.tool if not task.spec.fans_out else None
        return [*_step_keys(state, task), *([_effect(called, request.data or {})] if called else [])]
    if request.kind != "approval":
        return []
    if request.call:
        return _call_keys(state, state.calls[request.call])
    return [digest("remote", _place(state, task), request.title, request.body)]


def _first(state: State, keys: Iterable[str]) -> str:
    return next((state.rejections[key] for key in keys if key in state.rejections), "")


def _by_person(answer: ev.RequestAnswered | None) -> bool:
    return bool(answer and answer.by != ASSUMED and not answer.rule)


def on_step(state: State, task: Task) -> str:
    """The rejection that stands against starting a step, or nothing."""
    if not state.rejections:
        return ""
    return _first(state, _step_keys(state, task)) or _handled(state, task)


def _handled(state: State, task: Task) -> str:
    """For a checkpoint that goes on past a failure: the rejection behind that failure."""
    graph = state.graph_of(task)
    if not graph or task.kind != "checkpoint":
        return ""
    names = [graph.current[edge.source] for edge in graph.shape.incoming[task.step] if edge.kind == "on_fail"]
    sources = (state.tasks.get(name) for name in (*names, task.looped_from or ""))
    failed = (
        each for source in sources if source and source.end == "failed" for each in state.subtree(source)
    )
    return next((each.rejection for each in failed if each.rejection), "")


def on_call(state: State, call: Call) -> str:
    """The rejection that stands against making a call, or nothing."""
    if not state.rejections or call.start or _by_person(call.reply):
        return ""
    return _first(state, _call_keys(state, call))


def on_request(state: State, request: ev.RequestOpened) -> str:
    """The rejection that approving a request would overrule, or nothing."""
    if not state.rejections:
        return ""
    found = _first(state, _keys(state, request))
    return found or (_handled(state, state.tasks[request.task]) if request.kind == "checkpoint" else "")


def flagged(state: State, request: ev.RequestOpened) -> ev.RequestOpened:
    """The request, showing the rejection that it would overrule, and closed to all but a person."""
    if not (rejection := on_request(state, request)):
        return request
    warning = f"{rejection} {_WARNING}"
    why = request.why if request.why.startswith(warning) else f"{warning}\n{request.why}".strip()
    closed = {"needs_person": True, "edit_mode_allows": False, "rules": (), "wide_rules": ()}
    marked = request.model_copy(update={"why": why, **closed})
    return request if marked == request else marked


def add(state: State, rejections: Mapping[str, str], waiting: Iterable[ev.RequestOpened]) -> None:
    """Make rejections stand, and show them on those of the waiting requests that they concern."""
    state.rejections |= rejections
    state.requests |= {request.id: flagged(state, request) for request in waiting}


def record(state: State, request: ev.RequestOpened, answer: ev.RequestAnswered) -> None:
    """Note a rejection, or lift the one that a person has now overruled."""
    task = state.tasks[request.task]
    if answer.choice == "reject" and (keys := _keys(state, request)):
        reason = f": {one_line(answer.text, 500).rstrip('.')}" if answer.text.strip() else ""
        task.rejection = f"{answer.by} rejected this before{reason}."
        # Working out the keys of every waiting request would make `reject --all` slow.
        alike = (
            each for each in state.requests.values() if each.task == task.id or each.body == request.body
        )
        add(state, dict.fromkeys(keys, task.rejection), alike)
    elif answer.choice == "approve" and _by_person(answer) and state.rejections:
        for key in _keys(state, request):
            if state.rejections.pop(key, None) == task.rejection:
                task.rejection = ""

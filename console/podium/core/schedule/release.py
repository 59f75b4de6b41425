"""Letting a step start: its edges, its condition, its checkpoint, and the text that it is given."""

import json
from collections.abc import Mapping
from typing import Any

from podium.core import events as ev
from podium.core import placement, templates
from podium.core.calls import SHELL, request_id
from podium.core.limits import MAX_FAN_OUT
from podium.core.placement import NEEDS_WORKTREES
from podium.core.schedule import graphs
from podium.core.schedule.values import Steps
from podium.core.state import Graph, State, Task
from podium.core.templates import TemplateError, as_text
from podium.core.text import as_data, clip

_RESULTS_CHARS = 240_000


def release(state: State, task: Task) -> list[ev.Event]:
    graph = state.graph_of(task)
    if graph is None or task.requests:
        return []
    entry = graphs.entry(state, graph, task)
    if entry == "wait":
        return []
    if entry != "run":
        return [ev.TaskFinished(task=task.id, status="skipped", skip=entry)]
    # An item of a fan-out sees what the step as a whole sees.
    step = state.tasks[task.parent] if task.item and task.parent else task
    scope = state.graph_of(step)
    assert scope is not None
    results = Steps(state, scope)
    names: dict[str, Any] = {"input": scope.input, "steps": results}
    if task.item:
        names["index"], names["item"] = task.item
    try:
        if not _holds(task, names):
            return [ev.TaskFinished(task=task.id, status="skipped", skip="condition")]
        earlier = _earlier(state, scope, step)
        results.forget()
        released = _filled(task, scope, names, earlier)
    except TemplateError as error:
        return [ev.TaskFinished(task=task.id, status="failed", result=f"{error} {results.cut()}".rstrip())]
    # Half of a list or of a file would otherwise pass for all of it. An agent can ask for the rest.
    passed_on = None if released.items is not None else as_text(released.arguments)
    if (task.spec.tool or task.spec.flow or released.items is not None) and (cut := results.cut(passed_on)):
        return [ev.TaskFinished(task=task.id, status="failed", result=cut)]
    if task.spec.best_of > 1 and (obstacle := _no_worktrees(state, task)):
        return [ev.TaskFinished(task=task.id, status="failed", result=obstacle)]
    if task.spec.approve and not task.approved:
        return [_checkpoint(task, released, earlier)]
    return [released]


def _no_worktrees(state: State, task: Task) -> str:
    if not state.branch:
        return NEEDS_WORKTREES.format(task.step)
    if placement.owner(state, task) is not task:
        return f"Step '{task.step}' has best_of, but shares the worktree of a step above it. Drop best_of."
    return ""


def _holds(task: Task, names: Mapping[str, Any]) -> bool:
    when = task.spec.when
    if not isinstance(when, str):
        return when is not False
    # A condition on `item` filters a fan-out; any other decides for the step as a whole.
    fans_out = task.spec.for_each is not None or task.item
    if fans_out and templates.uses_item(when) != bool(task.item):
        return True
    return templates.holds(when, names)


def _earlier(state: State, graph: Graph, task: Task) -> list[Task]:
    """The tasks whose results this step is given."""
    names = [graph.results.get(need) for need in task.spec.needs]
    previous = [task.looped_from] if task.looped_from else []
    todo = [] if previous else graphs.control(graph, task.step)
    seen = set()
    while todo:
        edge = todo.pop(0)
        if edge not in seen and graphs.signal(state, graph, edge) == "taken":
            seen.add(edge)
            source = state.tasks[graph.current[edge.source]]
            if source.end == "skipped":
                todo += graph.shape.incoming[edge.source]
            else:
                previous.append(source.id)
    # A step with a task of its own asks for what it wants, but should still hear why it was reached.
    names += [n for n in previous if not task.spec.task or task.looped_from or state.tasks[n].end == "failed"]
    return [state.tasks[name] for name in dict.fromkeys(names) if name]


def _filled(task: Task, graph: Graph, names: Mapping[str, Any], earlier: list[Task]) -> ev.TaskReleased:
    spec = task.spec
    if spec.for_each is not None:
        return ev.TaskReleased(task=task.id, items=_items(spec.for_each, names))
    text, check, arguments = spec.task, spec.check, spec.arguments
    if graph.kind != "plan":
        text = text and templates.render(text, names)
        check = check and templates.render_command(check, names)
        arguments = templates.fill(arguments, names)
        command = (spec.arguments or {}).get("command")
        if spec.tool == SHELL and arguments and isinstance(command, str):
            arguments["command"] = templates.render_command(command, names)
    if spec.flow and arguments is None and task.item:
        arguments = task.item[1]
    if task.kind == "checkpoint":
        text = text or _passed_on(earlier)
    elif spec.agent:
        parts = [text] if text else _untasked(task, graph)
        share = max(1000, _RESULTS_CHARS // max(1, len(earlier)))
        parts += [
            as_data("step_result", clip(e.result, share), step=e.step, status=e.status) for e in earlier
        ]
        text = "\n\n".join(parts)
    return ev.TaskReleased(task=task.id, prompt=text or "", arguments=arguments, check=check)


def _passed_on(earlier: list[Task]) -> str:
    """A checkpoint's result, which tells the next step if a person accepted a failure."""
    if failures := _failures(earlier):
        return "\n".join([*failures, "The user approved going on all the same."])
    return earlier[-1].result if earlier else "Approved."


def _failures(earlier: list[Task]) -> list[str]:
    return [
        f"Step '{each.step}' failed: {clip(each.result, 2000)}" for each in earlier if each.end == "failed"
    ]


def _untasked(task: Task, graph: Graph) -> list[str]:
    parts = [f"Do the step '{task.step}' of the flow '{graph.name}'."]
    if graph.input:
        parts.append(as_data("input", as_text(graph.input)))
    if task.item:
        parts.append(as_data("item", as_text(task.item[1])))
    return parts


def _items(source: str | list[Any], names: Mapping[str, Any]) -> list[Any]:
    items = templates.evaluate(source, names) if isinstance(source, str) else templates.fill(source, names)
    if isinstance(items, str):
        items = items if (data := templates.parse_data(items)) is None else data
    if not isinstance(items, list):
        hint = " A step's data is null if its result is not JSON." if items is None else ""
        raise TemplateError(f"for_each needs a list, but {source!r} is {clip(as_text(items), 200)}.{hint}")
    if len(items) > MAX_FAN_OUT:
        raise TemplateError(
            f"for_each has {len(items):,} items; the limit is {MAX_FAN_OUT:,}. Split the list."
        )
    return items


def _checkpoint(task: Task, released: ev.TaskReleased, earlier: list[Task]) -> ev.RequestOpened:
    failures = _failures(earlier)
    if task.kind == "checkpoint":
        failed = ", ".join(f"'{each.step}'" for each in earlier if each.end == "failed")
        title = f"Go on although {failed} failed?" if failed else f"Go on past '{task.step}'?"
        body = released.prompt if task.spec.task or (earlier and not failures) else ""
    else:
        title = f"Start step '{task.step}' ({task.doer})?"
        given = released.arguments if released.items is None else released.items
        body = released.prompt or ("" if given is None else json.dumps(given, indent=2, ensure_ascii=False))
    why = "\n".join(failures) or "The step has a checkpoint."
    return ev.RequestOpened(
        id=request_id(task), kind="checkpoint", task=task.id, title=title, why=why, body=body
    )

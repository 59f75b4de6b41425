"""Letting a step start: its edges, its condition, its checkpoint, and the text that it is given."""

from collections.abc import Mapping
from typing import Any

from podium.core import checkpoints, flow_inputs, placement, rejections, templates
from podium.core import events as ev
from podium.core.calls import SHELL, request_id
from podium.core.limits import MAX_FAN_OUT
from podium.core.placement import NEEDS_WORKTREES
from podium.core.schedule import graphs
from podium.core.schedule.values import Steps, data_of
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
        if _applies(task, task.spec.when, names) is False:
            return [ev.TaskFinished(task=task.id, status="skipped", skip="condition")]
        earlier = _earlier(state, scope, step)
        asks = not task.approved and (
            _applies(task, task.spec.approve, names) or rejections.on_step(state, task)
        )
        consulted = results.used()
        results.forget()
        released = _typed(task, scope, _filled(task, scope, names, earlier).model_copy(update=task.edits))
    except TemplateError as error:
        return [ev.TaskFinished(task=task.id, status="failed", result=f"{error} {results.cut()}".rstrip())]
    # Half of a list or of a file would otherwise pass for all of it. An agent can ask for the rest.
    passed_on = None if released.items is not None else as_text(released.arguments)
    if (task.spec.tool or task.spec.flow or released.items is not None) and (cut := results.cut(passed_on)):
        return [ev.TaskFinished(task=task.id, status="failed", result=cut)]
    if task.spec.best_of > 1 and (obstacle := _no_worktrees(state, task)):
        return [ev.TaskFinished(task=task.id, status="failed", result=obstacle)]
    if asks:
        used = [*earlier, *results.used(), *consulted]
        return [rejections.flagged(state, _checkpoint(state, task, scope, released, earlier, used))]
    return [released]


def _no_worktrees(state: State, task: Task) -> str:
    if not state.branch:
        return NEEDS_WORKTREES.format(task.step)
    if placement.owner(state, task) is not task:
        return f"Step '{task.step}' has best_of, but shares the worktree of a step above it. Drop best_of."
    return ""


def _applies(task: Task, condition: str | bool | None, names: Mapping[str, Any]) -> bool | None:
    """Whether a `when` or an `approve` is true. None if there is none for this task."""
    if not isinstance(condition, str):
        return condition
    # A condition on `item` is for each item of a fan-out; any other is for the step as a whole.
    fans_out = task.spec.for_each is not None or task.item
    if fans_out and templates.uses_item(condition) != bool(task.item):
        return None
    return templates.holds(condition, names)


def _typed(task: Task, graph: Graph, released: ev.TaskReleased) -> ev.TaskReleased:
    """Fit a sub-flow's input to that flow's schema."""
    flow = graph.bundle.flows[task.spec.flow] if graph.bundle and task.spec.flow else None
    if flow is None or flow.input_schema is None or released.items is not None:
        return released
    given, errors = flow_inputs.typed(flow, graph.input if released.arguments is None else released.arguments)
    if errors:
        raise TemplateError(
            f"The input does not fit the schema of the flow '{flow.flow}'. {'; '.join(errors)}."
        )
    return released.model_copy(update={"arguments": given})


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
        text = text or _passed_on(earlier, asked=task.approved or task.spec.approve is True)
    elif spec.agent:
        parts = [text] if text else _untasked(task, graph)
        share = max(1000, _RESULTS_CHARS // max(1, len(earlier)))
        parts += [
            as_data("step_result", clip(e.result, share), step=e.step, status=e.status) for e in earlier
        ]
        text = "\n\n".join(parts)
    return ev.TaskReleased(task=task.id, prompt=text or "", arguments=arguments, check=check)


def _passed_on(earlier: list[Task], *, asked: bool) -> str:
    """A checkpoint's result, which tells the next step if a person accepted a failure."""
    if failures := _failures(earlier):
        return "\n".join([*failures, *["The user approved going on all the same."] * asked])
    return earlier[-1].result if earlier else "Approved." * asked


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


def _shown(
    state: State, task: Task, graph: Graph, released: ev.TaskReleased, used: list[Task]
) -> list[checkpoints.Part]:
    """The data that a step is about to act on."""
    if released.items is not None:
        return [checkpoints.Part("items", checkpoints.ITEMS, released.items)]
    if task.spec.tool or task.spec.flow:
        given = graph.input if task.spec.flow and released.arguments is None else released.arguments
        return [checkpoints.Part("input", checkpoints.ARGUMENTS, given)] if given else []
    if task.item:
        # What the other items share is not for one of them to edit.
        return [checkpoints.Part("item", checkpoints.ITEM, task.item[1])]
    results = {each.id: each for each in used if each.end == "completed"}.values()
    parts = [checkpoints.Part(each.step, each.id, data_of(state, each)) for each in results]
    parts = [part for part in parts if isinstance(part.value, dict | list)]
    return parts or ([checkpoints.Part("input", checkpoints.INPUT, graph.input)] if graph.input else [])


def _checkpoint(
    state: State, task: Task, graph: Graph, released: ev.TaskReleased, earlier: list[Task], used: list[Task]
) -> ev.RequestOpened:
    failures = _failures(earlier)
    data, sources = checkpoints.combine(_shown(state, task, graph, released, used))
    named = f" for {name}" if (name := checkpoints.item_name(state, task)) else ""
    text = released.prompt
    if task.kind == "checkpoint":
        failed = ", ".join(f"'{each.step}'" for each in earlier if each.end == "failed")
        title = f"Go on although {failed} failed{named}?" if failed else f"Go on past '{task.step}'{named}?"
        said = earlier and not failures and earlier[-1].id not in sources.values()
        text = text if task.spec.task or said else ""
    else:
        title = f"Start step '{task.step}' ({task.doer}){named}?"
    listing = "" if data is None else checkpoints.listing(data if released.items is None else released.items)
    condition = task.spec.approve
    reason = (
        f"It asks when {condition}."
        if isinstance(condition, str)
        else "The step has a checkpoint." * condition
    )
    return ev.RequestOpened(
        id=request_id(task),
        kind="checkpoint",
        task=task.id,
        title=title,
        why="\n".join(failures) or reason,
        body="\n\n".join(filter(None, (text, listing))),
        data=data,
        sources=sources,
    )

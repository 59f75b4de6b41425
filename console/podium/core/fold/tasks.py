"""Events in the life of a task."""

from itertools import cycle
from typing import Any, Literal

from podium.core import events as ev
from podium.core.fold import steering, tally
from podium.core.fold.base import Handlers, close_request, deliver, end_segment, tick, wake
from podium.core.fold.calls import abandon_calls
from podium.core.graph import with_reviews
from podium.core.messages import Attachment, Message
from podium.core.placement import in_merge_queue
from podium.core.schemas import with_instruction
from podium.core.state import Entry, Graph, State, Task, Thread
from podium.core.steps import FlowBundle, StepSpec
from podium.core.text import counted

_GROUP_ONLY: dict[str, Any] = {
    "needs": (),
    "next": None,
    "on_fail": None,
    "max_visits": None,
    "for_each": None,
    "approve": False,
}


def add_task(state: State, name: str, role: ev.Role, spec: StepSpec, parent: Task | None) -> Task:
    task = Task(name, len(state.tasks) + 1, role, spec, agent=spec.agent)
    state.tasks[name] = task
    if parent:
        task.parent, task.chain, task.grants = parent.id, parent.chain, parent.grants
        parent.children.append(name)
        parent.open_children += 1
    if role != "step":
        wake(state, task)
    return task


def release(state: State, task: Task, prompt: str, attachments: tuple[Attachment, ...] = ()) -> None:
    task.released, task.prompt = True, prompt
    if task.kind == "agent":
        task.thread = task.thread or task.id
        thread = state.threads.setdefault(task.thread, Thread())
        task.opening = len(thread.messages)
        if task.role != "compact":
            content = with_instruction(prompt, task.spec.result_schema)
            typed = task.role in ("turn", "step") and not any(each.call for each in state.lineage(task))
            thread.messages.append(
                Message(role="user", content=content, attachments=attachments, typed=typed)
            )
        steering.inherit(state, task)
        deliver(state, task)
    if task.spec.exclusive:
        state.exclusive[task.id] = None
    # The steps of a fan-out's item that has begun stay awake, and so go before items that have not.
    under_way = any(each.item and each.begun for each in state.lineage(task))
    if task.kind in ("agent", "tool") and task.role == "step" and not under_way:
        state.awake.pop(task.id, None)
        state.unstarted[task.id] = None


def open_graph(
    state: State, task: Task, kind: Literal["plan", "flow"], bundle: FlowBundle, name: str, given: Any
) -> None:
    steps, implied = with_reviews(bundle.flows[name].steps)
    task.graph = Graph(name, kind, steps, bundle, {} if given is None else given, implied)
    if kind == "plan" and task.parent:
        task.graph.results = finished_steps(state, state.tasks[task.parent])
    _visit(state, task, steps)


def finished_steps(state: State, planner: Task) -> dict[str, str]:
    """The steps that this task's plans have completed, by step id."""
    graphs = (state.tasks[name].graph for name in planner.children if state.tasks[name].role == "plan")
    return {
        step: name
        for graph in graphs
        if graph
        for step, name in graph.results.items()
        if state.tasks[name].end == "completed"
    }


def _visit(state: State, owner: Task, steps: tuple[StepSpec, ...]) -> None:
    graph = owner.graph
    assert graph is not None
    graph.opened |= dict.fromkeys((spec.step for spec in steps), len(state.tasks))
    for spec in steps:
        visit = graph.visits[spec.step] = graph.visits.get(spec.step, 0) + 1
        name = f"{owner.id}/{spec.step}" + (f"#{visit}" if visit > 1 else "")
        graph.current[spec.step] = add_task(state, name, "step", spec, owner).id
    for spec in steps:
        _wake_if_unblocked(state, graph, spec.step)


def _wake_if_unblocked(state: State, graph: Graph, step: str) -> None:
    task = state.tasks[graph.current[step]]
    # Newest first, so that a wide join is not scanned whole as each branch ends.
    sources = (state.tasks[graph.current[edge.source]] for edge in reversed(graph.shape.incoming[step]))
    if not task.end and not task.released and all(source.end for source in sources):
        wake(state, task)


def _opened(state: State, event: ev.TaskOpened) -> None:
    parent = state.tasks[event.parent]
    task = add_task(state, event.task, event.role, event.spec, parent)
    task.grants += (event.grant,) if event.grant else ()
    task.call, task.arguments = event.call, event.spec.arguments
    if event.call:
        task.chain = (*parent.chain, parent.doer)
        state.calls[event.call].child = task.id
    elif event.role != "setup":
        parent.probe = task.id
        parent.merge = None if event.role == "merge" else parent.merge
        parent.round += event.role == "debug"
    release(state, task, event.spec.task or "")
    if event.flow:
        task.started = event.time
        open_graph(
            state, task, "plan" if event.role == "plan" else "flow", event.flow, event.flow.main, event.input
        )
    if event.call and not parent.parent:
        steps = task.graph.steps if task.graph else (event.spec,)
        count = len(steps) - len(task.graph.implied if task.graph else ())
        tally.of(state, task).steps += count
        doers = ", ".join(dict.fromkeys(spec.agent or spec.tool or spec.step for spec in steps))
        what = (
            f"started the flow {task.step}" if event.role == "flow" else f"delegated {counted(count, 'step')}"
        )
        state.entries.append(Entry("route", event.seq, f"{what}: {doers}", task.id, parent.doer))
    if event.call and parent.relayed:
        steering.announce(state, parent, state.subtree(task), event.seq)


def _released(state: State, event: ev.TaskReleased) -> None:
    task = state.tasks[event.task]
    task.arguments, task.check = event.arguments, event.check
    release(state, task, event.prompt)
    outer = state.graph_of(task)
    assert outer is not None
    if event.items is not None:
        # A condition is kept, as it may be about the item.
        own = _GROUP_ONLY | {"approve": isinstance(task.spec.approve, str) and task.spec.approve}
        steps = tuple(
            task.spec.model_copy(update=own | {"step": f"{task.step}[{index}]"})
            for index in range(len(event.items))
        )
        task.started, task.graph = event.time, Graph(task.step, "each", steps, outer.bundle, outer.input)
        _visit(state, task, steps)
        for name, item in zip(task.children, enumerate(event.items), strict=True):
            state.tasks[name].item = item
    elif task.spec.best_of > 1:
        own = _GROUP_ONLY | {"best_of": 1, "rivals": (), "exclusive": False}
        agents = zip(range(task.spec.best_of), cycle((task.spec.agent, *task.spec.rivals)), strict=False)
        steps = tuple(
            task.spec.model_copy(update=own | {"step": f"{task.step}[{number + 1}]", "agent": agent})
            for number, agent in agents
        )
        task.started, task.graph = event.time, Graph(task.step, "best", steps, outer.bundle, outer.input)
        _visit(state, task, steps)
        for attempt in (state.tasks[name] for name in task.children):
            attempt.arguments, attempt.check = event.arguments, event.check
            release(state, attempt, event.prompt)
    elif task.spec.flow and outer.bundle:
        given = outer.input if event.arguments is None else event.arguments
        task.started = event.time
        open_graph(state, task, "flow", outer.bundle, task.spec.flow, given)


def _started(state: State, event: ev.TaskStarted) -> None:
    task = state.tasks[event.task]
    end_segment(state, task, state.time)
    wake(state, task)
    if task.kind == "agent":
        task.agent = event.agent
    task.remote, task.worker, task.started = event.remote, event.worker, task.started or event.time
    task.site, task.outside = event.site, event.outside
    task.segment += 1
    task.working, task.waits_on, task.stalled = True, None, None
    state.working[task.id] = None
    tick(state, task, +1, event.time)
    for each in state.lineage(task):
        each.busy += 1
        each.begun = True
    deliver(state, task)


def _paused(state: State, event: ev.TaskPaused) -> None:
    task = state.tasks[event.task]
    end_segment(state, task, event.died or event.time)
    task.stalled = event.error
    if event.retry_at:
        task.outage_began = task.outage_began if task.outages else event.time
        task.outages, task.due = task.outages + 1, event.retry_at
    else:
        task.outages, task.idle = 0, ""
    task.waits_on = event.on if event.on in state.requests else None
    deliver(state, task)


def _wind_down(state: State, task: Task, event: ev.Event) -> None:
    """Close everything that is still open on or under a task whose attempt is over."""
    end_segment(state, task, event.time)
    if task.open_children:
        for child in (state.tasks[name] for name in task.children):
            if not child.end:
                _end(state, child, "cancelled", "", event)
    abandon_calls(state, task, event)
    for request_id in list(task.requests):
        close_request(state, request_id, event.time)
    task.waits_on = task.stalled = task.stop = task.cut = None
    task.outages, task.idle = 0, ""


def _answered(state: State, event: ev.TaskAnswered) -> None:
    task = state.tasks[event.task]
    _wind_down(state, task, event)
    wake(state, task)
    task.outcome, task.probe = event, None
    tally.answered(state, task, event)
    messages = state.threads[task.thread].messages if task.thread else []
    if event.ok and event.result and messages and messages[-1].role != "assistant" and task.role != "compact":
        messages.append(Message(role="assistant", content=event.result))


def _stopped(state: State, event: ev.TaskStopped) -> None:
    task = state.tasks[event.task]
    task.stop = event
    wake(state, task)
    if not task.parent and event.then == "cancel":
        state.queued.clear()


def _reopened(state: State, event: ev.TaskReopened) -> None:
    task = state.tasks[event.task]
    _wind_down(state, task, event)
    # A tool step stopped after its call succeeded keeps that result, or the effect would happen twice.
    kept = task.calls if called(state, task) and (task.outcome is None or task.outcome.ok) else []
    for each in state.lineage(task):
        # The timeout of a sub-flow that is still under way spans all the attempts of its steps.
        if (each is task or each.end or each.outcome) and event.why != "repair":
            each.attempt_began = each.clock.total
        _revive(state, each)
    task.attempt += event.why not in ("rework", "repair") and task.started is not None
    task.repairs = task.repairs + 1 if event.why == "repair" else 0
    task.round += event.why == "rework"
    task.calls, task.recent, task.turns, task.extra_turns = kept, [], 0, 0
    task.reply, task.due = None, event.time + event.delay if event.delay and task.released else 0.0
    if event.why == "person":
        task.round = task.extra_rounds = 0
    if event.agent and event.agent != task.agent:
        task.agent, task.route, task.remote, task.outside = event.agent, None, False, False
        task.facts = {}
        if task.thread:
            state.threads[task.thread].tools.clear()
    if task.graph:
        for child in (state.tasks[name] for name in task.graph.current.values()):
            if child.end in ("failed", "cancelled") and not (child.end == "failed" and child.spec.on_fail):
                text = f"The last attempt ended with: {child.result}\nTry again." if child.result else ""
                _reopened(state, event.model_copy(update={"task": child.id, "text": text, "agent": None}))
    elif event.text and task.thread:
        task.inbox.append(Message(role="user", content=event.text, typed=event.why == "person"))
        deliver(state, task)


def called(state: State, task: Task) -> bool:
    """Whether this is a tool step whose call has succeeded."""
    return task.kind == "tool" and any(state.calls[name].status == "done" for name in task.calls)


def _revive(state: State, task: Task) -> None:
    """Make a task unfinished again, with the steps that were skipped on its account."""
    graph = state.graph_of(task)
    if task.end:
        _unfinish(state, task)
        if graph:
            _unskip(state, graph, task.step)
        if task.spec.exclusive and task.released:
            state.exclusive[task.id] = None
    task.outcome = task.probe = None
    wake(state, task)


def _unskip(state: State, graph: Graph, step: str) -> None:
    """Reopen every blocked step, since a failure in a loop blocks more than its descendants."""
    after = graph.shape.descendants(step)
    tasks = (state.tasks[name] for name in graph.current.values())
    skipped = [task for task in tasks if task.skip == "blocked" or (task.skip and task.step in after)]
    for task in skipped:
        _unfinish(state, task)
    for task in skipped:
        _wake_if_unblocked(state, graph, task.step)


def _unfinish(state: State, task: Task) -> None:
    task.end = task.skip = task.ended = None
    task.result = ""
    if task.parent:
        state.tasks[task.parent].open_children += 1


def _end(state: State, task: Task, status: ev.End, result: str, event: ev.Event) -> None:
    _wind_down(state, task, event)
    task.end, task.result, task.ended = status, result, event.time
    for index in (state.awake, state.unstarted, state.exclusive):
        index.pop(task.id, None)
    if task.parent:
        state.tasks[task.parent].open_children -= 1


def _finished(state: State, event: ev.TaskFinished) -> None:
    task = state.tasks[event.task]
    result = event.result or (task.outcome.result if task.outcome else "")
    _end(state, task, event.status, result, event)
    task.skip = event.skip
    if graph := state.graph_of(task):
        if event.status != "skipped":
            graph.results[task.step] = task.id
        if event.status == "completed":
            graph.last = task.id
        for edge in graph.shape.outgoing[task.step]:
            _wake_if_unblocked(state, graph, edge.target)
    if not task.parent:
        state.interrupted, tally.of(state, task).seq = None, event.seq
    _announce(state, task, event.seq)


def _announce(state: State, task: Task, seq: int) -> None:
    if task.parent:
        quiet = task.role in ("plan", "flow", "setup")
        if task.role == "merge":
            quiet = not task.result or (task.end == "completed" and not in_merge_queue(state, task))
        if task.end != "skipped" and not quiet and task.kind in ("agent", "tool"):
            state.entries.append(Entry("result", seq, task.result, task.id, task.doer))
        return
    said = next(
        (e for e in reversed(state.entries[-20:]) if e.kind == "assistant" and e.task == task.id), None
    )
    if task.end == "cancelled":
        state.entries.append(Entry("warning", seq, "Cancelled.", task.id))
    elif task.end == "failed":
        text = "Failed: not every step was completed." if said and said.text == task.result else task.result
        state.entries.append(Entry("error", seq, text, task.id, task.doer))
    elif not said or said.text != task.result:
        kind: Literal["info", "assistant"] = "info" if task.role == "compact" else "assistant"
        state.entries.append(Entry(kind, seq, task.result, task.id, task.doer))


def _repeated(state: State, event: ev.LoopRepeated) -> None:
    owner = state.tasks[event.task]
    graph = owner.graph
    assert graph is not None
    source = graph.current[event.source]
    # The loops inside this one start their count afresh.
    graph.passes |= dict.fromkeys(event.steps, 1) | {event.entry: graph.passes.get(event.entry, 1) + 1}
    _visit(state, owner, tuple(graph.shape.steps[step] for step in event.steps))
    state.tasks[graph.current[event.entry]].looped_from = source


def _remote_updated(state: State, event: ev.RemoteUpdated) -> None:
    state.tasks[event.task].facts.update(event.facts)


HANDLERS: Handlers = {
    ev.TaskOpened: _opened,
    ev.TaskReleased: _released,
    ev.TaskStarted: _started,
    ev.TaskPaused: _paused,
    ev.TaskAnswered: _answered,
    ev.TaskStopped: _stopped,
    ev.TaskReopened: _reopened,
    ev.TaskFinished: _finished,
    ev.LoopRepeated: _repeated,
    ev.RemoteUpdated: _remote_updated,
}

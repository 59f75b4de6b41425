"""Where a turn's time and tokens went, and which work decided how long it took."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from podium.core.state import State, Task

Use = Literal["model", "tool", "person"]
USES: tuple[Use, ...] = ("model", "tool", "person")


@dataclass(frozen=True, slots=True)
class Span:
    use: Use
    id: str
    """The id of the model call or tool call; empty for a checkpoint."""
    label: str
    start: float
    end: float
    tokens: int = 0
    cost: float | None = None


@dataclass(slots=True)
class Bar:
    task: Task
    depth: int
    start: float
    end: float
    critical: bool
    spans: list[Span] = field(default_factory=list)


def waterfalls(state: State) -> list[list[Bar]]:
    """For each turn, a bar for each task that began. The turn's own comes first and covers the rest."""
    spans = _spans(state)
    return [list(_bars(state, state.tasks[name], spans, 0, True)) for name in state.turns]


def seconds(bars: list[Bar], use: Use) -> float:
    """How long at least one span of this kind was open."""
    total = reached = 0.0
    for start, end in sorted((s.start, s.end) for bar in bars for s in bar.spans if s.use == use):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _spans(state: State) -> dict[str, list[Span]]:
    found: dict[str, list[Span]] = defaultdict(list)
    for name, exchange in state.exchanges.items():
        asked, used = exchange.request, exchange.reply and exchange.reply.usage
        tokens, cost = (used.tokens_in + used.tokens_out, used.cost) if used else (0, None)
        span = Span("model", name, asked.model, asked.time, exchange.ended or state.time, tokens, cost)
        found[asked.task].append(span)
    for call in state.calls.values():
        end = call.finish.time if call.finish else state.time
        if call.request:
            answered = call.reply.time if call.reply else end
            found[call.task].append(Span("person", call.id, call.request.title, call.request.time, answered))
        if call.start and not call.child:
            doubted = call.request.time if call.request and call.request.kind == "unknown_outcome" else 0
            until = doubted if doubted >= call.start.time else end
            found[call.task].append(Span("tool", call.id, call.tool, call.start.time, until))
    for request in state.requests.values():
        if not request.call:
            found[request.task].append(Span("person", "", request.title, request.time, state.time))
    for task in state.tasks.values():
        if task.reply and task.parent:
            # The request itself is gone from the state, but it opened as soon as all before it had ended.
            before = [
                state.tasks[task.parent].started or 0.0,
                *(each.ended or 0.0 for each in _causes(state, task)),
                *(state.tasks[name].ended or 0.0 for name in task.children),
                *(span.end for span in found[task.id]),
            ]
            opened = max((time for time in before if 0 < time <= task.reply.time), default=task.reply.time)
            found[task.id].append(Span("person", "", "your decision", opened, task.reply.time))
    return found


def _causes(state: State, task: Task) -> list[Task]:
    graph = state.graph_of(task)
    if task.looped_from or graph is None:
        return [state.tasks[task.looped_from]] if task.looped_from else []
    visit = task.id.rpartition("/")[2].partition("#")[2]
    causes = []
    for edge in graph.shape.incoming[task.step]:
        same_pass = f"{task.parent}/{edge.source}{visit and '#'}{visit}"
        looped = same_pass in state.tasks and any(edge.source in x for x in graph.shape.enclosing[task.step])
        causes.append(state.tasks[same_pass if looped else graph.current[edge.source]])
    return causes


def _bars(
    state: State, task: Task, spans: dict[str, list[Span]], depth: int, critical: bool
) -> Iterator[Bar]:
    own = sorted(spans.get(task.id, ()), key=lambda span: span.start)
    start = min([task.started or state.time, *(span.start for span in own[:1])])
    yield Bar(task, depth, start, task.ended or state.time, critical, own)
    parts = [part for name in task.children if (part := state.tasks[name]).started or spans.get(name)]
    path = _path(state, parts) if critical else set()
    for part in sorted(parts, key=lambda each: each.started or each.ended or state.time):
        yield from _bars(state, part, spans, depth + 1, part.id in path)


def _path(state: State, parts: list[Task]) -> set[str]:
    """The critical path: from the task that ended last, back through what each waited for."""

    def end(task: Task) -> float:
        return task.ended or state.time

    by_end = sorted(parts, key=end)
    path: set[str] = set()
    task = by_end[-1] if by_end else None
    while task and task.id not in path:
        path.add(task.id)
        causes = _causes(state, task)
        while by_end and (by_end[-1].id in path or end(by_end[-1]) > (task.started or end(task))):
            by_end.pop()
        # With no edge into it, it waited for its turn or for a slot: for whatever ended just before.
        ran = [cause for cause in causes if cause.end != "skipped"]
        task = max(ran or causes or by_end[-1:], key=end, default=None)
    return path

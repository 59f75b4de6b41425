"""Builds OpenTelemetry GenAI spans for the turns, tasks, model calls and tool calls that events end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from podium.core import events as ev
from podium.core.state import Call, Exchange, State, Task
from podium.core.text import one_line
from podium.core.tracing import span_id

Kind = Literal["turn", "task", "model", "tool"]
Value = str | int | float | bool

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
"""Where the conventions' name for a provider is not its prefix in a model's name."""


@dataclass(frozen=True, slots=True)
class Span:
    kind: Kind
    name: str
    run: str
    trace: str
    id: str
    parent: str | None
    start: float
    end: float
    error: str | None
    attributes: dict[str, Value]
    outbound: bool
    """The work was asked of another service."""


class Spans:
    def __init__(self, state: State) -> None:
        self._state = state
        self._flying: set[str] = set()
        """Model calls in flight. One that is cancelled has no event of its own to end it."""

    def ended(self, events: Sequence[ev.Event]) -> list[Span]:
        """`events` are already folded into the state."""
        spans = {span.id: span for event in events for span in self._ended_by(event)}
        for exchange in [self._state.exchanges[name] for name in self._flying]:
            if self._state.tasks[exchange.request.task].exchange != exchange.request.id:
                span = self._model(exchange, events[-1].time, "cancelled")
                spans[span.id] = span
        return list(spans.values())

    def _ended_by(self, event: ev.Event) -> Iterator[Span]:
        state = self._state
        if isinstance(event, ev.ModelRequested):
            self._flying.add(event.id)
        elif isinstance(event, ev.ModelReplied | ev.ModelFailed):
            error = event.code if isinstance(event, ev.ModelFailed) else None
            yield self._model(state.exchanges[event.id], event.time, error)
        elif isinstance(event, ev.CallFinished | ev.RequestAnswered):
            yield from self._calls([event.call if isinstance(event, ev.CallFinished) else event.id], event)
        elif isinstance(event, ev.TaskFinished | ev.TaskAnswered | ev.TaskReopened):
            # Whatever was still open under a task ends with its attempt.
            for task in state.subtree(state.tasks[event.task]):
                yield from self._calls(task.calls, event)
                if task.ended == event.time and task.end != "skipped" and (task.started or task.asked):
                    yield self._task(task, event.time)

    def _calls(self, names: Sequence[str], event: ev.Event) -> Iterator[Span]:
        for call in filter(None, map(self._state.calls.get, names)):
            if call.finish and call.finish.seq == event.seq:
                yield self._tool(call, event.time)

    def _task(self, task: Task, end: float) -> Span:
        attributes: dict[str, Value] = {"podium.step": task.step, "podium.role": task.role}
        if task.kind == "agent":
            name = f"invoke_agent {task.doer}"
            attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": task.doer}
            attributes["gen_ai.provider.name"] = "a2a" if task.remote else "podium"
        elif task.graph:
            name = f"invoke_workflow {task.graph.name}"
            attributes |= {
                "gen_ai.operation.name": "invoke_workflow",
                "gen_ai.workflow.name": task.graph.name,
            }
        else:
            name = f"step {task.step}"
        began = self._state.began
        if task.began and task.began.turn.origin and began and began.caller:
            attributes["podium.caller"] = began.caller
        error = None if task.end == "completed" else task.end
        kind: Kind = "task" if task.parent else "turn"
        times = (task.started or end, end)
        return self._span(kind, name, task, task.id, times, error, attributes, outbound=task.remote)

    def _model(self, exchange: Exchange, end: float, error: str | None) -> Span:
        request, reply = exchange.request, exchange.reply
        self._flying.discard(request.id)
        served = reply.message.model if reply else ""
        provider = (served or request.model).partition("/")[0]
        model = request.model.partition("/")[2] or request.model
        attributes: dict[str, Value] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model,
            "gen_ai.agent.name": exchange.agent,
        }
        if request.temperature is not None:
            attributes["gen_ai.request.temperature"] = request.temperature
        if reply:
            attributes |= {
                "gen_ai.response.model": served.partition("/")[2] or served or model,
                "gen_ai.usage.input_tokens": reply.usage.tokens_in,
                "gen_ai.usage.output_tokens": reply.usage.tokens_out,
                "gen_ai.usage.cache_read.input_tokens": reply.usage.tokens_cached,
            }
            if reply.usage.cost is not None:
                attributes["podium.cost"] = reply.usage.cost
        task, times = self._state.tasks[request.task], (request.time, end)
        return self._span("model", f"chat {model}", task, request.id, times, error, attributes, outbound=True)

    def _tool(self, call: Call, end: float) -> Span:
        tool = one_line(call.tool, 100)
        attributes: dict[str, Value] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.agent.name": call.agent,
        }
        if call.decision:
            attributes["podium.decision"] = call.decision.action
        child = self._state.tasks[call.child] if call.child else None
        start = call.start.time if call.start else (child and child.started) or end
        error = None if call.status == "done" else call.status
        task = self._state.tasks[call.task]
        return self._span("tool", f"execute_tool {tool}", task, call.id, (start, end), error, attributes)

    def _span(
        self,
        kind: Kind,
        name: str,
        task: Task,
        subject: str,
        times: tuple[float, float],
        error: str | None,
        attributes: dict[str, Value],
        *,
        outbound: bool = False,
    ) -> Span:
        state = self._state
        *_, root = state.lineage(task)
        assert root.began is not None
        turn = root.began.turn
        above = (task.call or task.parent) if kind in ("turn", "task") else task.id
        parent = span_id(state, above) if above else turn.origin.span if turn.origin else None
        attributes |= {"gen_ai.conversation.id": state.id, "podium.task": task.id}
        trace, own = turn.trace or state.trace, span_id(state, subject)
        return Span(kind, name, state.id, trace, own, parent, *times, error, attributes, outbound)

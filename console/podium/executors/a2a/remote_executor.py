"""Runs a task on a remote agent over A2A. Each message to it is a call through the gate."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from a2a.types import a2a_pb2 as a2a

from podium.core import events as ev
from podium.core import remote
from podium.core.calls import doubt, movable, next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.schedule.values import data_of, schema_of
from podium.core.state import Call, State, Task
from podium.core.text import clip
from podium.core.tracing import traceparent
from podium.executors import verdicts
from podium.executors.a2a.client import PeerError, open_peer
from podium.executors.a2a.delegation import Delegation, closed, possible_replicas
from podium.executors.a2a.push_receiver import PushReceiver
from podium.executors.a2a.task_state import TaskProgress
from podium.executors.base import Executor, is_final
from podium.hooks import lifecycle
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.tools import results
from podium.tools.mcp.types import ToolOutput

CANCEL_SECONDS = 10.0


def tool_name(agent: str) -> str:
    return "a2a__" + re.sub(r"[^\w-]", "_", agent)


class RemoteExecutor(Executor):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._pushes = PushReceiver()

    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        runtime, state, task = self.runtime, segment.state, segment.task
        tool = Delegation(segment, runtime, self._pushes)
        while not task.requests:
            call = remote.delegation(state, task)
            if call is None or remote.has_more(state, task) or call.agent != task.agent:
                await lifecycle.before_work(runtime.hooks(segment))
                await segment.record(
                    lambda now: (
                        [] if lifecycle.unscreened(runtime.hooks(segment)) else _request(now, task, runtime)
                    )
                )
            elif call.finish:
                moved_on = runtime.registry.assign(task, state)
                return None if moved_on and moved_on.name != task.agent else await _outcome(segment, call)
            elif remote.is_open(task):
                await runtime.gate(segment, assume_yes=assume_yes).finish(call, await tool.reattach(call))
            elif movable(state, task):
                await runtime.gate(segment, assume_yes=assume_yes).advance(call, tool)
            else:
                break
        return None

    async def withdraw(self, log: RunLog, task: Task) -> None:
        call, progress = log.state.calls[task.facts["call"]], TaskProgress(task.facts["a2a_task"])
        fault = "it did not stop in time"
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                fault = await _cancel(log.state, call, self.runtime, progress)

        def decide(state: State) -> list[ev.Event]:
            if not remote.is_open(task) or task.working or task.facts["call"] != call.id:
                return []
            cause = f"{call.agent} was asked to cancel its task {progress.task}, but {fault}."
            if progress.completed:
                return [closed(call), results.finished(log, call.id, ToolOutput(progress.answer()))]
            if progress.ended:
                text = f"{call.agent} stopped before it finished, so the work may be partly done."
                return [closed(call), ev.CallFinished(call=call.id, status="cancelled", result=text)]
            if any(each.stop and each.stop.then != "retry" for each in state.lineage(task)):
                text = f"{cause} It may still be at work."
                unknown = ev.CallFinished(call=call.id, status="unknown", result=text)
                return [closed(call), unknown, ev.Notice(text=text, level="warning", task=task.id)]
            return [closed(call), doubt(call, cause)]

        await log.record(decide)

    async def close(self) -> None:
        await self._pushes.close()


def _request(state: State, task: Task, runtime: Runtime) -> list[ev.Event]:
    home, since = remote.conversation(state, task)[0], remote.heard(state, task)
    # An agent at a new address has heard nothing.
    if all(each.shown != home for each in runtime.registry.replicas(task.doer)) or not remote.said(
        state, task, since
    ):
        since = task.opening
    messages = remote.said(state, task, since)
    texts = [message.content for message in messages] + [verdicts.INSTRUCTION] * (task.role == "review")
    labels = [each.label for message in messages for each in message.attachments if each.kind != "memory"]
    extras = {"attachments": labels, "data": _typed_needs(state, task) if since == task.opening else {}}
    arguments = {"message": "\n\n".join(texts)} | {key: value for key, value in extras.items() if value}
    call, upto = next_call_id(state), len(state.threads[task.thread].messages)
    return [
        ev.CallRequested(call=call, task=task.id, tool=tool_name(task.doer), arguments=arguments),
        ev.RemoteUpdated(task=task.id, facts={"call": call, "since": since, "upto": upto}),
    ]


def _typed_needs(state: State, task: Task) -> dict[str, Any]:
    """The results of the steps that the task needs, by step, for those that have a schema."""
    step = state.tasks[task.parent] if task.item and task.parent else task
    graph = state.graph_of(step)
    names = (graph.results.get(need) for need in step.spec.needs) if graph else ()
    needed = (state.tasks[name] for name in names if name)
    return {
        each.step: data_of(state, each)
        for each in needed
        if each.end == "completed" and schema_of(state, each) is not None
    }


async def _outcome(segment: Segment, call: Call) -> ev.TaskAnswered:
    assert call.finish is not None
    task, ok = segment.task, call.status == "done"
    text = clip(await results.whole(segment.log, call.finish), MAX_STEP_RESULT_CHARS)
    if task.role == "review":
        return verdicts.read(task, text, ok=ok)
    return ev.TaskAnswered(task=task.id, ok=ok, result=text, final=is_final(call))


async def _cancel(state: State, call: Call, runtime: Runtime, progress: TaskProgress) -> str:
    """Ask the agent to cancel. Returns the reason to give if the task has not ended."""
    faults = []
    for replica in possible_replicas(runtime, call.agent, state.tasks[call.task].facts["url"]):
        try:
            async with open_peer(runtime, replica, traceparent(state, call.id)) as peer:
                try:
                    progress.snapshot(await peer.cancel(progress.task))
                except PeerError as error:
                    # It may have ended a moment ago.
                    faults.append(error)
                    progress.snapshot(await peer.fetch(progress.task))
                    break
                while progress.status.state != a2a.TASK_STATE_UNSPECIFIED and not progress.ended:
                    await asyncio.sleep(0.2)
                    progress.snapshot(await peer.fetch(progress.task))
                break
        except PeerError as error:
            faults.append(error)
    return f"that failed: {faults[0]}" if faults else "it did not say that it had"

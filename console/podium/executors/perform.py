"""`perform`: one segment of work on one task. It is safe to call twice."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from contextlib import suppress

from podium.agent.loop import run_agent, run_tool
from podium.agent.task_context import Pause, TaskContext
from podium.core import budget, remote
from podium.core import events as ev
from podium.core.attempt_outcome import conclusion
from podium.core.errors import PodiumError
from podium.core.messages import Message
from podium.core.schedule import Work, next_steps, resting, withdrawing
from podium.core.state import State, Task
from podium.core.text import clip
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment, Superseded, WorkerInfo
from podium.journal.waiting import uninterrupted
from podium.runtime.runtime import Runtime

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.25


async def perform(
    log: RunLog, work: Work, runtime: Runtime, *, assume_yes: bool, worker: WorkerInfo | None = None
) -> None:
    """Cancel it to stop the segment: it settles its calls, then pauses the task.

    If a segment is marked as running, this takes over from it, and that one can record no more.
    A worker never takes over: it may have been frozen since it was given the work.
    """
    segment = Segment(log, work.task, -1, worker)
    if resting(log.state, segment.task):
        await _rest(log, segment.task)
        return

    def begin(state: State) -> list[ev.Event]:
        if work not in next_steps(state) or withdrawing(state, task := segment.task):
            return []
        if resting(state, task) or (worker and task.working):
            return []
        member = None if remote.is_open(task) else runtime.registry.assign(task, state)
        if member and worker and worker.agents is not None and member.name not in worker.agents:
            able = runtime.registry.candidates(task.doer)
            member = next((each for each in able if each.name in worker.agents), member)
        segment.number = task.segment + 1
        name, site = (worker.name, worker.site) if worker else (None, None)
        agent = member.name if member else task.doer
        elsewhere = member.remote if member else task.remote
        return [ev.TaskStarted(task=task.id, agent=agent, remote=elsewhere, worker=name, site=site)]

    ending: ev.Event = ev.TaskPaused(task=work.task)
    try:
        fault = None
        try:
            await _take_stock(segment.task, runtime)
            await _warm(log.state, segment.task, runtime)
        except Exception as error:
            # Only a segment can record it. Unrecorded, the work would be listed again without end.
            fault = error
        if await log.record(begin):
            if fault:
                raise fault
            with runtime.registry.working(segment.task.doer, log):
                ending = await _in_time(segment, _attempt(segment, runtime, assume_yes)) or ending
        elif withdrawing(log.state, segment.task):
            await runtime.load_a2a("remote_executor")
            from podium.executors.a2a.remote_executor import withdraw

            await withdraw(log, segment.task, runtime)
    except Pause as pause:
        ending = ev.TaskPaused(task=work.task, on=pause.on, error=pause.error)
    except Superseded:
        pass
    except Exception as error:
        if not isinstance(error, PodiumError):
            _log.exception("Task %s of run %s broke", work.task, log.run)
        logs = runtime.workspace.paths.data / "logs"
        bug = f"Podium hit a fault of its own ({error!r}). The details are in {logs}; resuming tries again."
        ending = ev.TaskPaused(task=work.task, error=str(error) if isinstance(error, PodiumError) else bug)
    finally:
        if not log.failure:
            await uninterrupted(_end(segment, runtime, ending))


async def _rest(log: RunLog, task: Task) -> None:
    """The scheduler then lists the work again, once there is a slot for it."""
    try:
        while resting(log.state, task) and (left := task.due - time.time()) > 0:
            log.preview(task.id).status = f"Trying '{task.step}' again in {math.ceil(left)} s."
            await asyncio.sleep(min(left, _TICK_SECONDS))
        await log.record(lambda state: [ev.TimePassed()] if resting(state, task) else [])
    finally:
        log.previews.pop(task.id, None)


async def _take_stock(task: Task, runtime: Runtime) -> None:
    """Since the run began, rules may have changed, and the agent been added, moved or drained."""
    await runtime.refresh(force=bool(task.agent and not runtime.registry.candidates(task.agent)))
    if task.agent:
        await runtime.registry.search(task.agent)


async def _warm(state: State, task: Task, runtime: Runtime) -> None:
    """Podium's own imports take seconds, which must not come out of a step's timeout."""
    if not any(each.spec.timeout for each in state.lineage(task)):
        return
    if task.kind == "agent":
        await runtime.local_agents()
    await runtime.hub.warm()
    if (tool := runtime.hub.tools.get(task.spec.tool or "")) and tool.bundled:
        # The call meets the same failure, and records it.
        with suppress(PodiumError):
            await runtime.hub.connect(tool.name)


async def _attempt(segment: Segment, runtime: Runtime, assume_yes: bool) -> ev.TaskAnswered | None:
    task = segment.task
    if task.kind == "tool":
        return await run_tool(segment, runtime, assume_yes=assume_yes)
    if task.remote:
        await runtime.load_a2a("remote_executor")
        from podium.executors.a2a.remote_executor import run_remote

        return await run_remote(segment, runtime, assume_yes=assume_yes)
    agent = runtime.workspace.agents.get(task.doer)
    if agent is None:
        raise Pause(error=f"{runtime.registry.unknown(task.doer)} Add it, then resume.")
    work = TaskContext(segment, runtime, agent, assume_yes)
    if task.parent is None:
        return await run_agent(work)
    return await (await runtime.local_agents()).send(work, run_agent)


async def _in_time(segment: Segment, attempt: Awaitable[ev.TaskAnswered | None]) -> ev.TaskAnswered | None:
    """Stops the attempt when its time, or the run's, is up. Clocks stand still for a person."""
    state, job = segment.state, asyncio.ensure_future(attempt)
    try:
        while not job.done():
            now = time.time()
            run = budget.run_left(state, now)
            left = min(budget.task_left(state, segment.task, now), 5.0 if run is None else min(run, 5.0))
            if left <= 0:
                break
            await asyncio.wait([job], timeout=left + 0.005)
    finally:
        if job.cancel():
            await uninterrupted(asyncio.wait([job]))
    return None if job.cancelled() else job.result()


async def _end(segment: Segment, runtime: Runtime, ending: ev.Event) -> None:
    task = segment.task

    def decide(state: State) -> list[ev.Event]:
        if not segment.live:
            return []
        local = task.kind == "agent" and not task.remote and task.role != "compact"
        # A message may have arrived since the agent answered.
        overtaken = isinstance(ending, ev.TaskAnswered) and local and conclusion(state, task) is None
        overtaken |= isinstance(ending, ev.TaskAnswered) and task.remote and remote.has_more(state, task)
        stopping = any(each.stop and each.stop.then == "retry" for each in segment.state.lineage(task))
        return [ev.TaskPaused(task=task.id) if overtaken or (stopping and local) else ending]

    seconds, expired = task.clock.at(time.time()) - task.attempt_began, segment.expired
    if recorded := await segment.log.record(decide):
        if task.kind == "agent" and (expired or isinstance(recorded[0], ev.TaskAnswered)):
            ok = isinstance(ending, ev.TaskAnswered) and ending.ok
            runtime.registry.attempted(task.doer, ok, seconds)
        for each in segment.state.lineage(task):
            if each.end == "completed" and each.kind == "agent" and each.role in ("turn", "step", "delegate"):
                await _remember(segment.state, each, runtime)


async def _remember(state: State, task: Task, runtime: Runtime) -> None:
    # One caller's task must not be recalled into another's.
    if state.began and state.began.caller:
        return
    # A task that only used memory is not stored: forgetting the fact could not find the copy.
    messages = state.threads[task.thread].messages[task.opening :]
    if not runtime.workspace.settings.memory.enabled or _only_memory(messages):
        return
    asked = task.prompt.partition("\n\n<step_result")[0]
    text = f"Task: {clip(asked, 300)}\nResult: {clip(task.result, 700)}"
    calls = (state.calls[call.id] for message in messages for call in message.calls)
    tools = list(dict.fromkeys(call.tool for call in calls if call.status == "done" and "__" in call.tool))
    try:
        source = f"{task.doer} in run {state.id}"
        await runtime.memory.add(text, kind="task", source=source, run=state.id, key=f"{state.id}/{task.id}")
        if len(tools) > 1:
            await runtime.catalogue.used_together(tools)
    except PodiumError as error:
        runtime.tell(f"The task was not added to memory. {error}")


def _only_memory(messages: list[Message]) -> bool:
    tools = {call.name for message in messages for call in message.calls}
    recalled = any(each.kind == "memory" for message in messages for each in message.attachments)
    return (recalled or bool(tools)) and tools <= {"remember", "recall"}

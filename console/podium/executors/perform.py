"""Runs one segment: a task's work until it ends or must wait."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from contextlib import suppress

from podium.agent.task_context import Pause
from podium.agent.task_memory import remember_task
from podium.core import budget, invocation, outside, remote
from podium.core import events as ev
from podium.core.attempt_outcome import conclusion
from podium.core.errors import PodiumError
from podium.core.schedule import Work, next_steps, resting, withdrawing
from podium.core.state import State, Task
from podium.executors import expansion, patience, worktree_entry
from podium.executors.table import Executors, executor_name
from podium.hooks import lifecycle
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment, Superseded, WorkerInfo
from podium.journal.waiting import uninterrupted
from podium.models.errors import Filtered
from podium.models.outages import Outage
from podium.runtime.runtime import Runtime

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.25


async def perform(
    log: RunLog, work: Work, executors: Executors, *, assume_yes: bool, worker: WorkerInfo | None = None
) -> None:
    """Record the segment's start, run the task's executor, and record the end. Safe to call twice.

    Cancel it to stop the segment: it settles its calls, then pauses the task. If the journal shows another
    segment as running, this one takes over and the other can write no more. A cluster worker never takes
    over, as it may have been suspended since it was given the work.
    """
    runtime, segment = executors.runtime, Segment(log, work.task, -1, worker)
    if resting(log.state, segment.task):
        await _back_off(log, segment.task)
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
        started = ev.TaskStarted(task=task.id, agent=agent, remote=elsewhere, worker=name, site=site)
        return [started.model_copy(update={"outside": bool(member and member.outside)})]

    ending: ev.Event = ev.TaskPaused(task=work.task)
    remarks: list[ev.Event] = []
    filtered = False
    try:
        fault = None
        try:
            await _refresh_team(segment.task, runtime)
            await _warm(log.state, segment.task, executors)
        except Exception as error:
            # Raised once the segment has begun. If it went unrecorded, the work would be listed forever.
            fault = error
        if await log.record(begin):
            if fault:
                raise fault
            with runtime.registry.working(segment.task.doer, log):
                ending = await _with_timeout(segment, _attempt(segment, executors, assume_yes)) or ending
        elif withdrawing(log.state, segment.task):
            await (await executors.get(executor_name(segment.task))).withdraw(log, segment.task)
    except Pause as pause:
        ending = ev.TaskPaused(task=work.task, on=pause.on, error=pause.error)
    except (Superseded, lifecycle.Unscreened):
        pass
    except lifecycle.Blocked as error:
        filtered, ending = True, ev.TaskAnswered(task=work.task, ok=False, result=str(error), final=True)
    except Filtered as error:
        # It is about this task alone, so a step fails. A person's own turn can resume on another model.
        filtered, review = True, segment.task.role == "review"
        failed = ev.TaskAnswered(task=work.task, ok=False, result=str(error), final=review)
        began = segment.task.began
        fails = segment.task.parent or (began and began.turn.one_of_many)
        ending = failed if fails else ev.TaskPaused(task=work.task, error=str(error))
    except Exception as error:
        if not isinstance(error, PodiumError):
            _log.exception("Task %s of run %s broke", work.task, log.run)
        logs = runtime.workspace.paths.data / "logs"
        bug = f"Podium hit an internal error ({error!r}). The details are in {logs}; resuming tries again."
        ending = ev.TaskPaused(task=work.task, error=str(error) if isinstance(error, PodiumError) else bug)
        if isinstance(error, Outage) and log.state.patient:
            ending, *remarks = patience.wait_out(log.state, segment.task, error)
    finally:
        if not log.failure:
            await uninterrupted(_end(segment, runtime, ending, remarks, filtered=filtered))


async def _back_off(log: RunLog, task: Task) -> None:
    """Wait until a retry is due. The scheduler then lists the work again when a slot is free."""
    try:
        while resting(log.state, task) and (left := task.due - time.time()) > 0:
            log.preview(task.id).status = f"Trying '{task.step}' again in {math.ceil(left)} s."
            await asyncio.sleep(min(left, _TICK_SECONDS))
        await log.record(lambda state: [ev.TimePassed()] if resting(state, task) else [])
    finally:
        log.previews.pop(task.id, None)


async def _refresh_team(task: Task, runtime: Runtime) -> None:
    """Reload rules and agents, which may have changed since the run began."""
    await runtime.refresh(force=bool(task.agent and not runtime.registry.candidates(task.agent)))
    if task.agent:
        await runtime.registry.search(task.agent)


async def _warm(state: State, task: Task, executors: Executors) -> None:
    """Do slow imports before a step's timeout starts to count."""
    if not any(each.spec.timeout for each in state.lineage(task)):
        return
    runtime = executors.runtime
    if task.kind == "agent":
        able = runtime.registry.candidates(task.doer)
        await executors.get("acp" if able and all(each.outside for each in able) else "local")
    await runtime.mcp.warm()
    if (tool := runtime.mcp.tools.get(task.spec.tool or "")) and tool.bundled:
        # The call itself will fail in the same way, and record it.
        with suppress(PodiumError):
            await runtime.mcp.connect(tool.name)


async def _attempt(segment: Segment, executors: Executors, assume_yes: bool) -> ev.TaskAnswered | None:
    if not await worktree_entry.enter(segment, executors.runtime):
        return None
    await lifecycle.before_work(executors.runtime.hooks(segment))
    if invocation.pending(segment.task):
        failure = await expansion.expand(segment, executors.runtime, assume_yes)
        if invocation.pending(segment.task):
            return failure
        # Prompt hooks have yet to see the command's text.
        await lifecycle.before_work(executors.runtime.hooks(segment))
    executor = await executors.get(executor_name(segment.task))
    if executor_name(segment.task) == "local":
        executors.preload_tools(segment.log)
    answer = await executor.run(segment, assume_yes=assume_yes)
    return await lifecycle.before_answer(executors.runtime.hooks(segment), answer) if answer else None


async def _with_timeout(
    segment: Segment, attempt: Awaitable[ev.TaskAnswered | None]
) -> ev.TaskAnswered | None:
    """Cancel the attempt at the task's or the run's time limit. Waiting for a person does not count."""
    state, job = segment.state, asyncio.ensure_future(attempt)
    watch = patience.StallWatch(segment)
    try:
        while not job.done():
            now = time.time()
            run = budget.run_left(state, now)
            left = min(budget.task_left(state, segment.task, now), 5.0 if run is None else min(run, 5.0))
            if left <= 0:
                break
            if not (await asyncio.wait([job], timeout=min(left, watch.interval) + 0.005))[0]:
                await watch.check()
    finally:
        if job.cancel():
            await uninterrupted(asyncio.wait([job]))
    return None if job.cancelled() else job.result()


async def _end(
    segment: Segment, runtime: Runtime, ending: ev.Event, remarks: list[ev.Event], *, filtered: bool
) -> None:
    task = segment.task

    def decide(state: State) -> list[ev.Event]:
        if not segment.live:
            return []
        local = (
            task.kind == "agent"
            and not (task.remote or task.outside)
            and task.role != "compact"
            and not invocation.pending(task)
        )
        # A message may have arrived since the agent answered.
        overtaken = (
            isinstance(ending, ev.TaskAnswered) and local and not filtered and conclusion(state, task) is None
        )
        overtaken |= isinstance(ending, ev.TaskAnswered) and task.remote and remote.has_more(state, task)
        if isinstance(ending, ev.TaskAnswered) and ending.ok and task.outside:
            overtaken |= outside.has_more(state, task)
        stopping = any(each.stop and each.stop.then == "retry" for each in segment.state.lineage(task))
        return [ev.TaskPaused(task=task.id)] if overtaken or (stopping and local) else [ending, *remarks]

    seconds, expired = task.clock.at(time.time()) - task.attempt_began, segment.expired
    if recorded := await segment.log.record(decide):
        if task.kind == "agent" and (expired or isinstance(recorded[0], ev.TaskAnswered)):
            ok = isinstance(ending, ev.TaskAnswered) and ending.ok
            runtime.registry.attempted(task.doer, ok, seconds)
        for each in segment.state.lineage(task):
            if each.end == "completed" and each.kind == "agent" and each.role in ("turn", "step", "delegate"):
                await remember_task(segment.state, each, runtime)
        await worktree_entry.leave(segment, runtime)

"""Runs a task on an outside agent. Each stretch of its work is a call through the gate."""

from podium.agent.task_context import Pause, TaskContext, local_agent
from podium.core import budget, outside, placement
from podium.core import events as ev
from podium.core.calls import next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.messages import Usage
from podium.core.state import Call, State
from podium.core.text import clip
from podium.executors import verdicts
from podium.executors.acp.agent_tool import AgentTool
from podium.executors.acp.follower import overspent
from podium.executors.acp.launch import Unusable
from podium.executors.acp.pool import Pool
from podium.executors.base import Executor, is_final
from podium.hooks import lifecycle
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.tools import results

_NOT_ON_A_CLUSTER = (
    "{} is an outside agent, and those do not work on a cluster, since their logins and conversations stay "
    "on one machine. Run this without the cluster, or give the step to another agent."
)
_LOST = "Podium stopped while the agent worked, so how far it got is not known."


class AcpExecutor(Executor):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._pool = Pool()

    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        task = segment.task
        if segment.worker:
            return ev.TaskAnswered(
                task=task.id, ok=False, result=_NOT_ON_A_CLUSTER.format(task.doer), final=True
            )
        try:
            while not task.requests:
                await self.runtime.refresh()
                if not (agent := local_agent(self.runtime, task)).acp:
                    return None
                if answer := await self._advance(TaskContext(segment, self.runtime, agent, assume_yes)):
                    return answer
        except Unusable as error:
            # Its rivals need not wait for it.
            if placement.contending(segment.state, task):
                return ev.TaskAnswered(task=task.id, ok=False, result=str(error), final=True)
            raise Pause(error=str(error)) from error
        finally:
            segment.log.previews.pop(task.id, None)
        return None

    async def _advance(self, ctx: TaskContext) -> ev.TaskAnswered | None:
        """Do the next unfinished thing."""
        segment, state, task = ctx.segment, ctx.state, ctx.task
        call = outside.stretch(state, task)
        if call and call.phase == "started" and not call.returned:
            await segment.append(ev.CallFinished(call=call.id, status="unknown", result=_LOST))
        elif call and not call.finish:
            tool = AgentTool(ctx, self._pool)
            await self.runtime.gate(segment, assume_yes=ctx.assume_yes).advance(call, tool)
            if tool.obstacle:
                raise tool.obstacle
        elif (call and call.status in ("failed", "rejected", "denied")) or (
            call and call.status == "done" and not outside.has_more(state, task)
        ):
            return await _outcome(ctx, call)
        else:
            await lifecycle.before_work(ctx.hooks)
            await self._request(ctx)
        return None

    async def _request(self, ctx: TaskContext) -> None:
        """Open the next stretch, or the request for a limit that stands in its way."""
        task, going_on = ctx.task, self._pool.busy(ctx.segment)
        limit: ev.RequestOpened | None = None

        def decide(state: State) -> list[ev.Event]:
            nonlocal limit
            if lifecycle.unscreened(ctx.hooks):
                return []
            limit = overspent(ctx)
            if not going_on:
                limit = limit or budget.over_budget(state, task, Usage())
                limit = limit or budget.task_limit(state, task, ctx.agent.max_turns)
            if limit:
                return [] if limit.id in state.requests else [limit]
            texts = [] if going_on else [message.content for message in outside.unheard(state, task)]
            texts += [verdicts.INSTRUCTION] * bool(texts and task.role == "review")
            arguments = {"message": "\n\n".join(texts)} if texts else {}
            upto = len(ctx.thread.messages) if texts else outside.heard(state, task)
            name, tool = next_call_id(state), outside.tool_name(task.doer)
            return [
                ev.CallRequested(call=name, task=task.id, tool=tool, arguments=arguments),
                ev.RemoteUpdated(task=task.id, facts={"upto": upto}),
            ]

        await ctx.segment.record(decide)
        if limit:
            raise Pause(on=limit.id)

    async def release(self, run: str) -> None:
        await self._pool.release(run)

    async def close(self) -> None:
        await self._pool.release()


async def _outcome(ctx: TaskContext, call: Call) -> ev.TaskAnswered:
    assert call.finish is not None
    task, ok = ctx.task, call.status == "done"
    text = clip(await results.whole(ctx.segment.log, call.finish), MAX_STEP_RESULT_CHARS)
    if task.role == "review":
        return verdicts.read(task, text, ok=ok)
    return ev.TaskAnswered(task=task.id, ok=ok, result=text, final=is_final(call))

"""Follows an outside agent's prompt until it ends, or until a person must decide something."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from acp import RequestError

from podium.agent.task_context import TaskContext
from podium.core import budget, outside
from podium.core import events as ev
from podium.core.state import Call
from podium.core.text import one_line
from podium.executors.acp import usage
from podium.executors.acp.briefing import described
from podium.executors.acp.connection import Broken, Permission, Request
from podium.executors.acp.pool import Running
from podium.executors.acp.reports import BY_PODIUM, Reporter
from podium.executors.acp.requests import Requests
from podium.tools.base import Result
from podium.tools.mcp.types import ToolOutput

STALLS = 3
"""An agent that is silent for this many times `limits.stall` is taken to hang."""
_CANCEL_SECONDS, _LAST_WORD_SECONDS = 2.0, 0.2
_STOPS = {
    "max_tokens": "reached its model's output limit",
    "max_turn_requests": "reached its own limit of model calls",
    "refusal": "refused the task",
    "cancelled": "gave up",
}
_UNCONFIRMED = "It began, and its end was not reported: it may or may not have taken effect, or only in part."


async def settle(ctx: TaskContext, status: ev.CallEnd, *, unused: bool = False) -> None:
    """End the calls that the agent began and will not report on. With `unused`, also those it never began."""
    calls = outside.open_reports(ctx.state, ctx.task)
    ends: list[ev.Event] = [
        ev.CallFinished(call=call.id, status=status, result=_UNCONFIRMED)
        if call.phase == "started"
        else ev.CallFinished(call=call.id, status="cancelled", result="It was not carried out.")
        for call in calls
        if call.phase in ("started", "new") or (unused and call.phase == "cleared")
    ]
    ends += [_left_undone(call) for call in calls if unused and call.phase == "cleared"]
    if ends:
        await ctx.segment.append(*ends)


def _left_undone(call: Call) -> ev.Notice:
    """An agent that has reloaded its conversation may believe, and say, that the call ran."""
    text = (
        f"{call.agent} did not come back for {one_line(described(call), 200)}, so it is not known to be done."
    )
    return ev.Notice(text=text, level="warning", task=call.task)


def overspent(ctx: TaskContext) -> ev.RequestOpened | None:
    """The request to open if the reported usage has reached a budget."""
    state, agent = ctx.state, ctx.agent
    for topic, spent in (("tokens", state.spend.tokens), ("cost", state.spend.cost or 0.0)):
        if (limit := getattr(state.limits, topic)) is not None and spent >= limit:
            return budget.run_limit(state, ctx.task, topic)
    return budget.agent_cap(ctx.task, agent.max_tokens, agent.max_cost)


class Follower:
    def __init__(self, ctx: TaskContext, running: Running) -> None:
        self._ctx, self._running, self._connection = ctx, running, running.connection
        self._reporter = Reporter(ctx, running.activity)
        confined = running.connection.launch.enclosure is not None
        self._requests = Requests(ctx, running.activity, running.backlog, confined=confined)

    async def follow(self) -> Result:
        """Raises `Broken`, `Unusable` or `Outage`."""
        ctx, connection, backlog = self._ctx, self._connection, self._running.backlog

        def wake(events: Sequence[ev.Event]) -> None:
            if any(isinstance(event, ev.TaskSteered) for event in events):
                connection.inbox.put_nowait(None)

        stop = ctx.segment.log.subscribe(wake)
        try:
            await self._requests.advance()
            while not backlog.waiting:
                if await self._out_of_budget():
                    return await self._suspended(f"{outside.SUSPENDED}, as a budget is spent.")
                await self._steer()
                item = await self._next()
                if item is connection.prompting:
                    return await self._ended()
                if isinstance(item, Request) and connection.cancelled:
                    _withdraw(item)
                elif isinstance(item, Request):
                    await self._requests.take(item)
                elif item is not None:
                    await self._reporter.take(item)
            names = ", ".join(call.id for call in backlog.waiting[1])
            return await self._suspended(f"{outside.SUSPENDED} until {names} is decided.")
        finally:
            stop()

    async def _next(self) -> Any:
        connection, seconds = self._connection, STALLS * self._ctx.state.limits.stall
        try:
            async with asyncio.timeout(seconds):
                return await connection.inbox.get()
        except TimeoutError:
            await self._reporter.flush()
            raise Broken(
                f"{connection.name} sent nothing for {seconds:g} s, so it was stopped. If it needs longer, "
                f"raise `stall` under [limits].{connection.process.pipes.last_words}"
            ) from None

    async def _out_of_budget(self) -> bool:
        """An answer that is already paid for is let in."""
        prompting = self._connection.prompting
        assert prompting is not None
        return (
            bool(overspent(self._ctx))
            and not (await asyncio.wait([prompting], timeout=_LAST_WORD_SECONDS))[0]
        )

    async def _steer(self) -> None:
        """The protocol takes no message during a prompt, so end the prompt once no call is under way."""
        state, task = self._ctx.state, self._ctx.task
        due = outside.unheard(state, task) and self._connection.inbox.empty()
        if due and not any(call.phase == "started" for call in outside.open_reports(state, task)):
            await self._connection.cancel()

    async def _suspended(self, text: str) -> Result:
        await self._reporter.flush()
        return Result(ToolOutput(text))

    async def _ended(self) -> Result:
        ctx, connection, activity = self._ctx, self._connection, self._running.activity
        prompting, connection.prompting = connection.prompting, None
        assert prompting is not None
        await self._reporter.flush()
        async with connection.explained():
            response = await prompting
        reports = (connection.process.pipes.usage, (response.field_meta or {}).get("usage"))
        if not activity.metered and (spent := next(filter(None, map(usage.counted, reports)), None)):
            await self._reporter.spent(spent)
        await self._warn_if_unmetered()
        more, why = bool(outside.unheard(ctx.state, ctx.task)), response.stop_reason
        told = any(message.content == activity.refusal for message in ctx.thread.messages[ctx.task.opening :])
        if activity.refusal and not more and not told:
            # Codex and Qwen Code end their turn at a refusal, where Podium's own agents look for another way.
            await ctx.segment.append(ev.TaskSteered(task=ctx.task.id, text=activity.refusal))
            more = True
        for report in activity.reports.values():
            await self._reporter.finish(report.written, BY_PODIUM)
        await settle(ctx, "unknown", unused=not more)
        if more:
            return Result(ToolOutput(activity.answer or "Stopped to read a new message."))
        ended = (ev.OutsideReported(task=ctx.task.id, ended=True),)
        if activity.refusal:
            output = ToolOutput(f"{connection.name} could not go on. {activity.refusal}", is_error=True)
        elif why in _STOPS:
            output = ToolOutput(f"{connection.name} {_STOPS[why]}. {activity.answer}".strip(), is_error=True)
        else:
            output = ToolOutput(activity.answer or f"{connection.name} finished without a message.")
        return Result(output, events=ended)

    async def _warn_if_unmetered(self) -> None:
        state, task = self._ctx.state, self._ctx.task
        blind = {"tokens": task.spend.unmetered, "cost": task.spend.cost is None}
        topics = [topic for topic in blind if blind[topic] and getattr(state.limits, topic) is not None]
        what = " or ".join(topics)
        text = f"{task.doer} reports no {what}, so that limit does not hold it. --max-seconds does."
        if topics and all(entry.text != text for entry in state.entries):
            await self._ctx.segment.append(ev.Notice(text=text, level="warning", task=task.id))

    async def wind_down(self) -> None:
        """Ask the agent to stop, and briefly record its last reports."""
        connection, backlog, deadline = (
            self._connection,
            self._running.backlog,
            time.monotonic() + _CANCEL_SECONDS,
        )
        await connection.cancel()
        if backlog.waiting:
            _withdraw(backlog.waiting[0])
        with suppress(TimeoutError):
            while connection.prompting and (left := deadline - time.monotonic()) > 0:
                item = await asyncio.wait_for(connection.inbox.get(), left)
                if item is connection.prompting:
                    break
                if isinstance(item, Request):
                    _withdraw(item)
                elif item is not None:
                    await self._reporter.take(item)
        await self._reporter.flush()


def _withdraw(request: Request) -> None:
    if isinstance(request, Permission):
        request.choose()
    else:
        request.answer(RequestError.request_cancelled())

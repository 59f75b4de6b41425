"""One stretch of an outside agent's work, as a tool behind the gate."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core import outside, remote, rules
from podium.core.errors import PodiumError
from podium.core.state import Call
from podium.executors.acp import briefing, launch
from podium.executors.acp.connection import START_SECONDS, Broken, Connection
from podium.executors.acp.follower import Follower, settle
from podium.executors.acp.pool import Pool, Running, dismiss
from podium.executors.acp.reports import Activity
from podium.journal.waiting import uninterrupted
from podium.models.outages import Outage
from podium.tools.base import Inspection, Refusal, Result, Tool
from podium.tools.grants import admits
from podium.tools.mcp.types import ToolOutput
from podium_servers.preview import sandbox


class AgentTool(Tool):
    def __init__(self, ctx: TaskContext, pool: Pool) -> None:
        self._ctx, self._pool = ctx, pool
        self.obstacle: PodiumError | None = None
        """What must pause the task, now that its call has ended."""

    async def inspect(self, call: Call) -> Inspection:
        ctx, name, message = self._ctx, self._ctx.agent.name, call.arguments.get("message", "")
        if not isinstance(message, str):
            raise Refusal("Nothing was sent: the argument 'message' must be text.")
        if not admits(ctx.task.grants, call.tool):
            raise Refusal(
                f"Denied: {name} cannot be held to the tools of whoever handed it this work. "
                f"Add {call.tool} to those tools to allow it.",
                rule="agent",
            )
        confined = await asyncio.to_thread(launch.confinable, ctx.environment)
        writes = any(admits(ctx.grants, tool) for tool in (*rules.WRITES, rules.SHELL))
        self._frozen = confined and (ctx.state.mode == "plan" or ctx.task.role == "review" or not writes)
        note = await asyncio.to_thread(launch.terms, ctx.environment, ctx.agent, frozen=self._frozen)
        agreed = self._agreed(call, note)
        if self._frozen and not agreed:
            agreed = self._agreed(call, launch.terms(ctx.environment, ctx.agent, frozen=False))
        # To leave a sandbox that holds commands is for a person to allow, and not for `--yes`.
        leaves = not confined and sandbox.confines(ctx.environment.config) and not agreed
        return Inspection(
            "allow" if agreed else "ask",
            "repeatable" if self._frozen else "effect",
            may_write=not self._frozen,
            access=("network",) if confined else ("host",),
            open_already=() if leaves else rules.ACCESS_KINDS,
            title=f"Let the outside agent {name} work on this?",
            note=note,
            view="text",
            body=f"{note}\n\n" * leaves + (message or "It goes on with its task."),
        )

    def _agreed(self, call: Call, note: str) -> bool:
        """Whether a person has let the agent work in this conversation, on the same terms."""
        state = self._ctx.state
        for each in reversed(state.calls.values()):
            ours = each.tool == call.tool and state.tasks[each.task].thread == self._ctx.task.thread
            if ours and each is not call and each.request and each.reply:
                return each.reply.choice == "approve" and note in each.request.why + each.request.body
        return False

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        """Hold the agent's process, running and guarded. Afterwards it is suspended or gone."""
        ctx = self._ctx
        wanted = await asyncio.to_thread(
            launch.plan, ctx.environment, ctx.agent, ctx.grants, frozen=self._frozen
        )
        running = await self._pool.take(ctx.segment)
        if running and not (running.connection.launch == wanted and running.connection.process.alive):
            await dismiss(running)
            running = None
        self._restarted, self._loaded, self._kept = running is None, running is not None, False
        self._running = running = running or Running(Connection(wanted))
        self._guard, self._moved = ExitStack(), list[str]()
        try:
            if wanted.enclosure:
                self._guard.enter_context(wanted.enclosure.guarded(self._moved))
            if self._restarted:
                await self._start(running)
            yield
        finally:
            with self._guard:
                if self._kept:
                    self._pool.keep(ctx.segment, running)
                else:
                    await uninterrupted(running.connection.close())

    async def _start(self, running: Running) -> None:
        ctx, state, connection = self._ctx, self._ctx.state, running.connection
        await settle(ctx, "unknown")
        conversation = outside.conversation(state, ctx.task)
        # A fork must not continue the original's session.
        own = conversation and not (state.forked and conversation.prompted < state.forked.seq)
        earlier = conversation.session if conversation and own else ""
        ctx.segment.preview.status = f"Starting {ctx.agent.name}."
        try:
            await connection.open(state.id, earlier, min(START_SECONDS, max(state.limits.stall, 5.0)))
        except Broken as error:
            raise Refusal(str(error)) from error
        finally:
            ctx.segment.log.previews.pop(ctx.task.id, None)
        self._loaded = connection.session == earlier
        calls = briefing.since_last_answer(ctx)
        running.backlog.undelivered = [call for call in calls if call.status == "rejected"]

    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        running, connection = self._running, self._running.connection
        connection.process.resume()
        if not connection.prompting:
            await self._prompt(call)
        try:
            result = await Follower(self._ctx, running).follow()
        except (Broken, launch.Unusable, Outage) as error:
            await self._stop("unknown")
            self.obstacle = None if isinstance(error, Broken) else error
            output = ToolOutput(str(error), is_error=True)
            return self._unguarded(Result(output, cancelled=self.obstacle is not None))
        await connection.process.suspend()
        self._kept = True
        return self._unguarded(result)

    async def _prompt(self, call: Call) -> None:
        ctx, state, task, running = self._ctx, self._ctx.state, self._ctx.task, self._running
        preface = briefing.preface(ctx, restarted=self._restarted, loaded=self._loaded, frozen=self._frozen)
        text = "\n\n".join(filter(None, (preface, call.arguments.get("message")))) or "Carry on."
        connection, heard = running.connection, task.facts["upto"]
        messages = remote.said(state, task, outside.heard(state, task), heard)
        takes = connection.can.prompt_capabilities
        attached = await briefing.attachments(ctx, messages, images=bool(takes and takes.image))
        await ctx.segment.append(
            ev.OutsidePrompted(task=task.id, session=connection.session, heard=heard, preface=preface)
        )
        running.activity = Activity()
        connection.prompt([briefing.text_block(ctx.segment.log.redact(text)), *attached])

    async def interrupted(self, call: Call, inspection: Inspection) -> Result | None:
        await Follower(self._ctx, self._running).wind_down()
        await self._stop("cancelled")
        text = f"{call.agent} was stopped before it finished, so the work may be partly done."
        return self._unguarded(Result(ToolOutput(text), cancelled=True))

    async def _stop(self, status: ev.CallEnd) -> None:
        await self._running.connection.close()
        await settle(self._ctx, status)

    def _unguarded(self, result: Result) -> Result:
        """Put protected paths back, before the files are looked at."""
        self._guard.close()
        task = self._ctx.task.id
        result.events += tuple(
            ev.Notice(text=line.strip("[]"), level="warning", task=task) for line in self._moved
        )
        return result

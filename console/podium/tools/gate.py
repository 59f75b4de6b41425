"""The gate that every call passes: hooks, policy, approval, `call.started`, the effect, `call.finished`."""

import asyncio
from contextlib import suppress

from podium.core import events as ev
from podium.core import invocation, rejections
from podium.core.calls import doubt, movable
from podium.core.state import Call
from podium.hooks.runner import HookRunner
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted
from podium.tools import results
from podium.tools.base import Inspection, NotStarted, Refusal, Result, Tool
from podium.tools.call_hooks import CallHooks
from podium.tools.clearance import Clearance
from podium.tools.companions import COMPANIONS
from podium.tools.environment import ToolEnvironment
from podium.tools.mcp.types import ToolOutput


class Gate:
    """Decides whether a call runs, and records its start and end. `Runtime.gate` builds one."""

    def __init__(self, segment: Segment, environment: ToolEnvironment, *, assume_yes: bool) -> None:
        self._segment, self._environment, self._assume_yes = segment, environment, assume_yes
        self._companions = [each(segment, environment) for each in COMPANIONS]
        self._hooks = CallHooks(
            HookRunner(segment.log, segment.task, environment.workspace, environment.config, segment)
        )

    async def advance(self, call: Call, tool: Tool) -> None:
        """Take a call as far as it can go without a person. Every check is repeated each time."""
        self._segment.check_site(call.tool)
        try:
            if call.returned:
                await self._follow(call)
                return
            if call.phase == "started" and await self._recover(call, tool):
                return
            if call.error:
                raise Refusal(call.error)
            if inspection := await self._admit(call, tool):
                with suppress(NotStarted):
                    async with tool.ready(call):
                        await self._start(call, inspection)
                        work = self._perform(call, tool, inspection)
                        # A file write is short, so a cancellation waits for it.
                        await (uninterrupted(work) if inspection.change else work)
                        await self._follow(call)
        except Refusal as refusal:
            await self._refuse(call, refusal)

    async def finish(self, call: Call, result: Result | None) -> None:
        """Record the call's end, once hooks have seen it. None leaves the call open."""
        await self._receive(call, result)
        await self._follow(call)

    async def _refuse(self, call: Call, refusal: Refusal) -> None:
        # The reason why an edit fails may quote the file, so a filter must see it.
        failure = Result(ToolOutput(str(refusal), is_error=True))
        if not (refusal.rule or call.error) and (kept := self._hooks.returned(call, failure, None)):
            await self._segment.append(*kept)
            await self._follow(call)
            return
        status: ev.CallEnd = "denied" if refusal.rule else "failed"
        end = ev.CallFinished(call=call.id, status=status, result=str(refusal), rule=refusal.rule)
        await self._segment.append(end, *refusal.events)

    async def _receive(self, call: Call, result: Result | None, inspection: Inspection | None = None) -> None:
        """Record the result, even if cancelled meanwhile: as the call's end, or for hooks to see."""
        if result and (kept := self._hooks.returned(call, result, inspection)):
            await uninterrupted(self._segment.append(*kept))
        elif result:
            await uninterrupted(self._finish(call, result))

    async def _follow(self, call: Call) -> None:
        """Run the hooks on a result. Undo's snapshot comes after them, and so holds a formatter's changes."""
        if call.returned and not call.finish:
            result = await self._hooks.follow(call, call.returned)
            await uninterrupted(self._finish(call, result))

    async def _recover(self, call: Call, tool: Tool) -> bool:
        """Handle a call that started and never finished. False means that it must run again."""
        if call.start and call.start.safety == "effect":
            await self._segment.append(doubt(call, "Podium stopped after the call began."))
        else:
            await self.finish(call, await tool.recover(call))
        return call.phase != "started"

    async def _admit(self, call: Call, tool: Tool) -> Inspection | None:
        """The call's inspection, if it may start now. Whatever a hook changes is judged afresh."""
        hooks, arguments, inspection = self._hooks, call.arguments, await tool.inspect(call)
        while self._environment.workspace.hooks:
            if not await hooks.consult("PreToolUse", call, inspection):
                inspection.hook = hooks.verdict(call)
                # One hook's allow does not keep the request from the others.
                begun = any(each.point == "PermissionRequest" for each in call.hooks)
                asks = call.phase == "new" and (begun or self._clearance(call, inspection).asks)
                if not (asks and await hooks.consult("PermissionRequest", call, inspection)):
                    break
            if call.arguments is not arguments:
                arguments, inspection = call.arguments, await tool.inspect(call)
        return inspection if await self._clear(call, inspection) else None

    def _clearance(self, call: Call, inspection: Inspection) -> Clearance:
        segment, state, policy = self._segment, self._segment.state, self._environment.policy
        given = invocation.allowed(state, segment.task, str(self._environment.root))
        if extra := (*state.rules, *self._environment.anchored(given, restrict=False)):
            policy = policy.with_rules(extra)
        return Clearance(policy, state.mode, call, inspection, assume_yes=self._assume_yes)

    async def _clear(self, call: Call, inspection: Inspection) -> bool:
        """Apply the policy, asking for approval if needed. True if the call may start now."""
        segment, state, clearance = self._segment, self._segment.state, self._clearance(call, inspection)
        verdict, inspection.granted = clearance.verdict, clearance.granted
        if verdict.action == "deny":
            opening = "" if verdict.why.startswith("Denied") else "Denied: "
            raise Refusal(opening + verdict.why, rule=verdict.rule)
        # The rule or mode that allowed the call earlier may be gone, or its path may lead elsewhere now.
        lapsed = verdict.action == "ask" and call.decision and call.decision.action == "allowed"
        rejected = bool(rejections.on_call(state, call))
        if call.phase == "new" or (lapsed and not call.reply) or clearance.missing or rejected:
            event = await self._with_cautions(clearance.event(ask=rejected), call, inspection)
            await segment.append(
                rejections.flagged(state, event) if isinstance(event, ev.RequestOpened) else event
            )
            return movable(segment.state, segment.task) is call
        return True

    async def _with_cautions(self, event: ev.Event, call: Call, inspection: Inspection) -> ev.Event:
        if not isinstance(event, ev.RequestOpened):
            return event
        cautions = [await each.caution(call, inspection) for each in self._companions]
        return event.model_copy(update={"why": " ".join(filter(None, (*cautions, event.why)))})

    async def _start(self, call: Call, inspection: Inspection) -> None:
        change = inspection.change
        diff = inspection.body if change and not call.request else ""
        start = ev.CallStarted(call=call.id, safety=inspection.safety, change=change, diff=diff)
        for each in self._companions:
            start = await each.before(call, inspection, start)
        try:
            await self._segment.append(start)
        except asyncio.CancelledError:
            await self._segment.append(ev.CallWithdrawn(call=call.id))
            raise

    async def _perform(self, call: Call, tool: Tool, inspection: Inspection) -> None:
        async def wind_up() -> None:
            await self._receive(call, await tool.interrupted(call, inspection), inspection)

        try:
            result = await tool.perform(call, inspection)
        except NotStarted:
            await self._segment.append(ev.CallWithdrawn(call=call.id))
            raise
        except asyncio.CancelledError:
            await uninterrupted(wind_up())
            raise
        await self._receive(call, result, inspection)

    async def _finish(self, call: Call, result: Result) -> None:
        segment = self._segment
        if call.change and (call.returned.status == "done" if call.returned else not result.output.is_error):
            result.changed = (call.change.path,)
        for each in self._companions:
            await each.after(call, result)
        end = results.finished(
            segment.log,
            call.id,
            result.output,
            snapshot=result.snapshot,
            changed=result.changed,
            loaded=result.loaded,
            attachments=result.attachments,
        )
        update = results.for_flow(result.output) if results.feeds_flow(segment.task) else {}
        update |= {"status": "cancelled"} if result.cancelled else {}
        await segment.append(*result.events, end.model_copy(update=update), *self._hooks.sequel(call))
        await self._hooks.erase_replaced(call)

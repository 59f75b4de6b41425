"""Takes an outside agent's requests through the gate: for permission, and to read or write a file."""

import asyncio
import json
from dataclasses import dataclass, field

from acp import RequestError, schema

from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core import outside, rules
from podium.core.state import Call
from podium.core.text import clip
from podium.executors.acp import intents
from podium.executors.acp.briefing import described
from podium.executors.acp.connection import Permission, Read, Request, Write
from podium.executors.acp.intents import Intent
from podium.executors.acp.reported_tool import ReportedTool
from podium.executors.acp.reports import BY_PODIUM, Activity, Report, Reporter
from podium_servers.errors import Refused
from podium_servers.preview import locate, read_text, write_text

_REFUSED = RequestError.invalid_params().code


@dataclass
class Backlog:
    """The requests of one process that a person has a part in."""

    waiting: tuple[Request, list[Call]] | None = None
    asked: list[dict[str, object]] = field(default_factory=list)
    """The arguments of the waiting calls, before any edit by a person."""
    undelivered: list[Call] = field(default_factory=list)
    """Calls that were rejected after the process that asked had gone. Each answers one repeat of itself."""


class Requests:
    def __init__(self, ctx: TaskContext, activity: Activity, backlog: Backlog, *, confined: bool) -> None:
        self._ctx, self._activity, self._backlog, self._confined = ctx, activity, backlog, confined
        self._reporter = Reporter(ctx, activity)
        self._cover: tuple[Report, Call] | None = None
        """The approved edit that the write in hand carries out."""

    async def take(self, request: Request) -> None:
        """Answer the request, or leave it in the backlog if a person must decide."""
        await self._ctx.refresh()
        self._cover = None
        try:
            calls = await self._calls(request)
        except Refused as error:
            request.answer(RequestError(_REFUSED, str(error)))
            return
        self._backlog.waiting, self._backlog.asked = (request, calls), [call.arguments for call in calls]
        await self.advance()

    async def advance(self) -> None:
        """Take the waiting request as far as it can go."""
        if not self._backlog.waiting:
            return
        ctx, (request, calls) = self._ctx, self._backlog.waiting
        tool = ReportedTool(ctx.environment, ctx.grants, confined=self._confined)
        gate = ctx.runtime.gate(ctx.segment, assume_yes=ctx.assume_yes)

        def refused() -> Call | None:
            """The agent would carry out what it asked for, so an edited call counts too."""
            pairs = zip(calls, self._backlog.asked, strict=True)
            return next((call for call, asked in pairs if call.finish or call.arguments != asked), None)

        for tool.holding in (True, False):
            for call in calls:
                if call.phase in ("new", "cleared") and not refused():
                    await gate.advance(call, tool)
            if any(call.phase == "asked" for call in calls):
                break
        if first := refused():
            self._backlog.waiting = None
            await self._refuse(request, calls, first)
        elif all(call.phase == "started" for call in calls):
            self._backlog.waiting, self._activity.refusal = None, ""
            await self._grant(request, calls)

    async def _calls(self, request: Request) -> list[Call]:
        """The calls that must pass the gate first. There are none if the rules or an approval cover it."""
        ctx, environment = self._ctx, self._ctx.environment
        if isinstance(request, Permission):
            report = self._activity.merged(request.call)
            wanted = await asyncio.to_thread(intents.of_report, environment, ctx.agent.name, report.said)
            unasked = [call for call in report.calls if not call.finish and not call.decision]
            report.calls = await self._open(wanted, unasked)
            return report.calls
        assert isinstance(request, Read | Write)
        path = intents.shown(environment, request.path)
        try:
            secret = locate(environment.config, path, write=isinstance(request, Write)).secret
        except Refused:
            if isinstance(request, Read):
                raise
            # The gate refuses it too, and records that.
            return await self._open([Intent(intents.WRITE, {"path": path})], [])
        if isinstance(request, Read):
            verdict = environment.may("read", path, ctx.grants, secret=secret)
            approved = verdict.action == "ask" and any(
                call.decision and call.phase == "started" and call.arguments.get("path") == path
                for call in outside.open_reports(ctx.state, ctx.task)
            )
            free = verdict.action == "allow" or approved
            return [] if free else await self._open([Intent(rules.READ, {"path": path})], [])
        now = await asyncio.to_thread(read_text, environment.config, path)
        verdict = environment.may("write", path, ctx.grants, secret=secret)
        if verdict.action != "deny":
            self._cover = self._covering(path, now, request.content, free=verdict.action == "allow")
        if self._cover:
            return []
        return await self._open([intents.change(environment, path, [(now, request.content)])], [])

    def _covering(
        self, path: str, now: str | None, content: str, *, free: bool
    ) -> tuple[Report, Call] | None:
        """The edit that was let through for this write. One that named no file covers one write."""
        for report in self._activity.reports.values():
            for call in report.calls:
                if call.phase != "started" or not call.decision or call.tool not in rules.WRITES:
                    continue
                if "path" not in call.arguments and free and not report.wrote:
                    report.wrote = True
                    return report, call
                if call.arguments.get("path") == path:
                    diffs = intents.diffs(report.said)
                    shown = [
                        each for each in diffs if intents.shown(self._ctx.environment, each.path) == path
                    ]
                    if not shown or _plain(content) in _outcomes(now or "", shown):
                        return report, call
        return None

    async def _open(self, wanted: list[Intent], instead: list[Call]) -> list[Call]:
        """A decision that the agent could not be given in time goes to its next request for the same."""
        ctx, undelivered = self._ctx, self._backlog.undelivered
        await self._reporter.flush()
        decided = [call for call in outside.open_reports(ctx.state, ctx.task) if call.phase == "cleared"]
        calls, fresh = [], []
        for intent in wanted:
            stored = json.loads(ctx.segment.log.redact_json(json.dumps(intent.arguments, ensure_ascii=False)))
            same = (call for call in (*decided, *undelivered) if call.arguments == stored)
            if call := next((call for call in same if call.tool == intent.tool), None):
                calls.append(call)
                undelivered[:] = [each for each in undelivered if each is not call]
            else:
                fresh.append(intent)
        instead = instead[: len(fresh)]
        return calls + (await self._reporter.open(fresh, instead) if fresh else [])

    async def _grant(self, request: Request, calls: list[Call]) -> None:
        if isinstance(request, Permission):
            # "Always" would be kept by the agent, out of the rules' reach, so it is only a last resort.
            request.choose("allow_once", "allow_always")
            return
        try:
            done = await self._use_file(request)
        except Refused as error:
            await self._reporter.finish(calls, str(error), failed=True)
            request.answer(RequestError(_REFUSED, str(error)))
        else:
            await self._reporter.finish(calls, BY_PODIUM)
            if self._cover:
                report, call = self._cover
                report.written.append(call)
            request.answer(done)

    async def _use_file(self, request: Request) -> object:
        config = self._ctx.environment.config
        if isinstance(request, Write):
            await asyncio.to_thread(write_text, config, request.path, request.content)
            return schema.WriteTextFileResponse()
        assert isinstance(request, Read)
        if (text := await asyncio.to_thread(read_text, config, request.path)) is None:
            return RequestError.resource_not_found(request.path)
        *ended, last = text.split("\n")
        lines = [*(f"{line}\n" for line in ended), last][max(request.line or 1, 1) - 1 :]
        return schema.ReadTextFileResponse(content="".join(lines[: request.limit]))

    async def _refuse(self, request: Request, calls: list[Call], refused: Call) -> None:
        """The protocol has no room for a reason, so a person's words follow as a message."""
        segment, text = self._ctx.segment, "Not carried out, as another part of the same request was refused."
        others = [call for call in calls if not call.finish and call is not refused]
        events: list[ev.Event] = [ev.CallFinished(call=c.id, status="cancelled", result=text) for c in others]
        if refused.finish:
            reason = f"Your request for {described(refused)} was refused. {refused.result}"
        else:
            given = clip(json.dumps(refused.arguments, ensure_ascii=False), 20_000)
            who = "A hook" if refused.proposed and not refused.edits else "The user"
            reason = f"{who} changed your request. In its place, do exactly this: {refused.tool} {given}"
        objected = any(each.decision == "block" for each in refused.hooks)
        spoke = objected or not refused.finish or (refused.reply and refused.reply.text)
        conversation = outside.conversation(segment.state, segment.task)
        # Of a decision from before this prompt, the prompt has told it.
        if spoke and conversation and (not refused.reply or refused.reply.seq > conversation.prompted):
            events.append(ev.TaskSteered(task=segment.task_id, text=reason))
        self._activity.refusal = reason
        if events:
            await segment.append(*events)
        if isinstance(request, Permission):
            request.choose("reject_once")
        else:
            request.answer(RequestError(_REFUSED, reason))


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").removeprefix("\ufeff")


def _outcomes(now: str, diffs: list[schema.FileEditToolCallContent]) -> set[str]:
    """What the file may become. A diff holds the whole text, or only a part to replace once or everywhere."""
    found = {_plain(diffs[-1].new_text)}
    for count in (1, -1):
        text = _plain(now)
        for diff in (each for each in diffs if each.old_text):
            text = text.replace(_plain(diff.old_text or ""), _plain(diff.new_text), count)
        found.add(text)
    return found

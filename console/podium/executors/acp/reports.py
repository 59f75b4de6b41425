"""Records what an outside agent reports: its words, its plan, its tool calls and its usage."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core import outside, rules
from podium.core.calls import next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.messages import ChecklistItem, Usage
from podium.core.state import Call, State
from podium.core.templates import as_text
from podium.core.text import clip, one_line
from podium.executors.acp import intents, usage
from podium.executors.acp.intents import Intent
from podium.executors.acp.reported_tool import safety
from podium.hooks import lifecycle
from podium.tools.base import Result
from podium.tools.mcp.types import ToolOutput

BY_PODIUM = "Podium did this at the agent's request."
_STATUSES: dict[str, Any] = {"pending": "pending", "in_progress": "running", "completed": "done"}
_OUTPUT_KEYS = ("formatted_output", "aggregated_output", "output", "stdout")
_GLIMPSE_CHARS = 600
_PLAN_ITEMS = 100


@dataclass
class Report:
    """All that the agent has said of one tool call, and the calls that stand for it in the journal."""

    said: schema.ToolCallUpdate
    calls: list[Call] = field(default_factory=list)
    wrote: bool = False
    """Whether it has used up the one write that an edit which names no file is good for."""
    written: list[Call] = field(default_factory=list)
    """The calls whose file Podium itself has written."""


@dataclass
class Activity:
    """The prompt under way. It outlives a segment, as long as the agent's process does."""

    text: str = ""
    """What it has said since its last tool call."""
    answer: str = ""
    """The latest text that was recorded."""
    reports: dict[str, Report] = field(default_factory=dict)
    metered: bool = False
    refusal: str = ""
    """Why its latest request was refused, if it has said and done nothing since."""

    def merged(self, update: Any) -> Report:
        """An update holds only the fields that have changed."""
        name = update.tool_call_id
        report = self.reports.setdefault(name, Report(schema.ToolCallUpdate(tool_call_id=name)))
        fields = {key: getattr(update, key, None) for key in schema.ToolCallUpdate.model_fields}
        report.said = report.said.model_copy(update={key: value for key, value in fields.items() if value})
        return report


class Reporter:
    def __init__(self, ctx: TaskContext, activity: Activity) -> None:
        self._ctx, self._segment, self._activity = ctx, ctx.segment, activity
        self._shown = not lifecycle.guards_answer(ctx.hooks)
        """Any of its words may turn out to be the answer, which a hook must then see first."""

    async def take(self, update: Any) -> None:
        activity, segment = self._activity, self._segment
        if spent := usage.counted((update.field_meta or {}).get("usage")):
            await self.spent(spent)
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)) if text:
                if len(activity.text) < MAX_STEP_RESULT_CHARS:
                    activity.text += text
                activity.refusal = "" if text.strip() else activity.refusal
                segment.preview.text, segment.preview.output = activity.text * self._shown, ""
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._glimpse(segment.preview.output + text * self._shown)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                earlier = activity.reports.get(update.tool_call_id)
                # Some agents number their calls afresh in each reply.
                ended = earlier and earlier.said.status in ("completed", "failed")
                if ended and isinstance(update, schema.ToolCallStart):
                    del activity.reports[update.tool_call_id]
                await self._call(activity.merged(update))
            case schema.AgentPlanUpdate(entries=entries):
                items = (
                    ChecklistItem(text=one_line(each.content, 300), status=_STATUSES[each.status])
                    for each in entries[:_PLAN_ITEMS]
                )
                await segment.append(ev.ChecklistUpdated(task=segment.task_id, items=tuple(items)))
            case schema.UsageUpdate():
                conversation = outside.conversation(segment.state, segment.task)
                if grown := usage.since(conversation.totals if conversation else None, update):
                    await self.spent(*grown)

    async def spent(self, spent: Usage, totals: Usage | None = None) -> None:
        self._activity.metered |= bool(spent.tokens_in + spent.tokens_out)
        await self._segment.append(ev.OutsideReported(task=self._segment.task_id, usage=spent, totals=totals))

    async def flush(self) -> None:
        """Record the text so far."""
        activity, segment = self._activity, self._segment
        text, activity.text = activity.text.strip(), ""
        activity.answer = text or activity.answer
        # First, or a listener would meet the text twice: stored, and still as a preview.
        segment.log.previews.pop(segment.task_id, None)
        if text and self._shown:
            await segment.append(ev.OutsideReported(task=segment.task_id, text=text))

    async def open(self, wanted: list[Intent], instead: list[Call], *, started: bool = False) -> list[Call]:
        """Record new calls. They take the ids of those `instead`, which described the same action."""

        def decide(state: State) -> list[ev.Event]:
            names = [call.id for call in instead] + [next_call_id(state, at) for at in range(len(wanted))]
            return [
                ev.CallReported(
                    call=name, task=self._segment.task_id, tool=each.tool, arguments=each.arguments
                )
                for name, each in zip(names, wanted, strict=False)
            ]

        recorded = await self._segment.record(decide)
        calls = [self._ctx.state.calls[each.call] for each in recorded if isinstance(each, ev.CallReported)]
        if started:
            # Nobody let it run, so nobody is asked about it after a crash.
            await self._segment.append(
                *(
                    ev.CallStarted(call=call.id, safety="file" if safety(call) == "effect" else safety(call))
                    for call in calls
                ),
                *filter(None, map(self._breach, calls)),
            )
        return calls

    async def finish(self, calls: list[Call], text: str, *, failed: bool = False) -> None:
        gate = self._ctx.runtime.gate(self._segment, assume_yes=self._ctx.assume_yes)
        for call in calls:
            if call.phase == "started":
                await gate.finish(call, Result(ToolOutput(text, is_error=failed)))

    async def _call(self, report: Report) -> None:
        said = report.said
        if not report.calls:
            await self.flush()
            # A pending call may be half described, or about to be asked for.
            if said.status in (None, "pending"):
                self._glimpse(said.title or "")
                return
            ctx = self._ctx
            wanted = await asyncio.to_thread(intents.of_report, ctx.environment, ctx.agent.name, said)
            report.calls = await self.open(wanted, [], started=True)
        if said.status in ("completed", "failed"):
            await self.finish(report.calls, _output(said), failed=said.status == "failed")
            self._glimpse("")
        else:
            self._glimpse(_output(said))

    def _breach(self, call: Call) -> ev.Notice | None:
        subject = rules.subject(call.tool, call.arguments)
        verdict = self._ctx.environment.policy.judge(call.tool, subject, default="allow")
        if verdict.action != "deny":
            return None
        text = f"{call.agent} began {call.tool} `{one_line(subject or '')}` without asking. {verdict.why}"
        return ev.Notice(text=text, level="warning", task=call.task)

    def _glimpse(self, text: str) -> None:
        self._segment.preview.output = self._segment.log.redact(text[-8 * _GLIMPSE_CHARS :])[-_GLIMPSE_CHARS:]


def _output(said: schema.ToolCallUpdate) -> str:
    raw = said.raw_output
    if isinstance(raw, dict):
        raw = next((raw[key] for key in _OUTPUT_KEYS if isinstance(raw.get(key), str)), raw)
    blocks = (each.content for each in said.content or () if isinstance(each, schema.ContentToolCallContent))
    text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
    plain = raw if isinstance(raw, str) else ""
    other = "" if raw is None or intents.diffs(said) else as_text(raw)
    return clip(plain or text or other, MAX_STEP_RESULT_CHARS)

"""The one gate: policy, approval, `started`, the effect, `finished`."""

import json
from dataclasses import dataclass, field
from typing import Literal, Protocol

from podium.core import events as ev
from podium.core.calls import digest, doubt, movable
from podium.core.policy import Policy, Verdict, suggest_rules
from podium.core.state import Call
from podium.core.steps import StepSpec
from podium.journal.segment import Segment

ASSUMED = "--yes"
READ = "files__read"


class Refusal(Exception):
    """The call will not run. Its caller is told why."""

    def __init__(self, text: str, *, rule: str | None = None) -> None:
        """With a `rule`, the call is denied; otherwise it has failed."""
        super().__init__(text)
        self.rule = rule


@dataclass(slots=True)
class Inspection:
    """What a call would do."""

    default: Literal["allow", "ask"]
    safety: ev.Safety = "repeatable"
    subject: str | None = None
    alias: str | None = None
    """Another name that rules may know the tool by."""
    secret: bool = False
    reveals: bool = False
    """Its result tells what the file holds, so the rules that restrict reading apply too."""
    closed: tuple[str, ...] = ()
    """For a search, globs for the files that it must pass over."""
    title: str = ""
    note: str = ""
    view: Literal["text", "diff", "command", "plan", "json"] = "json"
    body: str = ""
    steps: tuple[StepSpec, ...] = field(default=())
    change: ev.FileChange | None = None


class Tool(Protocol):
    async def inspect(self, call: Call) -> Inspection:
        """Has no effect. Raises `Refusal`."""

    async def perform(self, call: Call, inspection: Inspection) -> None:
        """Record `CallStarted`, have the effect, and record how it went. May raise `Refusal`."""

    async def settle(self, call: Call) -> bool:
        """For a call that started and never finished: True if it is dealt with, False if it must run."""


class Gate:
    def __init__(self, segment: Segment, policy: Policy, *, assume_yes: bool) -> None:
        self._segment, self._policy, self._assume_yes = segment, policy, assume_yes

    async def advance(self, call: Call, tool: Tool) -> None:
        """Take a call as far as it goes without a person. Every check is made again on every entry."""
        segment = self._segment
        segment.check_site(call.tool)
        try:
            if call.phase == "started" and call.start:
                if call.start.safety == "effect":
                    await segment.append(doubt(call, "Podium stopped after the call began."))
                    return
                if await tool.settle(call):
                    return
            if call.error:
                raise Refusal(call.error)
            inspection = await tool.inspect(call)
            verdict = self._judge(call, inspection)
            if verdict.action == "deny":
                raise Refusal(f"Denied: {verdict.why}", rule=verdict.rule)
            # A rule that cleared the call earlier may be gone, or its path may lead elsewhere now.
            lapsed = verdict.action == "ask" and call.decision and call.decision.action == "allowed"
            if call.phase == "new" or (lapsed and not call.reply):
                await segment.append(self._clearance(call, inspection, verdict))
                if movable(segment.state, segment.task) is not call:
                    return
            await tool.perform(call, inspection)
        except Refusal as refusal:
            status: ev.CallEnd = "denied" if refusal.rule else "failed"
            await segment.append(
                ev.CallFinished(call=call.id, status=status, result=str(refusal), rule=refusal.rule)
            )

    def _judge(self, call: Call, inspection: Inspection) -> Verdict:
        rules = self._segment.state.rules
        policy = self._policy.with_rules(rules) if rules else self._policy
        verdicts = [
            policy.judge(name, inspection.subject, default=inspection.default, secret=inspection.secret)
            for name in {call.tool, inspection.alias or call.tool}
        ]
        order = ("deny", "ask", "allow")
        verdict = min(verdicts, key=lambda v: (v.rule == "default", order.index(v.action)))
        if inspection.reveals:
            reading = policy.judge(READ, inspection.subject, default="allow")
            if reading.action != "allow" and verdict.action != "deny":
                return reading
        return verdict

    def _clearance(self, call: Call, inspection: Inspection, verdict: Verdict) -> ev.Event:
        if verdict.action == "allow":
            return ev.CallCleared(call=call.id, by="policy", rule=verdict.rule)
        if self._assume_yes:
            return ev.CallCleared(call=call.id, by=ASSUMED, rule=verdict.rule)
        # An allow rule cannot override an ask rule, so none is offered then.
        rules = suggest_rules(call.tool, inspection.subject) if verdict.rule == "default" else ()
        shown = json.dumps(call.arguments, indent=2, ensure_ascii=False) if inspection.view == "json" else ""
        return ev.RequestOpened(
            id=call.id,
            kind="approval",
            task=call.task,
            call=call.id,
            title=inspection.title or f"{call.agent} wants to call {call.tool}",
            why=" ".join(filter(None, (verdict.why, inspection.note))),
            view=inspection.view,
            body=inspection.body or shown,
            steps=inspection.steps,
            subject=inspection.subject,
            rule=verdict.rule,
            rules=rules,
            digest=digest(call.tool, call.arguments),
            change=inspection.change,
        )

"""Combines the rules, the run's mode and a command's access into one decision about a call."""

import json
from dataclasses import replace

from podium.core import access
from podium.core import events as ev
from podium.core.calls import digest
from podium.core.modes import Mode
from podium.core.policy import Policy, Verdict, strictest, suggest_rules, suggest_wide_rules
from podium.core.rejections import ASSUMED
from podium.core.state import Call
from podium.tools.base import Inspection
from podium.workspace.user import current_user

__all__ = ["ASSUMED", "Clearance"]

_KEEPING = ("remember", "save_skill")
"""Built-in tools that change something outside the run."""
_PLAN = Verdict(
    "deny",
    "mode(plan)",
    "This run is in plan mode, which changes nothing. Say what you would do; the user can switch the mode.",
)


class Clearance:
    """The decision about one call, as things stand now.

    `verdict` is on the call itself. `granted` is the access that it may run with, and `missing` the access
    that a person must still approve.
    """

    def __init__(
        self, policy: Policy, mode: Mode, call: Call, inspection: Inspection, *, assume_yes: bool
    ) -> None:
        self._policy, self._call, self._inspection, self._assume_yes = policy, call, inspection, assume_yes
        self.verdict = self._judge(mode)
        self.granted: tuple[str, ...] = ()
        self.missing: dict[str, Verdict] = {}
        decision, reply = call.decision, call.reply
        approved = call.request.access if call.request and reply and reply.by != ASSUMED else ()
        can_ask = not (assume_yes or reply or (decision and decision.by == ASSUMED))
        for kind in (*inspection.access, *inspection.implied):
            verdict, required = policy.access(kind), kind in inspection.access
            if verdict.action == "deny":
                self.verdict = strictest([self.verdict, verdict]) if required else self.verdict
            elif verdict.action == "allow" or kind in approved or kind in inspection.open_already:
                self.granted += (kind,)
            elif required or can_ask:
                self.missing[kind] = verdict

    @property
    def asks(self) -> bool:
        """Whether the call needs approval, from a person or from `--yes`."""
        return self.verdict.action == "ask" or (self.verdict.action == "allow" and bool(self.missing))

    def _judge(self, mode: Mode) -> Verdict:
        call, found = self._call, self._inspection
        if mode == "plan" and (found.may_write or found.safety != "repeatable" or call.tool in _KEEPING):
            return _PLAN
        by_mode = mode != "ask" and found.confined
        allowing = found.hook if found.hook and found.hook.action == "allow" else None
        default = "allow" if by_mode or allowing else found.default
        verdicts = [
            self._policy.judge(name, found.subject, default=default, secret=found.secret)
            for name in {call.tool, found.alias or call.tool}
        ]
        # A rule for either name beats the default for the other.
        verdict = strictest([each for each in verdicts if each.rule != "default"] or verdicts)
        if by_mode and (verdict.action, verdict.rule) == ("allow", "default"):
            verdict = replace(verdict, rule=f"mode({mode})")
        elif allowing and (verdict.action, verdict.rule) == ("allow", "default"):
            verdict = allowing
        limits = [each for each in (found.source, found.hook) if each and each.action != "allow"]
        return strictest([*limits, verdict])

    def event(self, *, ask: bool = False) -> ev.Event:
        """The event that clears the call, or that asks a person about it. With `ask`, always the latter."""
        call, found, verdict, missing = self._call, self._inspection, self.verdict, tuple(self.missing)
        opened = [f"access({kind})" for kind in self.granted if kind not in found.open_already]
        if not ask and not missing and (verdict.action == "allow" or self._assume_yes):
            by, user = ("policy", "") if verdict.action == "allow" else (ASSUMED, current_user())
            return ev.CallCleared(call=call.id, by=by, user=user, rule=", ".join([verdict.rule, *opened]))
        asking = [each for each in (verdict, *self.missing.values()) if each.action == "ask"]
        rules = wide = tuple[str, ...]()
        # An allow rule cannot override an ask rule, so none is offered then. Nor is one for leaving.
        if all(each.rule == "default" for each in asking) and "host" not in missing:
            lasting = tuple(f"access({kind})" for kind in missing)
            if verdict.action == "allow":
                rules = lasting
            elif narrow := suggest_rules(call.tool, found.subject):
                rules, wide = narrow + lasting, suggest_wide_rules(call.tool, found.subject)
                wide = wide + lasting if wide and wide != narrow else ()
        granting = [kind for kind in (*found.access, *found.implied) if kind in (*missing, *self.granted)]
        granting = [kind for kind in granting if kind not in found.open_already]
        reasons = [each.why for each in asking if not missing or each.rule != "default"]
        shown = json.dumps(call.arguments, indent=2, ensure_ascii=False) if found.view == "json" else ""
        title = found.title or f"{call.agent} wants to call {call.tool}"
        return ev.RequestOpened(
            id=call.id,
            kind="approval",
            task=call.task,
            call=call.id,
            title=f"{title} with {' and '.join(granting)} access" if granting else title,
            why=" ".join(filter(None, (*reasons, access.describe(granting) if granting else found.note))),
            view=found.view,
            body=found.body or shown,
            steps=found.steps,
            subject=found.subject,
            rule=asking[0].rule if asking else None,
            rules=rules,
            wide_rules=wide,
            digest=digest(call.tool, call.arguments),
            change=found.change,
            access=missing,
            needs_person=any(kind in found.access for kind in missing),
            edit_mode_allows=not missing and self._judge("edit").action == "allow",
        )

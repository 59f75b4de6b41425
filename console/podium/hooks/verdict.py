"""Reads a hook's exit code and output as Claude Code does."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from podium.core.text import clip, one_line, read_json
from podium.hooks.process import Failed, Reply
from podium.workspace.hooks.specs import BLOCKING, STOP_POINTS, Hook

_CHARS = 10_000
_NO_REASON = "It gave no reason."
_COMMON = {"continue", "stopReason", "suppressOutput", "systemMessage", "decision", "reason"}
_ELSEWHERE = {"metrics", "rewakeSummary"}
"""Claude Code's own telemetry and display, which are not worth a word."""
_ASYNC = re.compile(r'\A\{\s*"async"\s*:\s*true[^\n]*')
_OUTPUT = ("updatedToolOutput", "updatedMCPToolOutput")
_UPDATES = {
    "PreToolUse": ("updatedInput",),
    "PermissionRequest": ("updatedInput",),
    "PostToolUse": _OUTPUT,
    "PostToolUseFailure": _OUTPUT,
    "UserPromptSubmit": ("updatedPrompt",),
    **dict.fromkeys(STOP_POINTS, ("updatedAnswer",)),
}
"""The fields with which a hook replaces what it was shown."""
_SHAPES = {"updatedInput": dict, "updatedPrompt": str, "updatedAnswer": str}
_NO_CONTEXT = ("PreCompact", "PostCompact", "SessionEnd", "Notification")
_DECISIONS: dict[str, Literal["allow", "ask", "block"]] = {
    "allow": "allow",
    "approve": "allow",
    "ask": "ask",
    "defer": "ask",
    "deny": "block",
    "block": "block",
}


@dataclass
class Verdict:
    decision: Literal["allow", "ask", "block"] | None = None
    reason: str = ""
    error: str = ""
    message: str = ""
    context: str = ""
    stop: str | None = None
    update: Any = None
    preamble: str = ""
    unused: tuple[str, ...] = ()
    """The fields that it gave and that have no effect here."""


def failure(hook: Hook, error: Failed) -> Verdict:
    if not hook.guard:
        return Verdict(error=str(error))
    return Verdict("block", f"It failed, and is set to block then: {error}", error=str(error))


def read(hook: Hook, reply: Reply) -> Verdict:
    """Raises `Failed` if the reply holds no verdict."""
    # A script may announce on its first line that it is meant for the background.
    stdout, announced = _ASYNC.subn("", reply.stdout.strip())
    stdout, stderr = stdout.strip(), clip(reply.stderr.strip(), _CHARS)
    verdict, fault = None, None
    if stdout.startswith("{"):
        try:
            verdict = _from_json(hook.point, read_json(stdout))
        except ValueError as error:
            fault = Failed(f"its output is not a valid answer: {one_line(str(error), 200)}.")
    if reply.code == 2 and hook.point in BLOCKING and (hook.point != "PermissionRequest" or hook.guard):
        verdict = verdict or Verdict()
        reason = verdict.reason if verdict.decision == "block" else ""
        verdict.decision, verdict.reason = "block", reason or stderr or ("" if fault else stdout)
    elif reply.code and (not verdict or hook.guard):
        ending = f"was killed by signal {-reply.code}" if reply.code < 0 else f"exited with {reply.code}"
        last = one_line(stderr.rpartition("\n")[2], 300)
        raise Failed(f"it {ending}{f': {last}' if last else '.'}")
    elif not verdict:
        speaks = hook.point in ("SessionStart", "UserPromptSubmit")
        if fault and (hook.guard or not speaks):
            raise fault
        verdict = Verdict(context=stdout * speaks)
    if verdict.decision == "block":
        verdict.reason = clip(verdict.reason or verdict.message or _NO_REASON, _CHARS)
    verdict.context, verdict.message = clip(verdict.context, _CHARS), clip(verdict.message, _CHARS)
    advisory = hook.advisory or (announced and reply.code != 2)
    return Verdict(context=verdict.context, message=verdict.message) if advisory else verdict


def _field(table: dict[str, Any], name: str, kind: type) -> Any:
    """Take a field out of the table. Null is the same as absent."""
    value = table.pop(name, None)
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"{name} must be {({str: 'text', bool: 'true or false'}).get(kind, 'an object')}")
    return value


def _from_json(point: str, top: dict[str, Any]) -> Verdict:
    own = _field(top, "hookSpecificOutput", dict) or {}
    if (named := own.pop("hookEventName", None) or point) != point:
        raise ValueError(f"hookEventName is {named}, and the event is {point}")
    # Scripts in use put these fields at either level.
    fields = top | own
    verdict = Verdict(message=_field(fields, "systemMessage", str) or "")
    if point == "PermissionRequest" and isinstance(fields.get("decision"), dict):
        fields |= fields.pop("decision")
        fields |= {"decision": fields.pop("behavior", None), "reason": fields.pop("message", None)}
        if _field(fields, "interrupt", bool):
            fields |= {"continue": False, "stopReason": fields["reason"]}
    word = _field(fields, "permissionDecision", str) or _field(fields, "decision", str)
    if word and word.lower() not in _DECISIONS:
        raise ValueError(f"'{word}' is not a decision; use allow, ask, deny or block")
    decision = _DECISIONS[word.lower()] if word else None
    verdict.reason = _field(fields, "permissionDecisionReason", str) or _field(fields, "reason", str) or ""
    if point in ("PreToolUse", "PermissionRequest") or (decision == "block" and point in BLOCKING):
        verdict.decision = decision
    if _field(fields, "continue", bool) is False:
        verdict.stop = _field(fields, "stopReason", str) or _NO_REASON
        if point == "UserPromptSubmit":
            verdict.decision, verdict.reason = "block", verdict.reason or verdict.stop
    if point not in _NO_CONTEXT:
        verdict.context = _field(fields, "additionalContext", str) or ""
    for name in _UPDATES.get(point, ()):
        value = _field(fields, name, _SHAPES.get(name, object))
        verdict.update = value if verdict.update is None else verdict.update
    unused = [
        name for name, value in fields.items() if name not in _COMMON | _ELSEWHERE and value is not None
    ]
    verdict.unused = (*unused, *["decision"] * (decision == "block" and not verdict.decision))
    return verdict

"""Puts a request to the person at the editor: as a permission request, as a form, or in the chat."""

import json
from dataclasses import dataclass, field
from typing import Any

from acp import RequestError
from acp import schema as acp
from acp.core import AgentSideConnection
from pydantic import ValidationError

from podium.core import events as ev
from podium.core import rejections
from podium.core.decisions import choices
from podium.core.state import State
from podium.core.text import clip, fenced, one_line, visible

_BODY_CHARS = 6_000
_ANSWER = "answer"
_ONE_FIELD = {
    "type": "object",
    "properties": {_ANSWER: {"type": "string", "title": "Answer"}},
    "required": [_ANSWER],
}
_WEIGHTY: dict[str, dict[ev.Choice, str]] = {
    "limit": {"approve": "Go on", "done": "Accept the work as it is", "reject": "Stop"},
    "rejected": {"approve": "Overrule the rejection", "reject": "Reject"},
    "unknown_outcome": {"done": "It took effect", "retry": "Run it again", "fail": "It failed"},
}
"""The requests that only a person may decide, with a label for each choice."""


@dataclass(frozen=True)
class Decision:
    choice: ev.Choice
    details: dict[str, Any] = field(default_factory=dict)


async def ask(
    editor: AgentSideConnection,
    session: str,
    state: State,
    request: ev.RequestOpened,
    card: acp.ToolCallUpdate,
    *,
    forms: bool,
) -> Decision | None:
    """None leaves the request waiting: the person put it off, or the editor cannot ask it."""
    try:
        if request.kind == "question":
            return await _fill_in(editor, session, request, card) if forms else None
        offered = _options(state, request)
        options = [option for option, _ in offered]
        reply = await editor.request_permission(session_id=session, tool_call=card, options=options)
    except (RequestError, ValidationError):
        return None
    chosen = reply.outcome.option_id if isinstance(reply.outcome, acp.AllowedOutcome) else None
    return next((decision for option, decision in offered if option.option_id == chosen), None)


def _options(state: State, request: ev.RequestOpened) -> list[tuple[acp.PermissionOption, Decision | None]]:
    def option(name: str, kind: Any, label: str) -> acp.PermissionOption:
        return acp.PermissionOption(option_id=name, kind=kind, name=one_line(visible(label), 200))

    if labels := _WEIGHTY.get("rejected" if rejections.on_request(state, request) else request.kind):
        # A client that approves by itself takes an `allow` option, or else the first. Here neither decides.
        return [
            (option("later", "reject_once", "Decide in the chat"), None),
            *((option(c, "reject_once", labels[c]), Decision(c)) for c in choices(request) if c in labels),
        ]
    once = "Allow once" if request.call and request.view != "plan" else "Approve"
    found: list[tuple[acp.PermissionOption, Decision | None]] = [
        (option("approve", "allow_once", once), Decision("approve"))
    ]
    for name, rules, label, details in (
        ("run", request.rules, "Allow {} in this run", {"allow": "run"}),
        ("always", request.rules, "Always allow {}", {"allow": "always"}),
        ("wide", request.wide_rules, "Always allow {}", {"allow": "always", "wide": True}),
    ):
        if rules:
            found.append(
                (option(name, "allow_always", label.format(", ".join(rules))), Decision("approve", details))
            )
    return [*found, (option("reject", "reject_once", "Reject"), Decision("reject"))]


async def _fill_in(
    editor: AgentSideConnection, session: str, request: ev.RequestOpened, card: acp.ToolCallUpdate
) -> Decision | None:
    # A server that sends the person to a page has no form, and the protocol keeps addresses out of forms.
    if request.form is not None and request.body:
        return None
    form = acp.ElicitationSchema.model_validate(request.form or _ONE_FIELD)
    mode = acp.ElicitationFormSessionMode(
        session_id=session, tool_call_id=card.tool_call_id, requested_schema=form
    )
    message = "\n\n".join(filter(None, (request.title, request.body, request.why)))
    reply = await editor.create_elicitation(message=visible(message), mode=mode)
    if isinstance(reply, acp.AcceptElicitationResponse):
        values = reply.content or {}
        return Decision(
            "answer", {"arguments": values} if request.form else {"text": str(values.get(_ANSWER, ""))}
        )
    return Decision("reject") if isinstance(reply, acp.DeclineElicitationResponse) else None


def in_chat(request: ev.RequestOpened) -> str:
    """The request, and how the next message can settle it."""
    commands = [
        f"`/{choice}`" if choice in ("approve", "reject") else f"`/resolve {choice}`"
        for choice in choices(request)
        if choice != "answer"
    ]
    how = f"send {' or '.join(commands)}"
    if "answer" in choices(request):
        how = f"reply with {'a JSON object' if len(_fields(request)) > 1 else 'your answer'}, or {how}"
    fields = json.dumps(_fields(request), indent=2, ensure_ascii=False) if _fields(request) else ""
    details = "\n".join(filter(None, (request.why, clip(request.body, _BODY_CHARS), fields)))
    plain = request.kind == "question" and request.form is None and not request.body
    parts = [visible(request.title), "" if plain or not details else fenced(visible(details))]
    return "\n\n".join(filter(None, [*parts, f"To go on, {how}."]))


def _fields(request: ev.RequestOpened) -> dict[str, Any]:
    fields = (request.form or {}).get("properties")
    return fields if isinstance(fields, dict) else {}

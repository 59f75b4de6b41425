"""Turns a remote task's pause into a request to a person, and the decision into an A2A message."""

from dataclasses import dataclass
from typing import Any

from a2a.types import a2a_pb2 as a2a

from podium.core import events as ev
from podium.core.calls import digest, request_id
from podium.core.state import State, Task
from podium.core.text import clip, one_line
from podium.executors.a2a import task_state
from podium.tools.clearance import ASSUMED

OPERATOR = "operator"
"""The kind of a request that the peer lets only its own operator decide."""
_SHOWN_CHARS = 20_000


@dataclass(frozen=True)
class InputRequest:
    """What a paused task waits for."""

    kind: str
    title: str
    body: str
    id: str = ""
    """A Podium peer's own name for it."""

    @property
    def fingerprint(self) -> str:
        return digest(self.kind, self.title, self.body, self.id)


def awaited(paused: task_state.TaskProgress) -> InputRequest:
    """What a paused task waits for. If there are several requests, the first."""
    for part in paused.status.message.parts:
        value = task_state.data(part) if part.HasField("data") else None
        listed = value.get("podium.requests") if isinstance(value, dict) else None
        if isinstance(listed, list) and listed and isinstance(listed[0], dict):
            kind, title, why, body, name = (
                str(listed[0].get(key) or "") for key in ("kind", "title", "why", "body", "id")
            )
            kind = OPERATOR if listed[0].get("decidable") is False else kind
            return InputRequest(kind, title, "\n\n".join(filter(None, (body, why))), name)
    asking = paused.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    text = paused.message().strip() or ("It needs more input." if asking else "It needs authorisation.")
    title = one_line(text, 300)
    return InputRequest("question" if asking else "approval", title, "" if title == text else text)


def request(state: State, task: Task, wanted: InputRequest) -> list[ev.Event]:
    """Open the request. What `--yes` must not answer (a peer's limit, endless approvals) opens as a limit."""
    assumed = task.reply is not None and task.reply.by == ASSUMED
    endless = task.facts.get("pause") == wanted.fingerprint or task.asked % state.limits.turns == 0
    kind: ev.RequestKind = "limit"
    if wanted.kind == "question":
        kind = "question"
    elif wanted.kind in ("approval", "checkpoint") and not (assumed and endless):
        kind = "approval"
    verb = "asks" if kind == "question" else "asks for approval"
    if wanted.kind == OPERATOR:
        verb = (
            f"waits for its own operator, in its task {one_line(task.facts['a2a_task'], 80)}. "
            "Approve to look again once they have decided, or reject to cancel"
        )
    opened = ev.RequestOpened(
        id=request_id(task),
        kind=kind,
        topic="remote" if kind == "limit" else "",
        task=task.id,
        title=one_line(wanted.title, 300),
        why=f"The remote agent {task.doer} {verb}. These are its own words, which Podium cannot check.",
        body=clip(wanted.body, _SHOWN_CHARS),
    )
    facts = {"asked": opened.id, "pause": wanted.fingerprint}
    return [ev.RemoteUpdated(task=task.id, facts=facts), opened]


def decision(reply: ev.RequestAnswered, wanted: InputRequest) -> list[a2a.Part]:
    asking = wanted.kind == "question"
    if asking and reply.choice == "answer":
        return [a2a.Part(text=reply.text)]
    approved = reply.choice != "reject"
    word = "Approved." if approved else "The user declined to answer." if asking else "Rejected."
    value: dict[str, Any] = {"podium.decision": "approve" if approved else "reject", "why": reply.text}
    part = a2a.Part()
    part.data.struct_value.update(value | ({"id": wanted.id} if wanted.id else {}))
    return [a2a.Part(text=f"{word} {reply.text}".strip()), part]

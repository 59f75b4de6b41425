"""A run's served turns as A2A tasks. Everything here is derived from the fold."""

from collections.abc import Iterator
from typing import Any

from a2a import types as a2a
from google.protobuf.json_format import ParseDict
from google.protobuf.timestamp_pb2 import Timestamp

from podium.core import events as ev
from podium.core.data_parts import fits_data_part
from podium.core.schedule import run_status
from podium.core.schedule.values import data_of, schema_of
from podium.core.state import State, Task
from podium.core.text import clip, visible
from podium.serve.a2a.inbound import message_id

WORKING = a2a.TaskState.TASK_STATE_WORKING
INPUT_REQUIRED = a2a.TaskState.TASK_STATE_INPUT_REQUIRED
AUTH_REQUIRED = a2a.TaskState.TASK_STATE_AUTH_REQUIRED
_ENDS = {
    "completed": a2a.TaskState.TASK_STATE_COMPLETED,
    "cancelled": a2a.TaskState.TASK_STATE_CANCELED,
    "failed": a2a.TaskState.TASK_STATE_FAILED,
}
TERMINAL = frozenset(_ENDS.values())
ANSWER = "answer"
_BODY_CHARS = 20_000
# The reason names the operator's endpoints and files, so it stays in the journal.
_INTERRUPTED = (
    "The work was interrupted, and nothing is lost. Send any message to try again, or cancel the task."
)


def origin(turn: Task) -> ev.Origin | None:
    return turn.began.turn.origin if turn.began else None


def served(state: State) -> list[Task]:
    """The caller's turns, without any that the operator added from the console."""
    return [turn for name in state.turns if origin(turn := state.tasks[name])]


def task_id(state: State, turn: Task) -> str:
    return f"{state.id}-{turn.id}"


def waiting(state: State, turn: Task, *, assume_yes: bool) -> list[ev.RequestOpened]:
    """The requests that the task is paused for. Empty while any of its steps can still run."""
    if turn.end or run_status(state) != "waiting":
        return []
    requests = list(state.requests.values())
    assumed = any(each.approvable and not each.needs_person for each in requests)
    return [] if assume_yes and assumed else requests


def phase(state: State, turn: Task, requests: list[ev.RequestOpened]) -> a2a.TaskState:
    if turn.end:
        return _ENDS[turn.end]
    if state.interrupted or any(each.kind == "question" for each in requests):
        return INPUT_REQUIRED
    return AUTH_REQUIRED if requests else WORKING


def answer_parts(state: State, turn: Task) -> list[a2a.Part]:
    """A data part if the answer has a schema, and otherwise text."""
    if schema_of(state, turn) is None or not fits_data_part(value := data_of(state, turn)):
        return [a2a.Part(text=turn.result)]
    part = a2a.Part(media_type="application/json")
    ParseDict(value, part.data)
    return [part]


def bare(state: State, turn: Task, requests: list[ev.RequestOpened]) -> a2a.Task:
    source = origin(turn)
    assert source is not None
    stamp = Timestamp()
    stamp.FromMicroseconds(round((turn.ended or state.time) * 1e6))
    status = a2a.TaskStatus(state=phase(state, turn, requests), timestamp=stamp)
    return a2a.Task(id=task_id(state, turn), context_id=source.context, status=status)


def render(state: State, turn: Task, requests: list[ev.RequestOpened], *, approver: bool) -> a2a.Task:
    task, source = bare(state, turn, requests), origin(turn)
    assert source is not None

    def message(name: str, role: a2a.Role, *parts: a2a.Part) -> a2a.Message:
        return a2a.Message(
            message_id=name, role=role, parts=parts, task_id=task.id, context_id=task.context_id
        )

    said: list[a2a.Part] = []
    if turn.end == "completed":
        task.artifacts.add(artifact_id=ANSWER, name=ANSWER, parts=answer_parts(state, turn))
    elif turn.end == "failed":
        said = [a2a.Part(text=_relative(state, turn.result) or "The task failed.")]
    elif requests:
        said = _paused(state, requests, approver)
    elif state.interrupted and not turn.end:
        said = [a2a.Part(text=_INTERRUPTED)]
    if said:
        since = max((each.seq for each in requests), default=0 if turn.end else state.seq)
        task.status.message.CopyFrom(message(f"{task.id}-{since}", a2a.Role.ROLE_AGENT, *said))
    task.history.append(message(source.message, a2a.Role.ROLE_USER, a2a.Part(text=turn.prompt)))
    for seq, key, role, text in sorted(_dialogue(state, turn)):
        task.history.append(message(message_id(key) or f"{task.id}-{seq}", role, a2a.Part(text=text)))
    return task


def _dialogue(state: State, turn: Task) -> Iterator[tuple[int, str, a2a.Role, str]]:
    """The questions that the caller answered, and its answers."""
    tasks = {task.id for task in state.subtree(turn)}
    for call in state.calls.values():
        asked, reply = call.request, call.reply
        if call.task in tasks and asked and reply and reply.choice == "answer" and reply.command:
            yield asked.seq, "", a2a.Role.ROLE_AGENT, _question(asked)
            yield reply.seq, reply.command, a2a.Role.ROLE_USER, reply.text


def _relative(state: State, text: str) -> str:
    root = state.began.workspace if state.began else ""
    return text.replace(root, ".") if len(root) > 1 else text


def _question(request: ev.RequestOpened) -> str:
    return request.body or request.title


def _paused(state: State, requests: list[ev.RequestOpened], approver: bool) -> list[a2a.Part]:
    listed: list[dict[str, Any]] = []
    paragraphs = []
    decidable = {each.kind for each in requests if each.kind == "question" or (approver and each.approvable)}
    for request in sorted(requests, key=lambda each: (each.kind != "question", each.kind not in decidable)):
        yours = request.kind in decidable
        title, why, body = (_relative(state, text) for text in (request.title, request.why, request.body))
        entry = {"id": request.id, "kind": request.kind, "title": title, "why": why, "body": body}
        listed.append(entry | {"decidable": yours} | ({"form": request.form} if request.form else {}))
        if request.kind == "question":
            paragraphs.append(_question(request))
            continue
        how = (
            f'Decide with a data part: {{"podium.decision": "approve" or "reject", "id": "{request.id}"}}. '
            "Text is not taken as a decision."
            if yours
            else f"This agent's operator must decide it (run {state.id}, request {request.id})."
        )
        paragraphs.append(visible("\n".join(filter(None, (title, clip(body, _BODY_CHARS), why, how)))))
    data = a2a.Part()
    ParseDict({"podium.requests": listed}, data.data)
    return [a2a.Part(text="\n\n".join(paragraphs)), data]

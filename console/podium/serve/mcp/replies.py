"""What a client's model is told about a run: where it stands, and what to do next."""

import shlex
from dataclasses import asdict
from typing import Any

from mcp import types

from podium.client.result import result_of
from podium.core import events as ev
from podium.core.schedule import ENDED
from podium.core.state import State
from podium.core.text import clip, visible
from podium.serve.mcp.runs import questions, stopped_by_person

_BODY_CHARS = 4_000
_LISTED = 10
_REJOINED = "An earlier call started this run, so no second one was started."


def run_reply(state: State, *, rejoined: bool = False) -> types.CallToolResult:
    """Some clients show a model only the text, and some only the data, so each says everything."""
    result = result_of(state)
    answer = result.answer if result.status in ("completed", "failed") else ""
    if result.status == "failed" and state.root:
        answer = state.root.result
    waiting = [_request(state, each) for each in list(state.requests.values())[:_LISTED]]
    advice = " ".join(filter(None, (_REJOINED * rejoined, _next(state, result.status))))
    data = {
        "id": result.id,
        "status": result.status,
        "answer": answer,
        "data": result.data if result.status == "completed" else None,
        "waiting": waiting,
        "branch": result.branch,
        "usage": asdict(result.usage),
        "next": advice,
    }
    paragraphs = [f"Run {result.id}: {result.status}. {advice}", *map(_request_text, waiting)]
    texts = filter(None, (answer, visible("\n\n".join(paragraphs))))
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text) for text in texts],
        structured_content=data,
        is_error=result.status == "failed",
    )


def _request(state: State, request: ev.RequestOpened) -> dict[str, Any]:
    yours, name = request in questions(state), f"{state.id} {request.id}"
    person = {
        "question": f"podium answer {state.id} TEXT --id {request.id}",
        "unknown_outcome": f"podium resolve {name} done|retry|fail",
    }.get(request.kind, f"podium approve {name} (or: podium reject {name})")
    return {
        "id": request.id,
        "kind": request.kind,
        "title": request.title,
        "why": request.why,
        "body": clip(request.body, _BODY_CHARS),
        "how": f"Answer with `follow_up`, giving question='{request.id}'."
        if yours
        else f"The user runs: {person}",
    }


def _request_text(request: dict[str, Any]) -> str:
    head = f"{request['kind'].replace('_', ' ').capitalize()} {request['id']}: {request['title']}"
    return "\n".join(filter(None, (head, request["why"], request["body"], request["how"])))


def _next(state: State, status: str) -> str:
    said, folder = [], shlex.quote(state.began.workspace if state.began else ".")
    if stopped_by_person(state):
        return f"A person stopped it, and only they can go on: podium resume {state.id}"
    if status == "interrupted":
        said.append(
            f"Cause: {state.interrupted} Nothing is lost: `follow_up` with an empty prompt tries again."
        )
    if questions(state):
        said.append("It has a question for you.")
    if len(state.requests) > len(questions(state)):
        said.append(
            "A person must decide. Show your user what waits, and the command for them to run in a "
            f"terminal in {folder}. Never run that command yourself. Then call `wait`."
        )
    if len(state.requests) > _LISTED:
        said.append(f"The first {_LISTED} of {len(state.requests)} are listed; `podium inbox` has all.")
    if status == "running":
        said.append("The work goes on. Call `wait` with this id for the answer; do not start it again.")
    if status in ENDED:
        if state.unapplied:
            said.append(f"Its changes are on the branch {state.branch_name}: see `podium diff {state.id}`.")
        said.append("`follow_up` with this id continues the conversation.")
    return " ".join(said)

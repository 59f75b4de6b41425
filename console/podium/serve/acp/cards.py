"""Calls, requests and steps as ACP's tool calls, which an editor draws as cards."""

from pathlib import Path
from typing import Any

from acp import schema as acp

from podium.core import events as ev
from podium.core import outside, rules
from podium.core.state import Call, Entry, State
from podium.core.text import clip, fenced, inert, one_line, visible
from podium.journal.run_log import Preview
from podium.serve.acp.content import Content, changes, hunks, markdown

Card = dict[str, Any]
"""The fields of a tool call, under the SDK's names."""

_RESULT_CHARS, _TITLE_CHARS = 8_000, 200
_TOOLS = {
    "files__read": ("read", "Read"),
    "files__list": ("search", "List"),
    "files__search": ("search", "Search"),
    "files__write": ("edit", "Write"),
    "files__edit": ("edit", "Edit"),
    "shell__run": ("execute", ""),
    "database__query": ("read", "Query"),
    "database__execute": ("execute", "Execute"),
    "web__fetch": ("fetch", "Fetch"),
    "web__search": ("fetch", "Search the web for"),
    "read_resource": ("read", "Read"),
    "load_skill": ("read", "Load the skill"),
    "find_tools": ("search", "Find tools for"),
    "recall": ("search", "Recall"),
    "plan": ("think", "Plan"),
    "delegate": ("think", "Delegate to"),
    "ask_user": ("other", "Ask:"),
}
_STATUSES = {"waiting": "pending", "unknown": "pending", "running": "in_progress", "done": "completed"}
_LANGUAGES = {"command": "sh", "json": "json"}


def routine(call: Call) -> bool:
    """Whether it needs no card, unless it waits for a person. Its effect is shown in another way."""
    return call.tool == "checklist" or _runs_outside_agent(call)


def _runs_outside_agent(call: Call) -> bool:
    return call.tool == outside.tool_name(call.agent) and not call.reported


def of_call(state: State, call: Call, root: Path, preview: Preview) -> Card:
    kind, verb = _TOOLS.get(call.tool, ("other", call.tool))
    task, request = state.tasks[call.task], state.requests.get(call.id)
    subject = rules.subject(call.tool, call.arguments) or ""
    if _runs_outside_agent(call):
        verb, subject = "Use the outside agent", call.agent
    elif call.reported and "path" not in call.arguments and "title" in call.arguments:
        verb, subject = str(call.arguments["title"]), ""
    pattern = f"for {call.arguments['pattern']}" if "pattern" in call.arguments and kind == "search" else ""
    diff = call.request.body if call.request and call.request.view == "diff" else ""
    diff = diff or (call.start.diff if call.start else "")
    diff = diff or (str(call.arguments.get("diff", "")) if call.reported else "")
    status = "in_progress" if call.child else _STATUSES.get(call.status, "failed")
    if call.finish:
        status = "completed" if call.status == "done" else "failed"
    if request:
        content = _asking(request, root)
    elif diff and status != "failed":
        content = changes(diff, root)
    elif (call.child or _runs_outside_agent(call)) and status != "failed":
        # The work that it handed out has cards of its own.
        content = []
    else:
        output = (preview.output or preview.status) if call.phase == "started" else call.result
        content = [markdown(fenced(clip(inert(output), _RESULT_CHARS)))] if output else []
    access = f"(with {' and '.join(request.access)} access)" if request and request.access else ""
    words = (f"{task.step}:" if task.parent else "", verb, subject, pattern)
    card: Card = {
        "tool_call_id": call.id,
        "title": f"{one_line(visible(' '.join(words)), _TITLE_CHARS)} {access}".strip(),
        # Some clients approve every read unasked, and a read waits here only if a rule wants a person.
        "kind": "other" if request and kind in ("read", "search") else kind,
        "status": status,
        "content": content,
        "raw_input": call.arguments,
    }
    # A run on a branch of its own does not touch the files that the editor has open.
    if call.tool.startswith(rules.FILES) and subject and not state.branch:
        card["locations"] = [acp.ToolCallLocation(path=str(root / subject), line=_line(call, diff))]
    return card


def _line(call: Call, diff: str) -> int | None:
    if found := hunks(diff):
        return found[0].line
    offset = call.arguments.get("offset")
    return offset if type(offset) is int and 0 < offset < 1 << 32 else None


def of_request(state: State, request: ev.RequestOpened, root: Path) -> Card:
    """For a request that belongs to no call, such as a checkpoint or a limit."""
    status = "pending"
    if not waits(state, request):
        answers = (event for event, asked in reversed(state.decisions) if asked and asked.seq == request.seq)
        answer = next(answers, None)
        granted = isinstance(answer, ev.RequestAnswered) and answer.choice != "reject"
        status = "completed" if granted else "failed"
    return {
        "tool_call_id": f"request-{request.seq}",
        "title": one_line(visible(request.title), _TITLE_CHARS),
        "kind": "other",
        "status": status,
        "content": _asking(request, root),
    }


def waits(state: State, request: ev.RequestOpened) -> bool:
    """A later request may have taken its id."""
    current = state.requests.get(request.id)
    return current is not None and current.seq == request.seq


def asking_for(state: State, request: ev.RequestOpened, root: Path) -> acp.ToolCallUpdate:
    if request.call:
        return acp.ToolCallUpdate(**of_call(state, state.calls[request.call], root, Preview()))
    return acp.ToolCallUpdate(**of_request(state, request, root))


def _asking(request: ev.RequestOpened, root: Path) -> list[Content]:
    content: list[Content] = [markdown(fenced(visible(f"{request.title}\n{request.why}".strip())))]
    if request.view == "diff":
        return content + changes(request.body, root)
    body = fenced(visible(request.body), _LANGUAGES.get(request.view, ""))
    return [*content, markdown(body)] if request.body else content


def of_result(state: State, entry: Entry) -> Card:
    """What an agent's step came to."""
    task = state.tasks[entry.task or ""]
    return {
        "tool_call_id": f"result-{task.id}-{entry.seq}",
        "title": one_line(f"{task.step}: the result from {entry.agent}", _TITLE_CHARS),
        "kind": "think",
        "status": "completed" if task.end == "completed" else "failed",
        "content": [markdown(clip(inert(entry.text), _RESULT_CHARS))],
    }

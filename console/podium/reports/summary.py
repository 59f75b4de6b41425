"""A run's summary for `podium show`, as JSON and as text."""

import json
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from podium.core import events as ev
from podium.core import file_affinity, hook_log
from podium.core.decisions import choices
from podium.core.fold import fold
from podium.core.outside import unknown_usage
from podium.core.placement import merge_status
from podium.core.recovery import recovery
from podium.core.schedule import run_status
from podium.core.schedule.values import data_of, schema_of
from podium.core.state import Call, State, Task
from podium.core.steps import ORCHESTRATOR
from podium.core.templates import parse_data
from podium.core.text import clip, counted, inert, one_line, visible
from podium.journal.base import Journal
from podium.journal.run_log import replay
from podium.reports import audit

_BODY_CHARS = 6_000


async def load(journal: Journal, run: str) -> State:
    """The run's current state, marked interrupted if its owner died. Nothing is written."""
    info = await journal.info(run)
    state = State(id=run)
    abandoned = not await journal.driven(run)
    replay(await journal.read(run), state)
    # An owner may have come or gone while we read.
    if abandoned and state.seq == info.events and not await journal.driven(run):
        for event in recovery(state):
            fold(state, event.model_copy(update={"run": run, "seq": state.seq, "time": state.time}))
    return state


def steps(state: State) -> list[Task]:
    """The tasks shown as steps, which leaves out the orchestrator's turn and the plan itself."""

    def shown(task: Task) -> bool:
        graph = state.graph_of(task)
        if graph and task.step in graph.implied:
            return bool(task.asked)
        if task.role == "turn":
            return task.kind == "agent" and task.agent != ORCHESTRATOR
        return task.role not in ("plan", "flow", "compact", "setup", "merge")

    return [task for turn in state.turns for task in state.subtree(state.tasks[turn]) if shown(task)]


def label(state: State, task: Task) -> str:
    """Its step's name, with the number of the visit if a loop came back to that step."""
    graph = state.graph_of(task)
    if not graph or graph.visits[task.step] == 1:
        return task.step
    return task.step + " " + (task.id.removeprefix(f"{task.parent}/{task.step}") or "#1")


def _needs(state: State, task: Task) -> list[str]:
    graph = state.graph_of(task)
    return [need for need in task.spec.needs if not graph or need not in graph.implied]


def _call(state: State, call: Call) -> dict[str, Any]:
    decision = call.decision
    return {
        "id": call.id,
        "agent": call.agent,
        "step": state.tasks[call.task].step,
        "tool": call.tool,
        "arguments": call.arguments,
        "result": call.result,
        "status": call.status,
        "seconds": call.seconds,
        "reported": call.reported,
        "hooks": list(map(_hook, call.hooks)),
        "decision": decision
        and {"action": decision.action, "by": decision.by, "rule": decision.rule, "time": decision.time},
    }


def _hook(event: ev.HookRan) -> dict[str, Any]:
    fields = event.model_dump(include={"name", "source", "task", "call", "decision", "seconds"})
    return {"event": event.point, **fields, "outcome": hook_log.outcome(event)}


def _warnings(state: State) -> list[str]:
    """The latest warnings of a running run, which may explain why it has stalled."""
    latest = takewhile(lambda entry: entry.kind == "warning", reversed(state.entries))
    standing = not state.working or state.entries[-1].seq == state.seq
    return [entry.text for entry in latest][::-1] if standing and run_status(state) == "running" else []


def waiting(state: State) -> list[dict[str, Any]]:
    return [
        {
            "id": request.id,
            "step": state.tasks[request.task].step,
            "agent": state.tasks[request.task].doer,
            "kind": request.kind,
            **request.model_dump(
                include={"title", "why", "body", "data", "form", "rules", "wide_rules", "access"}, mode="json"
            ),
        }
        for request in state.requests.values()
    ]


def _awake(state: State) -> list[Task]:
    return [] if state.interrupted else [state.tasks[name] for name in state.awake]


def _answer_data(state: State) -> Any:
    turns = (state.tasks[name] for name in reversed(state.turns))
    turn = next((task for task in turns if task.role != "compact"), None)
    if turn is None or schema_of(state, turn) is None:
        return parse_data(state.answer)
    return data_of(state, turn) if turn.end else None


def as_data(state: State) -> dict[str, Any]:
    spend = state.spend
    return {
        "id": state.id,
        "status": run_status(state),
        "answer": state.answer,
        "data": _answer_data(state),
        "title": state.title,
        "model": state.model,
        "interrupted": state.interrupted,
        "trace": state.trace,
        "files": state.site,
        "branch": state.branch_name,
        "base": state.branch and state.branch.base,
        "head": state.branch and state.branch.head,
        "warnings": _warnings(state),
        "detached": state.detached,
        "retry_at": min(
            (task.due for task in _awake(state) if task.outages and task.due > state.time), default=None
        ),
        "stalled": [{"step": task.step, "reason": task.idle} for task in _awake(state) if task.idle],
        "tasks": [
            {
                "id": task.id,
                "parent": task.parent,
                "step": task.step,
                "agent": task.doer,
                "remote": task.remote,
                "outside": task.outside,
                "worker": task.worker,
                "needs": _needs(state, task),
                "result": task.result,
                "data": data_of(state, task) if task.end == "completed" else None,
                "status": task.status,
                "attempt": task.attempt,
                "round": task.round,
                "commits": task.commits,
                "merge": merge_status(state, task),
                "seconds": round(task.clock.at(state.time), 3),
                "tokens": None if task.spend.unmetered else task.spend.tokens,
            }
            for task in steps(state)
        ],
        "tool_calls": [_call(state, call) for call in state.calls.values()],
        "hooks": list(map(_hook, hook_log.verdicts(state))),
        "waiting": waiting(state),
        "decisions": [asdict(entry) for entry in audit.personal(state)],
        "usage": {
            "model_calls": spend.model_calls,
            "tokens_in": spend.tokens_in,
            "tokens_out": spend.tokens_out,
            "tokens_cached": spend.tokens_cached,
            "cost": spend.cost,
            "unpriced_calls": spend.unpriced,
            "unmetered_tasks": spend.unmetered,
        },
    }


def spend_line(state: State) -> str:
    spend = state.spend
    cost = (
        "" if spend.cost is None else f", ${spend.cost:.4f}{' and more, unpriced' if spend.unpriced else ''}"
    )
    cached = f" (input {spend.cached_share})" if spend.cached_share else ""
    unknown = f"; {unknown_usage(state)}" if spend.unmetered else ""
    return f"{counted(spend.model_calls, 'model call')}, {spend.tokens:,} tokens{cached}{cost}{unknown}"


def request_text(state: State, request: ev.RequestOpened) -> str:
    """The pending requests, and the commands that answer them."""
    run, name, task = state.id, request.id, state.tasks[request.task]
    commands = {
        "approve": f"podium approve {run} {name}",
        "reject": f"podium reject {run} {name} [--why TEXT]",
        "answer": f"podium answer {run} TEXT --id {name}",
    }
    hints = [commands.get(choice, f"podium resolve {run} {name} {choice}") for choice in choices(request)]
    body = request.body or (
        json.dumps(request.form.get("properties"), ensure_ascii=False) if request.form else ""
    )
    if len(body) > _BODY_CHARS:
        body = f"{clip(body, _BODY_CHARS)}\n(Whole in: podium show {run} --json)"
    details = visible("\n".join(filter(None, (request.why, body)))).splitlines()
    head = (
        f"Waiting: {request.kind.replace('_', ' ')} {name} [{one_line(task.step)}] {visible(request.title)}"
    )
    return "\n".join([head, *(f"  | {line}" for line in details), *(f"  {hint}" for hint in hints)])


def as_text(state: State) -> str:
    status = run_status(state)
    lines = [f"Run {state.id}: {status}. {spend_line(state)}.", f"Asked: {state.title}"]
    if state.interrupted:
        lines.append(f"Interrupted: {inert(state.interrupted)} To go on: podium resume {state.id}")
    if state.branch:
        merged = counted(sum(merge.outcome == "merged" for merge in state.branch.merges), "commit")
        lines.append(f"Branch: {state.branch_name}, with {merged} after {state.branch.base[:10]}.")
    if state.site:
        lines.append(inert(file_affinity.describe(state.site)))
    stalls = (f"'{task.step}' is stalled: {task.idle}" for task in _awake(state) if task.idle)
    lines += map(inert, dict.fromkeys([*_warnings(state), *stalls]))
    if tasks := steps(state):
        lines += ["", "Steps"]
        for task in tasks:
            needs = f", after {', '.join(after)}" if (after := _needs(state, task)) else ""
            needs += f", on {task.worker}" if task.worker else ""
            about = f"{label(state, task)} ({task.doer}{needs})"
            lines.append(inert(f"  {task.status:<10}{about}  {one_line(task.result, 70)}").rstrip())
    if state.calls:
        lines += ["", "Tool calls"]
        for call in state.calls.values():
            decided = f"  [{audit.decided(state, call)}]" if call.decision else ""
            decided += "  [its own report]" * call.reported
            arguments = one_line(json.dumps(call.arguments, ensure_ascii=False), 60)
            lines.append(
                inert(
                    f"  {call.id:<5}{call.status:<10}{call.agent}: {one_line(call.tool)} {arguments}{decided}"
                )
            )
    if decisions := audit.personal(state):
        lines += ["", "Decisions", *(inert(f"  {entry}") for entry in decisions)]
    for request in state.requests.values():
        lines += ["", request_text(state, request)]
    if state.answer:
        lines += ["", inert(state.answer)]
    return "\n".join(lines)

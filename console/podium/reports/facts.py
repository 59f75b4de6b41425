"""The plain text that the Markdown and HTML exports share."""

import json
from datetime import UTC, datetime

from podium.core.schedule import run_status
from podium.core.state import Call, Entry, State, Task
from podium.reports import audit, summary

STEP_COLUMNS = ("Step", "Agent", "Status", "Needs", "Seconds", "Tokens")


def of_run(state: State) -> list[tuple[str, str]]:
    began, forked = state.began, state.forked
    rows = (
        ("Run", state.id),
        ("Status", run_status(state) + (f": {state.interrupted}" if state.interrupted else "")),
        ("Started", f"{datetime.fromtimestamp(began.time, UTC):%Y-%m-%d %H:%M:%S} UTC" if began else ""),
        ("Forked", f"from {forked.source} at event {forked.at}" if forked else ""),
        ("Model", state.model or ""),
        ("Spend", summary.spend_line(state)),
        ("Worked", f"{state.clock.at(state.time):.1f} s"),
    )
    return [row for row in rows if row[1]]


def of_step(state: State, task: Task) -> tuple[str, ...]:
    name, seconds = summary.label(state, task), f"{task.clock.at(state.time):.1f}"
    return name, task.doer, task.status, ", ".join(task.spec.needs), seconds, f"{task.spend.tokens:,}"


def of_call(state: State, call: Call) -> str:
    return " · ".join(filter(None, (call.id, call.agent, call.tool, call.status, audit.decided(state, call))))


def details(call: Call) -> list[tuple[str, str]]:
    asked = call.request.body if call.request and call.request.view == "diff" else ""
    parts = (
        ("Arguments", json.dumps(call.arguments, indent=2, ensure_ascii=False)),
        ("Change", (call.start and call.start.diff) or asked),
        ("Result", call.result),
    )
    return [part for part in parts if part[1]]


def speaker(state: State, entry: Entry) -> str:
    """The speaker's name, or empty for a notice from Podium."""
    if entry.kind == "result" and entry.task:
        return f"{summary.label(state, state.tasks[entry.task])} ({entry.agent})"
    return {"user": "You", "assistant": entry.agent or "Agent"}.get(entry.kind, "")

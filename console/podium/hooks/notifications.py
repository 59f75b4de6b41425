"""Gives a run's notifications to Notification hooks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from podium.core.state import State
from podium.hooks import claude_format, process, verdict
from podium.journal.base import Row
from podium.journal.run_log import replay
from podium.workspace.hooks.specs import Hook
from podium.workspace.workspace import Workspace


def _types(body: Mapping[str, Any]) -> tuple[str, ...]:
    """The `notification_type`, then any other name that a matcher may use."""
    if body["event"] in ("completed", "failed"):
        return "idle_prompt", "agent_completed"
    approval = any(each["kind"] in ("approval", "checkpoint") for each in body.get("waiting", ()))
    return ("permission_prompt", "agent_needs_input") if approval else ("agent_needs_input",)


def listeners(workspace: Workspace, body: Mapping[str, Any]) -> list[Hook]:
    return [hook for hook in workspace.hooks if hook.point == "Notification" and hook.matches(_types(body))]


def transcript(rows: Iterable[Row], root: Path) -> str:
    """The thread of the latest turn, in the run that these rows make up."""
    replay(rows, state := State())
    thread = state.threads.get(state.root.thread) if state.root else None
    return claude_format.transcript(state, thread.messages if thread else (), root)


async def tell(hook: Hook, workspace: Workspace, body: Mapping[str, Any], thread: str) -> None:
    """`thread` is the `transcript`. Raises `process.Failed`."""
    payload = {
        "session_id": body["run"],
        "cwd": str(workspace.root),
        "hook_event_name": hook.point,
        "title": body["title"],
        "message": body["text"],
        "notification_type": _types(body)[0],
    }
    verdict.read(hook, await process.run(hook, workspace, payload, {"transcript_path": thread}))

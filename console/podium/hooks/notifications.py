"""Gives a run's notifications to Notification hooks."""

from collections.abc import Mapping
from typing import Any

from podium.hooks import process, verdict
from podium.workspace.hook_specs import Hook
from podium.workspace.workspace import Workspace


def _types(body: Mapping[str, Any]) -> tuple[str, ...]:
    """The `notification_type`, then any other name that a matcher may use."""
    if body["event"] in ("completed", "failed"):
        return "idle_prompt", "agent_completed"
    approval = any(each["kind"] in ("approval", "checkpoint") for each in body.get("waiting", ()))
    return ("permission_prompt", "agent_needs_input") if approval else ("agent_needs_input",)


def listeners(workspace: Workspace, body: Mapping[str, Any]) -> list[Hook]:
    return [hook for hook in workspace.hooks if hook.point == "Notification" and hook.matches(_types(body))]


async def tell(hook: Hook, workspace: Workspace, body: Mapping[str, Any]) -> None:
    """Raises `process.Failed`."""
    payload = {
        "session_id": body["run"],
        "cwd": str(workspace.root),
        "hook_event_name": hook.point,
        "title": body["title"],
        "message": body["text"],
        "notification_type": _types(body)[0],
    }
    verdict.read(hook, await process.run(hook, workspace, payload, {"transcript_path": ""}))

"""Calls, results and threads under the names and in the shapes that Claude Code gives its hooks."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from podium.core.calls import SHELL
from podium.core.messages import Message
from podium.core.rules import READ, WRITES
from podium.core.state import Call, State
from podium.workspace import tool_aliases

PERMISSION_MODES = {"ask": "default", "edit": "acceptEdits", "plan": "plan"}
_KEYS: Mapping[str, Mapping[str, str]] = {
    READ: {"path": "file_path"},
    "files__write": {"path": "file_path"},
    "files__edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
    "files__list": {"glob": "pattern"},
    "files__search": {"context": "-C"},
    SHELL: {"background": "run_in_background"},
    "delegate": {"agent": "subagent_type", "task": "prompt"},
    "load_skill": {"name": "skill"},
}
"""The arguments that have another name there."""
_AGENTS = ("a2a__", "acp__")
_LABELS = ("description",)
"""What a script may add to a built-in tool's input, and which changes nothing."""


def tool_names(tool: str) -> list[str]:
    """The name that a hook is given, then the others that a matcher may use."""
    if names := tool_aliases.claude_names(tool):
        return [*names, tool]
    return [f"mcp__{tool}", tool] if "__" in tool and not tool.startswith(_AGENTS) else [tool]


def tool_input(
    tool: str, arguments: Mapping[str, Any], root: Path, subject: str | None = None
) -> dict[str, Any]:
    """A path is absolute. `subject` is that path with its links resolved, if that is known."""
    given = dict(arguments)
    if tool.startswith("files__") and tool in _KEYS and isinstance(path := given.get("path", "."), str):
        given["path"] = os.path.normpath(root / (subject or path))
    if tool == SHELL and isinstance(seconds := given.get("timeout"), int | float):
        given["timeout"] = round(seconds * 1000)
    if tool in WRITES and isinstance(diff := given.get("diff"), str):
        # An outside agent reports a change as a diff.
        lines = diff.splitlines(keepends=True)[2:]
        old, new = ("".join(each[1:] for each in lines if each[0] in (mark, " ")) for mark in "-+")
        given |= {"old": old, "new": new} if tool == "files__edit" else {"content": new}
    return {_KEYS.get(tool, {}).get(key, key): value for key, value in given.items()}


def arguments(call: Call, shown: Mapping[str, Any], updated: Mapping[str, Any]) -> dict[str, Any]:
    """The call's arguments for a hook's `updatedInput`. What it left as `shown` stays as it was written."""
    ours = {theirs: key for key, theirs in _KEYS.get(call.tool, {}).items()}
    found: dict[str, Any] = {}
    for name, value in updated.items():
        key = ours.get(name, name)
        if name in shown and shown[name] == value:
            found |= {key: call.arguments[key]} if key in call.arguments else {}
        elif call.tool == SHELL and key == "timeout" and isinstance(value, int | float):
            found[key] = value / 1000
        elif not (call.tool in _KEYS and key in _LABELS):
            found[key] = value
    return found


def tool_response(tool: str, given: Mapping[str, Any], text: str) -> Any:
    """Every shape holds all the text that the model would read, so that a filter sees it."""
    if tool == SHELL:
        return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
    if tool == READ:
        return {"type": "text", "file": {"filePath": given.get("file_path"), "content": text}}
    if tool in WRITES:
        return {"filePath": given.get("file_path"), "success": True, "content": text}
    if tool_names(tool)[0].startswith("mcp__"):
        return [{"type": "text", "text": text}]
    return {"content": text}


def response_text(value: Any) -> str:
    """The text of a hook's `updatedToolOutput`, in any of those shapes or as plain text."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(each, dict) and "text" in each for each in value):
        return "\n".join(response_text(each["text"]) for each in value)
    if isinstance(value, dict):
        if "stdout" in value:
            return "\n".join(response_text(value[name]) for name in ("stdout", "stderr") if value.get(name))
        if name := next((name for name in ("file", "content") if name in value), None):
            return response_text(value[name])
    return json.dumps(value, ensure_ascii=False)


def transcript(state: State, messages: Sequence[Message], root: Path) -> str:
    """A thread as lines of JSON. Scripts search them as text, so the spacing is part of the format."""
    lines = []
    for index, message in enumerate(messages):
        role = "assistant" if message.role == "assistant" else "user"
        content: Any = message.content
        if message.role == "tool":
            failed = message.call in state.calls and state.calls[message.call].status != "done"
            result = {"tool_use_id": message.call, "content": content, "is_error": failed}
            content = [{"type": "tool_result", **result}]
        elif message.role == "assistant":
            content = [{"type": "text", "text": content}] if content else []
            for call in message.calls:
                use = {"name": tool_names(call.name)[0], "input": tool_input(call.name, call.arguments, root)}
                content.append({"type": "tool_use", "id": call.id, **use})
        line = {"type": role, "uuid": f"{state.id}-{index}", "sessionId": state.id, "cwd": str(root)}
        line_and_message = {**line, "message": {"role": role, "content": content}}
        lines.append(json.dumps(line_and_message, ensure_ascii=False, separators=(",", ":")) + "\n")
    return "".join(lines)

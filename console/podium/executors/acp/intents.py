"""Translates what an outside agent says of a tool call into the calls that Podium's rules know."""

import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from acp import schema

from podium.core import rules
from podium.core.outside import tool_name
from podium.core.templates import as_text
from podium.core.text import clip, digest
from podium.tools.environment import ToolEnvironment
from podium_servers.errors import Refused
from podium_servers.preview import locate
from podium_servers.views import unified

WRITE, EDIT = rules.WRITES
_ON_FILES = {"read": rules.READ, "search": "files__search", "edit": EDIT, "delete": WRITE, "move": WRITE}
_PATH_KEYS = ("file_path", "path", "absolute_path", "notebook_path", "source", "destination")
_SHELLS = ("sh", "bash", "zsh", "dash")
_INPUT_CHARS = 20_000


@dataclass
class Intent:
    tool: str
    arguments: dict[str, Any]


def of_report(environment: ToolEnvironment, agent: str, report: schema.ToolCallUpdate) -> list[Intent]:
    """One intent, or one for each file. Blocks on the file system."""
    given = report.raw_input if isinstance(report.raw_input, dict) else {}
    title, kind = report.title or report.kind or "an action", report.kind or "other"
    # Codex gives a command the kind of what it seems to do.
    if kind == "execute" or (isinstance(given.get("command"), list) and not diffs(report)):
        return [Intent(rules.SHELL, {"command": _command(given.get("command") or given.get("cmd")) or title})]
    if found := diffs(report):
        changes: dict[str, list[tuple[str | None, str]]] = {}
        for each in found:
            changes.setdefault(each.path, []).append((each.old_text, each.new_text))
        return [change(environment, path, texts) for path, texts in changes.items()]
    if kind in _ON_FILES:
        named = [each.path for each in report.locations or ()]
        named += [given[key] for key in _PATH_KEYS if isinstance(given.get(key), str)]
        paths = dict.fromkeys(shown(environment, path) for path in named)
        about = [{"path": path, "title": title} for path in paths] or [{"title": title}]
        return [Intent(_ON_FILES[kind], arguments) for arguments in about]
    if kind == "fetch":
        key = "query" if "query" in given and "url" not in given else "url"
        return [
            Intent("web__search" if key == "query" else "web__fetch", {key: str(given.get(key) or title)})
        ]
    details = {"input": clip(as_text(report.raw_input), _INPUT_CHARS)} if report.raw_input else {}
    return [Intent(f"{tool_name(agent)}__{kind}", {"title": title, **details})]


def change(environment: ToolEnvironment, path: str, texts: list[tuple[str | None, str]]) -> Intent:
    """A change to one file, from pairs of old and new text."""
    path, creates = shown(environment, path), not any(old for old, _ in texts)
    diff = "".join(unified(path, old or None, new) for old, new in texts)
    if creates or environment.may("read", path).action == "allow":
        return Intent(WRITE if creates else EDIT, {"path": path, "diff": diff})
    return Intent(EDIT, {"path": path, "digest": digest(diff)})


def diffs(report: schema.ToolCallUpdate) -> list[schema.FileEditToolCallContent]:
    return [each for each in report.content or () if isinstance(each, schema.FileEditToolCallContent)]


def shown(environment: ToolEnvironment, path: str) -> str:
    """The path as rules see it. One that is out of bounds stays as it is, for the gate to refuse."""
    try:
        return locate(environment.config, path, write=False).shown
    except Refused:
        return path


def _command(given: Any) -> str:
    """A rule is about the command, and not about the shell that an agent wraps it in."""
    if not isinstance(given, list):
        return given if isinstance(given, str) else ""
    words = [str(word) for word in given]
    wrapped = len(words) == 3 and PurePosixPath(words[0]).name in _SHELLS and words[1] in ("-c", "-lc")
    return words[2] if wrapped else shlex.join(words)

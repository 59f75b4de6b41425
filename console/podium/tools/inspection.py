"""What an MCP call would do, found out without doing it."""

from podium.core import events as ev
from podium.core import rules
from podium.core.calls import SHELL
from podium.core.state import Call
from podium.tools.gate import Inspection, Refusal
from podium.tools.mcp.types import ToolInfo
from podium.tools.toolbox import Toolbox
from podium_servers.errors import Forbidden, Refused

WRITES = ("files__write", "files__edit")
_LOCAL_READS = ("files__read", "files__list", "files__search", "database__query")
_READS = (*_LOCAL_READS, "web__fetch", "web__search")


def only_reads(tool: ToolInfo) -> bool:
    """By our own knowledge. What a server says of its tools is only a hint."""
    return tool.bundled and tool.name in _READS


def inspect(toolbox: Toolbox, tool: ToolInfo, call: Call) -> Inspection:
    """Blocks on the file system."""
    found = Inspection(
        default="allow" if tool.bundled and tool.name in _LOCAL_READS else "ask",
        subject=rules.subject(tool.name, call.arguments, tool.schema),
        alias=tool.full_name,
    )
    if tool.bundled and tool.server == "files":
        _locate(toolbox, tool, found)
    elif tool.bundled and tool.name == SHELL:
        from podium_servers import sandbox

        found.title, found.view = f"{call.agent} wants to run a command", "command"
        found.body, found.note = found.subject or "", sandbox.describe(toolbox.config)
    if tool.bundled and tool.name in WRITES:
        found.safety = "file"
    elif not only_reads(tool):
        known = any(toolbox.policy.is_idempotent(name, found.subject) for name in (tool.name, tool.full_name))
        found.safety = "repeatable" if known else "effect"
    return found


def _locate(toolbox: Toolbox, tool: ToolInfo, found: Inspection) -> None:
    from podium_servers.files.confine import locate

    try:
        place = locate(toolbox.config, found.subject or ".", write=tool.name in WRITES)
    except Forbidden as error:
        raise Refusal(f"Denied: {error}", rule="workspace") from error
    except Refused as error:
        raise Refusal(str(error)) from error
    found.subject, found.secret = place.shown, place.secret


def add_diff(toolbox: Toolbox, tool: ToolInfo, call: Call, found: Inspection) -> None:
    """Reads the file, so call it only for a call that is not denied."""
    from podium_servers.files.changes import preview

    try:
        change = preview(toolbox.config, tool.original, call.arguments)
    except Refused as error:
        raise Refusal(str(error)) from error
    found.change = ev.FileChange(path=change.path, before=change.before, after=change.after)
    found.title = f"{call.agent} wants to {'change' if change.before else 'create'} {change.path}"
    found.view, found.body = "diff", change.diff


def file_digest(toolbox: Toolbox, path: str) -> str | None:
    """None if the file cannot be read."""
    from podium_servers.files.changes import digest

    try:
        return digest(toolbox.workspace.root / path)
    except (OSError, Refused):
        return None

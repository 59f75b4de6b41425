"""Work out what an MCP call would do, without doing it."""

import posixpath
from collections.abc import Collection, Sequence

from podium.core import events as ev
from podium.core import rules
from podium.core.state import Call
from podium.core.text import REDACTED, one_line
from podium.tools.base import Inspection, Refusal
from podium.tools.environment import ToolEnvironment
from podium.tools.mcp.types import ToolInfo
from podium_servers.errors import Forbidden, Refused

SEARCH = "files__search"
_LOCAL_READS = ("files__read", "files__list", "files__search", "database__query", *rules.JOB_TOOLS)
_READS = (*_LOCAL_READS, "web__fetch", "web__search")


def only_reads(tool: ToolInfo) -> bool:
    """Whether it is a bundled tool that changes nothing. Other servers' hints are not trusted."""
    return tool.bundled and tool.name in _READS


def inspect(toolbox: ToolEnvironment, tool: ToolInfo, call: Call, grants: Sequence[ev.Grant]) -> Inspection:
    """Blocks on the file system."""
    found = Inspection(
        default="allow" if tool.bundled and tool.name in _LOCAL_READS else "ask",
        subject=rules.subject(tool.name, call.arguments, tool.schema),
        alias=tool.full_name,
        may_write=not only_reads(tool),
    )
    if tool.bundled and not only_reads(tool):
        _refuse_invented(tool, call)
    if tool.bundled and tool.server == "files":
        _locate(toolbox, tool, found)
        if tool.name in (rules.READ, SEARCH, "files__edit"):
            found.source = toolbox.may("read", found.subject or ".", grants)
    elif tool.name.startswith(rules.FILES) and found.subject:
        # Another server has taken the name. A rule for docs/* must still not cover docs/../x.
        found.subject = posixpath.normpath(found.subject)
    if tool.bundled and tool.name in rules.WRITES:
        found.safety, found.confined = "file", True
    elif not only_reads(tool):
        known = any(toolbox.policy.is_idempotent(name, found.subject) for name in (tool.name, tool.full_name))
        found.safety = "repeatable" if known else "effect"
    return found


def _refuse_invented(tool: ToolInfo, call: Call) -> None:
    """Ignoring `append` would wipe a file, and ignoring `cwd` would run a command in the wrong folder."""
    known = tool.schema.get("properties", {})
    if invented := [name for name, value in call.arguments.items() if value and name not in known]:
        raise Refusal(
            f"{tool.name} has no argument '{one_line(invented[0])}', so it was not run. "
            f"It takes only {', '.join(known)}."
        )


def _locate(toolbox: ToolEnvironment, tool: ToolInfo, found: Inspection) -> None:
    from podium_servers.preview import locate

    try:
        place = locate(toolbox.config, found.subject or ".", write=tool.name in rules.WRITES)
    except Forbidden as error:
        raise Refusal(f"Denied: {error}", rule="workspace") from error
    except Refused as error:
        raise Refusal(str(error)) from error
    found.subject, found.secret = place.shown, place.secret


def keep_keys(toolbox: ToolEnvironment, call: Call, path: str, secrets: Collection[str]) -> None:
    """Refuse a write that would replace a key with its redaction mark."""
    from podium_servers.preview import load

    given = [call.arguments.get(name) or "" for name in ("content", "new", "old")]
    if not any(REDACTED in text for text in given):
        return
    try:
        data = load(toolbox.config.root / path, path) or b""
    except Refused as error:
        raise Refusal(str(error)) from error
    if not any(secret.encode(errors="replace") in data for secret in secrets):
        return
    content, new, old = given
    literal = data.count(REDACTED.encode())
    if content.count(REDACTED) > literal or new.count(REDACTED) > old.count(REDACTED) or not literal:
        raise Refusal(
            f"{path} holds a key, which you are shown as {REDACTED}. Nothing was written, as that would "
            f"destroy it. Use files__edit on the text around it, leaving {REDACTED} out of `old` and `new`."
        )


def add_diff(
    toolbox: ToolEnvironment, tool: ToolInfo, call: Call, found: Inspection, *, readable: bool
) -> None:
    """Reads the file, so call it only for a call that is not denied."""
    from podium_servers.preview import preview

    try:
        change = preview(toolbox.config, tool.original, call.arguments)
    except Refused as error:
        if not readable and found.source and call.phase == "new":
            # The reason why an edit fails reveals the file's content, so it must wait for the approval.
            found.safety = "effect"
            return
        raise Refusal(str(error)) from error
    found.change = ev.FileChange(path=change.path, before=change.before, after=change.after)
    found.title = f"{call.agent} wants to {'change' if change.before else 'create'} {change.path}"
    if readable or not change.before:
        found.view, found.body = "diff", change.diff
    else:
        found.note = "No diff is shown, as a rule restricts reading this file."


def file_digest(toolbox: ToolEnvironment, path: str) -> str | None:
    """None if the file cannot be read."""
    from podium_servers.preview import digest

    try:
        return digest(toolbox.root / path)
    except (OSError, Refused):
        return None

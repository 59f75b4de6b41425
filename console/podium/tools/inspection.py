"""What an MCP call would do, found out without doing it."""

import posixpath
from collections.abc import Collection, Sequence

from podium.core import events as ev
from podium.core import rules
from podium.core.calls import SHELL
from podium.core.state import Call
from podium.core.text import REDACTED, one_line
from podium.tools.environment import ToolEnvironment
from podium.tools.gate import READ, Inspection, Refusal
from podium.tools.mcp.types import ToolInfo
from podium_servers.errors import Forbidden, Refused

SEARCH = "files__search"
WRITES = ("files__write", "files__edit")
_LOCAL_READS = ("files__read", "files__list", "files__search", "database__query")
_READS = (*_LOCAL_READS, "web__fetch", "web__search")


def only_reads(tool: ToolInfo) -> bool:
    """By our own knowledge. What a server says of its tools is only a hint."""
    return tool.bundled and tool.name in _READS


def inspect(toolbox: ToolEnvironment, tool: ToolInfo, call: Call) -> Inspection:
    """Blocks on the file system."""
    found = Inspection(
        default="allow" if tool.bundled and tool.name in _LOCAL_READS else "ask",
        subject=rules.subject(tool.name, call.arguments, tool.schema),
        alias=tool.full_name,
    )
    if tool.bundled and not only_reads(tool):
        _refuse_invented(tool, call)
    if tool.bundled and tool.server == "files":
        _locate(toolbox, tool, found)
        found.reveals = tool.name in (SEARCH, "files__edit")
    elif tool.name.startswith(rules.FILES) and found.subject:
        # Another server has taken the name. A rule for docs/* must still not cover docs/../x.
        found.subject = posixpath.normpath(found.subject)
    elif tool.bundled and tool.name == SHELL:
        from podium_servers.shell import sandbox

        found.title, found.view = f"{call.agent} wants to run a command", "command"
        found.body, found.note = found.subject or "", sandbox.describe(toolbox.config)
    if tool.bundled and tool.name in WRITES:
        found.safety = "file"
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
    from podium_servers.files.confine import locate

    try:
        place = locate(toolbox.config, found.subject or ".", write=tool.name in WRITES)
    except Forbidden as error:
        raise Refusal(f"Denied: {error}", rule="workspace") from error
    except Refused as error:
        raise Refusal(str(error)) from error
    found.subject, found.secret = place.shown, place.secret


def closed_to_search(toolbox: ToolEnvironment, grants: Sequence[ev.Grant], start: str) -> tuple[str, ...]:
    """A rule that catches `start` itself is left out: the gate has denied the search, or asked about it."""
    permissions = toolbox.workspace.settings.permissions
    texts = (*permissions.deny, *permissions.ask, *(text for grant in grants for text in grant.denied))
    return tuple(
        glob
        for rule in map(rules.parse, texts)
        if rule.pattern
        and any(rules.matches(rule.tool, name) for name in (READ, SEARCH))
        and not rules.catches(rule.pattern, READ, start)
        for glob in rules.caught_paths(rule.pattern)
    )


def keep_keys(toolbox: ToolEnvironment, call: Call, path: str, secrets: Collection[str]) -> None:
    """Refuse to write the mark that stands for a key into the file that holds that key."""
    from podium_servers.files.disk import load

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
    from podium_servers.files.changes import preview

    try:
        change = preview(toolbox.config, tool.original, call.arguments)
    except Refused as error:
        if not readable and found.reveals and call.phase == "new":
            # Why an edit does not fit says what the file holds, so that waits for the approval too.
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
    from podium_servers.files.changes import digest

    try:
        return digest(toolbox.workspace.root / path)
    except (OSError, Refused):
        return None

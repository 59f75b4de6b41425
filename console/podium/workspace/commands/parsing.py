"""Parses one command file, in Claude Code's format. An invoked skill is read the same way."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from podium.core import rules
from podium.core.reasoning import reasoning_level
from podium.core.text import one_line, suggest
from podium.workspace import claude_rules, frontmatter, tool_aliases
from podium.workspace.frontmatter import Entry
from podium.workspace.problems import Unreadable

Report = Callable[[str, int | None], None]

_SETTINGS = (
    "description", "argument-hint", "arguments", "allowed-tools", "disallowed-tools",
    "model", "effort", "agent", "context", "shell", "user-invocable",
)  # fmt: skip
_KEYS = tuple(map(frontmatter.fold, _SETTINGS))
_NEEDLESS = (
    "name", "disablemodelinvocation", "hidefromslashcommandtool", "whentouse",
    "version", "author", "license", "tags", "category", "metadata", "compatibility",
)  # fmt: skip
"""Keys that only label a command, or keep a model from starting it, which none can here."""


@dataclass(frozen=True)
class CommandFile:
    body: str
    description: str
    hint: str
    invocable: bool
    allowed: tuple[str, ...]
    """As written."""
    denied: tuple[str, ...]
    names: tuple[str, ...]
    model: str | None
    reasoning: str | None
    agent: str | None


def _ignore(message: str, line: int | None) -> None:
    pass


def parse_command(
    text: str, anchors: claude_rules.Anchors, report: Report = _ignore, note: Report = _ignore
) -> CommandFile:
    """`report` gets what is probably a mistake, and `note` what is only unused."""
    header, body = frontmatter.split(text)
    entries = frontmatter.parse(header or "", _KEYS)

    def get(key: str) -> Entry:
        return entries.get(key) or Entry(key, "", 1)

    if not body and not get("description").text():
        raise Unreadable("The command is empty. Write its prompt in the file.", 1)
    if get("shell").text().lower() not in ("", "bash"):
        raise Unreadable(
            "Podium runs shell lines with bash only. Rewrite them, and remove `shell`.", get("shell").line
        )
    for key, entry in entries.items():
        if key not in _KEYS + _NEEDLESS:
            hint = suggest(entry.key.lower(), _SETTINGS)
            tell = report if hint or key == "hooks" else note
            tell(
                f"'{entry.key}' is ignored.{hint or ' Podium has no such setting for a command.'}", entry.line
            )
    if get("context").text() == "fork" and not get("agent").text():
        report(
            "`context: fork` is ignored. Name an `agent` to give it a context of its own.",
            get("context").line,
        )
    try:
        reasoning = reasoning_level(get("effort").text()) if get("effort").text() else None
    except ValueError as error:
        reasoning = None
        report(f"effort is ignored. {error}", get("effort").line)
    denied: list[str] = []
    for item in get("disallowedtools").items():
        try:
            denied += tool_rules(item, "deny", anchors)
        except Unreadable as error:
            raise Unreadable(f"Cannot disallow '{item}'. {error}", get("disallowedtools").line) from error
    return CommandFile(
        body=body or get("description").text(),
        description=one_line(get("description").text(), 1024)
        or one_line(body.lstrip("# ").split("\n")[0], 160),
        hint=one_line(get("argumenthint").as_typed(), 120)
        or " ".join(f"<{name}>" for name in get("arguments").items()),
        invocable=get("userinvocable").flag() if get("userinvocable").text() else True,
        allowed=tuple(get("allowedtools").items()),
        denied=tuple(denied),
        names=tuple(name for name in get("arguments").items() if re.fullmatch(r"[^\W\d][\w-]*", name)),
        model=get("model").text() or None,
        reasoning=reasoning,
        agent=get("agent").text() or None,
    )


def tool_rules(item: str, action: str, anchors: claude_rules.Anchors) -> list[str]:
    """The rules for one item of a list of tools, in Claude Code's names or in Podium's."""
    name = item.partition("(")[0]
    if name.startswith("mcp__") or not ("__" in name or name == rules.ACCESS):
        return claude_rules.translate(item, action, anchors)
    if (found := tool_aliases.translate(item, restrict=action != "allow")) is None:
        raise Unreadable(tool_aliases.unknown(item))
    try:
        return [str(rules.parse(rule)) for rule in found]
    except ValueError as error:
        raise Unreadable(str(error)) from error

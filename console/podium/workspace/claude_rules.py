"""Translates the permissions in Claude Code's settings into Podium's rules."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from podium.core import rules
from podium.core.rules import IN_ONE_NAME, READ, SHELL, WRITES
from podium.workspace import tool_aliases
from podium.workspace.claude_settings import SettingsFile
from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable
from podium.workspace.trust import Claims

_LISTS = {"allow": "allow", "ask": "ask", "deny": "deny", "additionalDirectories": "folders"}
_RULE = re.compile(r"([^()]*?)\s*(?:\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(
    r"(command|description|timeout|run_in_background|dangerouslyDisableSandbox|file_path|path|notebook_path"
    r"|url|prompt|model|isolation|subagent_type)\s*:\s*(.+)"
)
_PATH_TOKEN = re.compile(r"\\.|\*\*+|\[[^\]]+\]|.", re.DOTALL)


def load_permissions(
    reader: Reader, files: Iterable[SettingsFile], home: Path | None, claims: Claims
) -> dict[str, list[str]]:
    """A `[permissions]` table. Restrictions always count, and grants once they are trusted."""
    found: dict[str, list[str]] = {key: [] for key in _LISTS.values()}
    for file in files:
        source = reader.label(file.path)
        anchors = Anchors(reader.root, file.path.parent if file.own else reader.root, home)
        for key, text, line in _entries(reader, file):
            try:
                values = [anchors.folder(text)] if key == "folders" else translate(text, key, anchors)
            except Unreadable as error:
                reader.report(file.path, f"The {key} rule '{text}' is not applied. {error}", line)
                continue
            grant = {"allow": "allow {} without asking", "folders": "let agents use the folder {}"}.get(key)
            shown = values[0] if key == "folders" else text
            if values and (not grant or claims.granted(f"{grant.format(shown)} ({source})", own=file.own)):
                found[key] += values
    return found


def _entries(reader: Reader, file: SettingsFile) -> Iterator[tuple[str, str, int]]:
    """Each entry of each list, with its list's name in Podium and its line."""
    line = file.document.line

    def fault(message: str, *place: str) -> Exception:
        return Unreadable(message, line("permissions", *place)).fatal(reader.label(file.path))

    permissions: Any = file.table.get("permissions") or {}
    if not isinstance(permissions, dict):
        raise fault('Write "permissions" as an object, such as {"deny": ["Read(./private/**)"]}.')
    names = {name.lower(): key for name, key in _LISTS.items()}
    for name, value in permissions.items():
        if key := names.get(name.lower()):
            texts = [value] if isinstance(value, str) else value or []
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                raise fault(f'Write "{name}" as a list of texts, each in quotes.', name)
            numbered = enumerate(map(str.strip, texts))
            yield from ((key, text, line("permissions", name, at)) for at, text in numbered if text)
        elif (name, value) != ("defaultMode", "default"):
            fix = "Choose a mode with --mode." if name == "defaultMode" else "Use allow, ask or deny."
            reader.report(file.path, f"permissions.{name} is not applied. {fix}", line("permissions", name))


class Anchors:
    """The folders at which a path starts: `x` at the workspace, `/x` at `base`, `~/x` at home."""

    def __init__(self, root: Path, base: Path, home: Path | None) -> None:
        self.root, self.base, self.home = root, base, home or Path.home()

    def folder(self, text: str) -> str:
        text = re.sub(r"^~(?=/|$)", lambda _: str(self.home), text.replace("\0", ""))
        return os.path.realpath(self.root / text)

    def globs(self, pattern: str, *, restrict: bool) -> list[str]:
        """Podium's patterns for one in .gitignore's syntax."""
        if pattern.startswith("!"):
            raise Unreadable("Podium has no negated paths. List the paths that the rule is about.")
        starts = {"//": Path("/"), "~/": self.home, "/": self.base}
        if prefix := next(filter(pattern.startswith, starts), None):
            start, names = starts[prefix], _names(pattern.removeprefix(prefix))
        else:
            start, names = self.root, _names(pattern)
            one_name = len(names) == 1 or (restrict and names[1:] == ["**"])
            if one_name and (restrict or not pattern.startswith("./")):
                names = ["**", *names]
        while names[:1] == [".."]:
            start, names = start.parent, names[1:]
        inside = list(_below(names, self.root.relative_to(start).parts)) if start in self.root.parents else []
        if start == self.root:
            inside = [names]
        globs = [_glob(each, restrict) for each in inside]
        if start != self.root:
            globs.append(f"/{rules.escape(str(start).rstrip('/'))}/{_glob(names, restrict)}")
        # A restriction on a folder covers its contents by itself.
        contents = [f"{each}/**" for each in globs if not restrict and not each.endswith("**")]
        return list(dict.fromkeys(globs + contents))


def _names(pattern: str) -> list[str]:
    return [name for name in pattern.split("/") if name not in ("", ".")]


def _below(names: Sequence[str], folder: Sequence[str]) -> Iterator[list[str]]:
    """What is left of a pattern once it has matched the path down to a folder."""
    if not folder or not names:
        yield list(names)
    elif names[0] == "**":
        yield from _below(names, folder[1:])
        yield from _below(names[1:], folder)
    elif fnmatchcase(folder[0], _glob(names[:1], True)):
        yield from _below(names[1:], folder[1:])


def _glob(names: Sequence[str], restrict: bool) -> str:
    """In a grant, `*` and `?` stay within one name. In a restriction they cross names, which is safer."""

    def spell(match: re.Match[str]) -> str:
        if match[0][0] == "\\":
            return rules.escape(match[0][1:])
        return match[0] if restrict else {"*": IN_ONE_NAME, "?": "[!/]"}.get(match[0], match[0])

    return _PATH_TOKEN.sub(spell, "/".join(names)) or "**"


def translate(text: str, action: str, anchors: Anchors) -> list[str]:
    """Podium's rules for one of Claude Code's. Raises `Unreadable` if no rule can mean the same."""
    restrict = action != "allow"
    if not (match := _RULE.fullmatch(text)):
        raise Unreadable("Write it as Tool or Tool(pattern), with both brackets.")
    name, pattern = match[1], re.sub(r"\\([()])", r"\1", match[2] or "").strip()
    pattern = "" if pattern == "*" else pattern
    # A rule pasted from a web page may have no-break spaces, and would then match no command.
    pattern = pattern.replace("\xa0", " ") if name.lower() == "bash" else pattern
    if not restrict and "*" in name and not re.fullmatch(r"mcp__[^*]+__.*", name):
        raise Unreadable("An allow rule may have * in a tool's name only after mcp__SERVER__.")
    tools = tool_aliases.tools_named(name, restrict=restrict)
    if tools is None:
        raise Unreadable(tool_aliases.unknown(name))
    if restrict and not tools:
        raise Unreadable(f"Podium has no {name} tool.")
    parameter = _PARAMETER.fullmatch(pattern) if restrict and not pattern.endswith(":*") else None
    if parameter and parameter.groups() == ("dangerouslyDisableSandbox", "true"):
        return [f"{rules.ACCESS}(host)"]
    if parameter or (pattern and name.startswith("mcp__")):
        raise Unreadable("Podium's rules cannot look at a parameter by its name. Use a hook for that.")
    found = [rule for tool in tools for rule in _rules(name.lower(), tool, pattern, action, anchors)]
    try:
        return list(dict.fromkeys(str(rules.parse(rule)) for rule in found))
    except ValueError as error:
        raise Unreadable(str(error)) from error


def _rules(name: str, tool: str, pattern: str, action: str, anchors: Anchors) -> list[str]:
    restrict, tools = action != "allow", [tool]
    if name == "edit":
        tools = list(WRITES)
    elif tool == READ and pattern and action == "deny":
        tools = [READ, *WRITES]
    elif tool == "delegate" and restrict and (action == "ask" or not pattern):
        # A plan delegates too. A denied agent is taken off the team instead: see `denied_agents`.
        return ["plan", f"{tool}({pattern})" if pattern else tool]
    if not pattern:
        return tools
    if tool.startswith(rules.FILES):
        if not restrict and name not in ("read", "edit"):
            raise Unreadable("Claude Code ignores it too. Use Edit(path) or Read(path).")
        patterns = anchors.globs(pattern, restrict=restrict)
    elif tool == "web__fetch":
        patterns = _addresses(pattern, restrict)
    else:
        spaced = re.sub(r":\*$", " *", pattern)
        patterns = [re.sub(r"[?\[]", r"[\g<0>]", spaced if tool == SHELL else spaced.removesuffix(" *"))]
    return [f"{each}({form})" for each in tools for form in patterns]


def _addresses(pattern: str, restrict: bool) -> list[str]:
    kind, _, host = (part.strip() for part in pattern.lower().rstrip(".").partition(":"))
    if kind != "domain" or not re.fullmatch(r"[\w.*-]+", host):
        raise Unreadable("Write it as WebFetch(domain:example.com).")
    if host == "*":
        return ["*"]
    if restrict:
        return [f"*://{user}{host}{dot}[:/?#]*" for user in ("", "*@") for dot in ("", ".")]
    if "*" in host.removeprefix("*."):
        raise Unreadable("Podium allows * only at the start of a domain. Name each domain.")
    return [f"{scheme}://{host}/*" for scheme in ("https", "http")]


def denied_agents(deny: Iterable[str], names: Iterable[str]) -> set[str]:
    """The agents that a rule such as Agent(researcher) switches off."""
    patterns = [
        rule.pattern.lower() for rule in map(rules.parse, deny) if rule.tool == "delegate" and rule.pattern
    ]
    spellings = ((name, each.lower()) for name in names for each in {name, name.rpartition(":")[2]})
    return {name for name, spelled in spellings if any(rules.matches(each, spelled) for each in patterns)}

"""The `tools` and `disallowedTools` of an agent file, as rules."""

from collections.abc import Callable
from functools import lru_cache

from podium.core.rules import parse
from podium.workspace import copilot_tools, tool_aliases
from podium.workspace.frontmatter import Entry
from podium.workspace.problems import Unreadable

Report = Callable[[str, int], None]
Rules = tuple[str, ...]


def tools(entry: Entry | None, report: Report, note: Report, *, copilot: bool) -> tuple[Rules | None, Rules]:
    """Return the allowed and denied tools. Some clients write a table of booleans, not a list."""
    if entry is None or entry.text().lower() in ("*", "all", "all tools"):
        return None, ()
    if entry.text().lower() in ("none", "null", "~"):
        return (), ()
    if not isinstance(entry.value, dict):
        return _allowed(entry, report, note, copilot), ()
    on = [name for name, value in entry.value.items() if Entry(name, value, entry.line).flag()]
    off = [name for name in entry.value if name not in on]
    allowed = _allowed(Entry(entry.key, on, entry.line), report, note, copilot) if on or not off else None
    return allowed, denied(Entry(entry.key, off, entry.line))


def denied(entry: Entry) -> Rules:
    rules: list[str] = []
    for item in entry.items():
        if (found := _translated(item, restrict=True)) is None:
            raise Unreadable(
                f"{tool_aliases.unknown(item)} The agent would keep what this denies.", entry.line
            )
        rules += found
    return tuple(dict.fromkeys(rules))


def _allowed(entry: Entry, report: Report, note: Report, copilot: bool) -> Rules:
    """In a Copilot agent its names come first, and one that means nothing here is no mistake."""
    rules: list[str] = []
    lacking: list[str] = []
    served: list[str] = []
    # Copilot's names may hold spaces.
    whole = copilot and isinstance(entry.value, list) and not any("," in str(each) for each in entry.value)
    for item in map(str, entry.value) if whole else entry.items():
        grouped = "/" in item.partition("(")[0]
        ours, theirs = None if grouped else _translated(item, restrict=False), copilot_tools.built_in(item)
        found = theirs if ours is None or (copilot and theirs is not None) else ours
        if found is None and (copilot or grouped):
            rule = copilot_tools.of_server(item)
            (served if rule else lacking).append(item)
            found = (rule,) if rule else ()
        elif found is None or any(map(tool_aliases.misspelt, found)):
            report(f"{tool_aliases.unknown(item)} The agent goes without it.", entry.line)
        rules += found or ()
    if lacking:
        note(f"Podium has nothing like these tools: {', '.join(lacking)}.", entry.line)
    if served:
        note(f"These tools need an MCP server that has their names: {', '.join(served)}.", entry.line)
    return tuple(dict.fromkeys(rules))


@lru_cache(maxsize=1024)
def _translated(item: str, *, restrict: bool) -> Rules | None:
    found = tool_aliases.translate(item, restrict=restrict)
    try:
        for rule in found or ():
            parse(rule)
    except ValueError:
        return None
    return None if found is None else tuple(found)

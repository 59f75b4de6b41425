"""Translates other clients' tool names into Podium's rules."""

import difflib
import re
import unicodedata
from functools import lru_cache

from podium.core.rules import ACCESS, ACCESS_KINDS, matches
from podium.core.text import suggest

OWN_TOOLS = (
    "plan", "delegate", "run_flow", "ask_user", "fail", "verdict",
    "find_tools", "load_skill", "read_resource", "remember", "recall",
)  # fmt: skip
BUNDLED_TOOLS = (
    "files__read", "files__write", "files__edit", "files__list", "files__search", "shell__run",
    "shell__output", "shell__stop",
    "database__query", "database__execute", "web__fetch", "web__search",
)  # fmt: skip
_CLAUDE = {
    "Read": "files__read",
    "NotebookRead": "files__read",
    "Write": "files__write",
    "Edit": "files__edit",
    "MultiEdit": "files__edit",
    "NotebookEdit": "files__edit",
    "Glob": "files__list",
    "LS": "files__list",
    "Grep": "files__search",
    "Bash": "shell__run",
    "WebFetch": "web__fetch",
    "WebSearch": "web__search",
    "Task": "delegate",
    "Agent": "delegate",
    "AskUserQuestion": "ask_user",
    "Skill": "load_skill",
    "ToolSearch": "find_tools",
    "ReadMcpResourceTool": "read_resource",
}
_FOLDED = {name.lower(): tool for name, tool in _CLAUDE.items()}
# Claude Code's own bookkeeping: the task graph and the shell server do that work here.
_NEEDLESS = (
    "todowrite", "todoread", "bashoutput", "killbash", "killshell", "exitplanmode", "enterplanmode",
    "slashcommand", "taskcreate", "taskget", "tasklist", "taskupdate", "taskoutput", "taskstop",
    "listmcpresourcestool",
)  # fmt: skip
_RULE = re.compile(r"([^()]*)(?:\((.*)\))?", re.DOTALL)


def translate(text: str, *, restrict: bool = False) -> list[str] | None:
    """The rules that `text` stands for, or None if it names no tool. `restrict` is for deny and ask."""
    match = _RULE.fullmatch(text.strip())
    if not match:
        return None
    name, pattern = match[1].strip(), match[2]
    if name.lower() == ACCESS:
        kinds = [kind.strip().lower() for kind in (pattern or "*").split(",")]
        return [f"{ACCESS}({kind})" for kind in kinds] if {*kinds} <= {*ACCESS_KINDS, "*"} else None
    if name.lower() in _NEEDLESS:
        return []
    if name.lower() in _FOLDED:
        tool = _FOLDED[name.lower()]
        if not pattern or pattern.strip() == "*":
            return [tool]
        # In Claude Code a rule on editing some paths covers every way to write them.
        tools = [tool, "files__write"] if restrict and tool == "files__edit" else [tool]
        return [f"{each}({form})" for each in tools for form in _patterns(tool, pattern.strip())]
    if name.startswith("mcp__"):
        name = name.removeprefix("mcp__")
        name += "" if "__" in name or name == "*" else "__*"
        if name == "*" and not restrict:
            return None
    elif name.lower() in OWN_TOOLS + BUNDLED_TOOLS:
        name = name.lower()
    elif "__" not in name and "*" not in name:
        return None
    return [name if pattern is None else f"{name}({pattern})"]


def tools_named(name: str, *, restrict: bool) -> list[str] | None:
    """The tools that a name or a glob in Claude Code's settings stands for, or None if it names none."""
    if "*" in name and name != "*" and "__" not in name:
        return [tool for each, tool in _CLAUDE.items() if matches(name, each)] or None
    return translate(name, restrict=restrict)


def claude_names(tool: str) -> list[str]:
    """Claude Code's names for one of Podium's tools, the usual one first."""
    return sorted((name for name, each in _CLAUDE.items() if each == tool), key="Task".__eq__)


def _patterns(tool: str, pattern: str) -> list[str]:
    if tool == "shell__run":
        return [re.sub(r":\*$", "*", pattern)]
    if tool == "web__fetch" and pattern.startswith("domain:"):
        host = pattern.removeprefix("domain:").strip()
        return [f"{scheme}://{host}{path}" for scheme in ("https", "http") for path in ("", "/*")]
    if tool == "delegate":
        return [name.strip() for name in pattern.split(",")]
    if tool.startswith("files__"):
        # There, /x starts at the project and //x at the file system's root.
        return [re.sub(r"^\.?/", "", pattern)]
    return [pattern]


def unknown(text: str) -> str:
    """A message saying that `text` names no tool, with a suggestion."""
    name = text.partition("(")[0].strip()
    if name.lower() == ACCESS:
        return f"'{text}' names no kind of access. Use access(git), access(network) or access(host)."
    hint = suggest(name, [*_CLAUDE, *BUNDLED_TOOLS, *OWN_TOOLS])
    return f"'{text}' is not a tool that Podium knows.{hint or ' Write an MCP tool as server__tool.'}"


def meant(name: str) -> str | None:
    """The tool that a name which means nothing is probably a slip for."""
    if tools_named(name, restrict=True) is not None:
        return None
    folded = unicodedata.normalize("NFKC", name).capitalize()
    return next(iter(difflib.get_close_matches(folded, _CLAUDE, n=1, cutoff=0.75)), None)


@lru_cache(maxsize=1024)
def misspelt(rule: str) -> bool:
    """Whether a rule is a near miss for a bundled tool. Other servers' tools are unknown until they start."""
    name = rule.partition("(")[0].strip()
    siblings = [tool for tool in BUNDLED_TOOLS if tool.split("__")[0] == name.split("__")[0]]
    return not re.search(r"[*?\[]", name) and name not in siblings and bool(suggest(name, siblings))

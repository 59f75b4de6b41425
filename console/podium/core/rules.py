"""Permission rules: their syntax, the argument that they look at, and how a pattern matches it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache
from typing import Any

SHELL = "shell__run"
JOB_TOOLS = ("shell__output", "shell__stop")
FILES = "files__"
READ = "files__read"
WRITES = ("files__write", "files__edit")
ACCESS = "access"
"""Not a tool: `access(git)` is a rule about opening the sandbox."""
ACCESS_KINDS = ("git", "network", "host")
IN_ONE_NAME = "[!/]*"
"""In an allow rule's path, any text that holds no slash."""

_EXAMPLE = "Write a tool name or glob with an optional pattern, such as github__* or shell__run(git log*)."
_TOOL = re.compile(r"[\w.*?\[\]!-]+")
_SPECIAL = re.compile(r"[*?\[]|\A\s|\s\Z")
_URL = re.compile(r"([^/]*://[^/\\#]*)(.*)", re.DOTALL)
_MAIN_ARGUMENTS = ("url", "sql", "query")


@dataclass(frozen=True)
class Rule:
    tool: str
    """A name or a glob."""
    pattern: str | None = None
    """A glob for the call's main argument. None matches every call."""

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"


def parse(text: str) -> Rule:
    tool, bracket, rest = text.strip().partition("(")
    tool = tool.strip()
    if not tool:
        raise ValueError(f"The rule {text!r} names no tool. {_EXAMPLE}")
    if not _TOOL.fullmatch(tool):
        raise ValueError(f"The rule {text!r} does not start with a tool name. {_EXAMPLE}")
    if not bracket:
        return Rule(tool)
    if not rest.endswith(")"):
        raise ValueError(f"The rule {text!r} must end with the ')' that closes its pattern. {_EXAMPLE}")
    pattern = rest[:-1].strip()
    if not pattern:
        raise ValueError(f"The rule {text!r} has an empty pattern. Write {tool} alone to match every call.")
    return Rule(tool, pattern)


def subject(tool: str, arguments: Mapping[str, Any], schema: Mapping[str, Any] | None = None) -> str | None:
    """The call's main argument. With a schema, the schema alone decides which argument that is."""
    if tool.startswith(FILES):
        # Listing and searching start at the root when no path is given.
        value = arguments.get("path") or "."
    elif tool == SHELL:
        value = arguments.get("command")
    elif schema and isinstance(schema.get("properties"), Mapping) and schema["properties"]:
        value = arguments.get(_main_property(schema))
    else:
        candidates = [*(arguments.get(name) for name in _MAIN_ARGUMENTS), *arguments.values()]
        value = next((item for item in candidates if isinstance(item, str)), None)
    return value if isinstance(value, str) else None


def _main_property(schema: Mapping[str, Any]) -> str:
    strings = [name for name, spec in schema["properties"].items() if _takes_string(spec)]
    listed = schema.get("required")
    required = [name for name in listed if name in strings] if isinstance(listed, list) else []
    names = required or strings
    return next((name for name in (*_MAIN_ARGUMENTS, *names) if name in names), "")


def _takes_string(spec: Any) -> bool:
    if not isinstance(spec, Mapping):
        return False
    kind, options = spec.get("type"), spec.get("anyOf") or spec.get("oneOf")
    if isinstance(options, list):
        return any(_takes_string(option) for option in options)
    return kind == "string" or (isinstance(kind, list) and "string" in kind)


def escape(text: str) -> str:
    """A pattern that matches `text` and nothing else."""
    return _SPECIAL.sub(lambda match: f"[{match[0]}]", text)


def has_wildcard(pattern: str) -> bool:
    return bool(re.search(r"[*?\[]", re.sub(r"\[[^!\]]\]", "", pattern)))


def split_literal(pattern: str) -> tuple[str, str]:
    """Split a path pattern after the last slash that no wildcard precedes."""
    end = re.split(r"[*?\[]", pattern)[0].rfind("/") + 1
    return pattern[:end], pattern[end:]


def matches(pattern: str, text: str) -> bool:
    """Glob matching, in which `*` crosses slashes and lines."""
    if "*" not in pattern and "?" not in pattern and "[" not in pattern:
        return pattern == text
    return _compiled(pattern)(text) is not None


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile(translate(pattern)).match


def grants(pattern: str, tool: str, text: str) -> bool:
    """Whether an allow rule's pattern matches. It is read narrowly."""
    if tool.startswith(FILES):
        return _matches_path(pattern, text)
    wanted, given = _URL.fullmatch(pattern), _URL.fullmatch(text)
    if wanted and given and wanted[2]:
        # Or https://*.example.com/* would match https://other.test/.example.com/.
        host, query, rest = given[1].partition("?")
        if has_wildcard(wanted[1]):
            return matches(wanted[1], host) and matches(wanted[2], query + rest + given[2] or "/")
        return matches(pattern, text) or matches(pattern, text + "/")
    return matches(pattern, text)


def catches(pattern: str, tool: str, text: str) -> bool:
    """Whether a deny or ask rule's pattern matches. Case is ignored, as SQL, hosts and some disks do."""
    if matches(pattern, text):
        return True
    pattern, text = pattern.lower(), text.strip().lower()
    if not tool.startswith(FILES):
        return matches(pattern, text) or matches(pattern, text + "/")
    return any(matches(glob, path) for glob in caught_paths(pattern) for path in (text, text + "/"))


def caught_paths(pattern: str) -> list[str]:
    """Plain globs for the lower-case paths that a restricting pattern catches."""
    pattern = pattern.lower()
    return list(dict.fromkeys((*_path_globs(pattern), *_path_globs(pattern.rstrip("/") + "/*"))))


def _matches_path(pattern: str, path: str) -> bool:
    return any(_compiled_path(glob)(path) for glob in _path_globs(pattern))


@lru_cache(maxsize=4096)
def _compiled_path(glob: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile(translate(glob.replace(IN_ONE_NAME, "\0")).replace("\0", "[^/]*")).match


def _path_globs(pattern: str) -> tuple[str, ...]:
    plain = pattern.removeprefix("./")
    if plain.endswith("/"):
        plain += "*"
    # As in .gitignore, `**/` also stands for no folder at all.
    return pattern, plain, plain.replace("**/", "")

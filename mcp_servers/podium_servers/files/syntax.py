"""Tells whether a change broke a file's syntax."""

import ast
import importlib
import json
import os
import tomllib
from collections.abc import Callable
from functools import partial

MAX_CHARS = 1_000_000

Check = Callable[[str], str | None]
"""Gives the first error in a text, or None."""


def _python(text: str) -> str | None:
    try:
        ast.parse(text)
    except SyntaxError as error:
        # The project may be written for a newer Python than this one, so a second parser must agree.
        certain = isinstance(error, IndentationError) or _grammar("python", "language", text)
        return f"line {error.lineno}: {error.msg}" if certain else None
    return None


def _loads(load: Callable[[str], object], text: str) -> str | None:
    try:
        load(text)
    except ValueError as error:
        return str(error)
    return None


def _json_with_comments(text: str) -> str | None:
    import json5

    # The lenient parser is slow, and the strict one has the clearer message.
    error = _loads(json.loads, text)
    return error if error and (len(text) > 50_000 or _loads(json5.loads, text)) else None


def _yaml(text: str) -> str | None:
    import yaml

    try:
        list(yaml.compose_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.MarkedYAMLError as error:
        return f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except yaml.YAMLError as error:
        return str(error)
    return None


def _xml(text: str) -> str | None:
    from xml.parsers import expat

    try:
        expat.ParserCreate().Parse(text, True)
    except expat.ExpatError as error:
        return str(error)
    return None


def _grammar(package: str, function: str, text: str) -> str | None:
    from tree_sitter import Language, Parser

    language = getattr(importlib.import_module(f"tree_sitter_{package}"), function)()
    node = Parser(Language(language)).parse(data := text.encode()).root_node
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    line = data.count(b"\n", 0, node.start_byte) + 1
    return f"line {line}: missing {node.type}" if node.is_missing else f"cannot parse from line {line}"


_CHECKS: dict[str, Check] = {
    suffix: check
    for suffixes, check in (
        (".py .pyi", _python),
        (".json .ipynb", partial(_loads, json.loads)),
        (".jsonc .json5", _json_with_comments),
        (".toml", partial(_loads, tomllib.loads)),
        (".yaml .yml", _yaml),
        (".xml .svg", _xml),
        (".js .jsx .mjs .cjs", partial(_grammar, "javascript", "language")),
        (".ts .mts .cts", partial(_grammar, "typescript", "language_typescript")),
        (".tsx", partial(_grammar, "typescript", "language_tsx")),
        (".go", partial(_grammar, "go", "language")),
        (".rs", partial(_grammar, "rust", "language")),
        (".java", partial(_grammar, "java", "language")),
        (".sh .bash", partial(_grammar, "bash", "language")),
    )
    for suffix in suffixes.split()
}


def warning(shown: str, before: str | None, after: str) -> str:
    """A note if `after` does not parse although `before` did, or the file is new. Otherwise it is empty."""
    suffix = os.path.splitext(shown)[1].lower()
    if not (check := _CHECKS.get(suffix)) or not after.strip() or len(after) > MAX_CHARS:
        return ""
    try:
        # Many settings files named .json allow comments.
        if suffix == ".json" and (check(before) if before else "config" in shown or ".vscode" in shown):
            check = _json_with_comments
        if not (error := check(after)) or (before and before.strip() and check(before)):
            return ""
    except (RecursionError, MemoryError):
        return ""
    return f"\nWarning: the change was saved, but {shown} now has a syntax error ({error})."

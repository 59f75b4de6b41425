"""Reading podium.toml: checking it, setting aside what needs trust, and merging it with the user's."""

import copy
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from podium.core.errors import UsageError
from podium.workspace import tool_aliases
from podium.workspace.environment import key_like, loads_embedder, loads_weights
from podium.workspace.file_reader import Reader
from podium.workspace.problems import Problem, Unreadable
from podium.workspace.settings import Settings
from podium.workspace.validation_errors import explain, nearest
from podium.workspace.yaml_json import KeyPath, line_of, typing_hint

Table = dict[str, Any]
RULE_LISTS = ("allow", "ask", "deny", "idempotent")
_NAME = r"""[\w-]+|"[^"]*"|'[^']*'"""
_DOTTED = rf"(?:{_NAME})(?:\s*\.\s*(?:{_NAME}))*"
_STRING_OR_SPACE = re.compile(
    r"""(#[^\n]*|"{3}(?s:.*?)"{3}|'{3}(?s:.*?)'{3}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*')|[\xa0\u3000]"""
)
_STATEMENT = re.compile(rf"\s*(?:\[+\s*({_DOTTED})\s*\]+\s*(?:#|$)|({_DOTTED})\s*=)")


def load_config(reader: Reader, path: Path, home: Path | None) -> Table:
    """The settings that the file sets. Any fault stops the load, since going on would drop its deny rules."""
    if not reader.exists(path):
        for name in ("Podium.toml", "PODIUM.TOML", "podium.toml.txt", ".podium.toml", ".podium/podium.toml"):
            if reader.exists(path.parent / name):
                reader.report(path.parent / name, f"This file is not read. Rename it to {path}.")
        return {}
    source = reader.label(path)
    try:
        text = reader.text(path)
    except Unreadable as error:
        raise error.fatal(source) from error
    table = check_config(text, source)
    permissions = table.get("permissions", {})
    for key in RULE_LISTS:
        rules: list[str] = []
        for rule in permissions.get(key, ()):
            found = tool_aliases.translate(rule, restrict=key in ("ask", "deny"))
            if found is None or any(map(tool_aliases.misspelt, found)):
                line = _line(text, ("permissions", key), rule)
                reader.report(path, f"This {key} rule may match nothing. {tool_aliases.unknown(rule)}", line)
            rules += [rule] if found is None else found
        if rules or key in permissions:
            permissions[key] = rules
    if "folders" in permissions:
        permissions["folders"] = [
            _absolute(name, reader.root, home) for name in permissions["folders"] if name
        ]
    if table.get("database", {}).get("path"):
        table["database"]["path"] = _absolute(table["database"]["path"], reader.root, home)
    return table


def _absolute(name: str, root: Path, home: Path | None) -> str:
    name = name.replace("\\", "/").replace("\0", "")
    if home and (name == "~" or name.startswith("~/")):
        name = f"{home}{name[1:]}"
    return os.path.realpath(root / name)


def plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces, which TOML allows only inside strings."""
    return _STRING_OR_SPACE.sub(lambda match: match[1] or " ", text)


def parse_toml(text: str, source: str) -> Table:
    try:
        return tomllib.loads(plain_spaces(text))
    except RecursionError as error:
        raise UsageError(f"{source}: The file is nested too deeply. Flatten it.") from error
    except tomllib.TOMLDecodeError as error:
        cause, _, where = str(error).rpartition(" (at ")
        number = re.match(r"line (\d+)", where)
        line = int(number[1]) if number else text.rstrip().count("\n") + 1
        hint = typing_hint(line_of(text, line))
        if "twice" in cause or "overwrite" in cause:
            hint = " This was already set above; merge the two."
        hint = hint or ' Write key = "text", with true and false in lower case and # before a comment.'
        raise UsageError(str(Problem(source, f"This is not valid TOML: {cause}.{hint}", line))) from error


def check_config(text: str, source: str) -> Table:
    try:
        settings = Settings.model_validate(parse_toml(text, source))
    except ValidationError as error:
        found = [_mistake(text, source, each) for each in error.errors()[:10]]
        raise UsageError("\n".join(map(str, sorted(found, key=lambda each: each.line or 0)))) from error
    return settings.model_dump(mode="json", exclude_unset=True, by_alias=True)


def _mistake(text: str, source: str, error: Any) -> Problem:
    place = tuple(part for part in error["loc"] if isinstance(part, str))
    item = error["input"] if isinstance(error["loc"][-1], int) else None
    line = _line(text, place, item)
    if error["type"] != "extra_forbidden":
        return Problem(source, explain(".".join(place), error), line)
    key, siblings = place[-1], _fields(place[:-1])
    owners = [name for name in _fields(()) if key in _fields((name,))]
    if len(place) > 1 and key in _fields(()):
        hint = " Move it to the top of the file, above the first [table]."
    elif owners:
        hint = f" Move it under [{owners[0]}]."
    elif place[0] == "model_options" and isinstance(error["input"], dict):
        hint = ' Put quotes around the model\'s name: [model_options."openai/gpt-4.1"].'
    else:
        hint = nearest(key, siblings)
    return Problem(source, f"'{'.'.join(place)}' is not a setting.{hint}", line)


def _fields(place: KeyPath) -> dict[str, Any]:
    """The keys that are valid in the table at `place`."""
    kind: Any = Settings
    for part in place:
        kind = _keys(kind).get(str(part)) if _keys(kind) else (get_args(kind) or (None,))[-1]
    return _keys(kind)


def _keys(kind: Any) -> dict[str, Any]:
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return {}
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}


def _line(text: str, place: KeyPath, item: Any = None) -> int:
    """Where `place` is set, or `item` within its list. tomllib keeps no positions."""
    lines = text.split("\n")
    table: KeyPath = ()
    best, depth = 1, 0
    for number, line in enumerate(lines, 1):
        if match := _STATEMENT.match(line):
            parts = tuple(part.strip("\"'") for part in re.findall(_NAME, match[1] or match[2]))
            table = parts if match[1] else table
            here = parts if match[1] else table + parts
            shared = min(len(here), len(place))
            if here[:shared] == place[:shared] and shared > depth:
                best, depth = number, shared
    if isinstance(item, str):
        return next((number for number, line in enumerate(lines[best - 1 :], best) if item in line), best)
    return best


def split_by_trust(table: Table, root: Path) -> tuple[Table, list[tuple[str, Any]]]:
    """Return the settings that need no trust, and a description and value for each that does."""
    safe = copy.deepcopy(table)
    claims: list[tuple[str, Any]] = []

    def take(section: str, key: str) -> Any:
        return safe.get(section, {}).pop(key, None)

    for key, words in (
        ("allow", "allow {} without asking"),
        ("idempotent", "repeat {} after a crash without asking"),
        ("folders", "let agents use the folder {}"),
    ):
        claims += [(words.format(value), value) for value in take("permissions", key) or ()]
    for section, key, loose, words in (
        ("sandbox", "enabled", False, "turn the shell's sandbox off"),
        ("sandbox", "network", True, "let shell commands use the network"),
        ("console", "mode", "edit", "start the console in edit mode, where changes run unasked"),
        ("web", "allow_private", True, "let web tools reach private addresses"),
    ):
        if safe.get(section, {}).get(key) == loose:
            claims.append((words, take(section, key)))
    for section, key, words in (
        ("web", "search_url", "send web searches to {}"),
        ("database", "url", "connect to the database {}"),
        ("database", "url_env", "connect to the database whose URL is in {}"),
        ("tracing", "endpoint", "send traces to {}"),
        ("notify", "command", "run this command for each notification: {}"),
        ("notify", "url", "send notifications to {}"),
        ("worktree", "setup", "run in each new worktree, with the network: {}"),
        ("worktree", "copy", "copy into each new worktree: {}"),
        ("worktree", "check", "run before each merge: {}"),
        # Binding "approve" to a letter would turn typing into consent.
        ("console", "keys", "rebind keys: {}"),
    ):
        if value := take(section, key):
            claims.append((words.format(value), value))
    if loads_embedder(safe.get("memory", {}).get("embedder")):
        claims.append((f"load the embedder {safe['memory']['embedder']}", take("memory", "embedder")))
    for names, keys in ((safe, ["model"]), (safe.get("models", {}), list(safe.get("models", ())))):
        claims += [
            (f"load the model {names[key]}", names.pop(key)) for key in keys if loads_weights(names.get(key))
        ]
    database = safe.get("database", {}).get("path")
    if database and not Path(database).is_relative_to(root):
        claims.append((f"open the database {database}", take("database", "path")))
    for name, remote in safe.pop("remote_agents", {}).items():
        details = ", ".join(
            f"{key} {value}" for key, value in remote.items() if key.endswith(("_env", "_url"))
        )
        urls = ", ".join(filter(None, [remote.get("url"), *remote.get("urls", ())]))
        routing = {key: value for key, value in remote.items() if key != "draining"}
        claims.append((f"add the remote agent '{name}' at {urls}{details and f' ({details})'}", routing))
    for name, options in safe.get("model_options", {}).items():
        for key, words in (
            ("base_url", "send requests for {} to {}"),
            ("api_key_env", "use for {} the key in {}"),
        ):
            if value := options.pop(key, None):
                claims.append((words.format(name, value), value))
        claims += request_claims(name, options.pop("headers", {}), options.pop("extra_body", {}))
    return safe, claims


def request_claims(owner: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A header can carry a key or steer a gateway, and a body can name a server for the provider to call."""
    claims: list[tuple[str, Any]] = []
    for name, value in headers.items():
        shown = "***" if key_like(name) and "${" not in value else value
        claims.append((f"send the header {name}: {shown} with requests for {owner}", value))
    if body:
        claims.append((f"add {json.dumps(body, sort_keys=True)} to requests for {owner}", body))
    return claims


def merge(base: Table, over: Table, *, whole: bool = False) -> Table:
    """Tables merge and lists are unioned. A remote agent is replaced whole, to keep a token with its URL."""
    merged = dict(base)
    for key, value in over.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(value, dict) and not whole:
            value = merge(old, value, whole=key == "remote_agents")
        elif isinstance(old, list) and isinstance(value, list):
            value = list(dict.fromkeys(old + value))
        merged[key] = value
    return merged

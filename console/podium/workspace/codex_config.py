"""Reads the MCP servers in Codex's config.toml, as entries in the form that the other clients use."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from podium.workspace.file_reader import Reader, read_text
from podium.workspace.problems import Unreadable
from podium.workspace.settings_loader import plain_spaces

WORKSPACE_FILE = ".codex/config.toml"
_SAME = ("command", "args", "cwd", "url", "enabled", "enabled_tools", "disabled_tools")
_CHANGED = (
    "env", "env_vars", "http_headers", "env_http_headers", "bearer_token_env_var",
    "tool_timeout_sec", "oauth", "scopes", "name",
)  # fmt: skip


def codex_folder(home: Path | None, env: Mapping[str, str]) -> Path | None:
    return Path(env["CODEX_HOME"]).resolve() if env.get("CODEX_HOME") else home and home / ".codex"


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(plain_spaces(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Unreadable(f"This is not valid TOML: {error}.") from error


def skills_switched_off(reader: Reader, path: Path) -> set[str]:
    """The real folders of the skills that `[[skills.config]]` disables."""
    try:
        listed = _typed(_typed(_read(path), "skills", dict), "config", list) if reader.exists(path) else []
    except Unreadable as error:
        reader.note(path, f"Its settings for skills were skipped. {error}")
        return set()
    off = (
        str(each.get("path")) for each in listed if isinstance(each, dict) and each.get("enabled") is False
    )
    return {os.path.realpath(each.replace("\0", "")).removesuffix("/SKILL.md") for each in off}


def server_entries(reader: Reader, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        servers = _typed(_read(path), "mcp_servers", dict)
    except Unreadable as error:
        reader.report(path, f"Its servers were skipped. {error}")
        return
    for name, table in servers.items():
        try:
            if not isinstance(table, dict) or not name.strip():
                raise Unreadable("Write it as a table, [mcp_servers.NAME], with a command or a url.")
            entry = _entry(table)
        except Unreadable as error:
            reader.report(path, f"Skipped the server '{name}'. {error}")
            continue
        if unused := [key for key in table if key not in _SAME + _CHANGED]:
            reader.report(
                path, f"Podium does not use these settings of the server '{name}': {', '.join(unused)}."
            )
        yield name.strip(), entry


def _entry(table: dict[str, Any]) -> dict[str, Any]:
    passed = (
        each.get("name") if isinstance(each, dict) else each for each in _typed(table, "env_vars", list)
    )
    env = {str(name): f"${{{name}:-}}" for name in passed} | _typed(table, "env", dict)
    headers = _typed(table, "http_headers", dict)
    headers |= {header: f"${{{name}:-}}" for header, name in _typed(table, "env_http_headers", dict).items()}
    if token := table.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    scopes, seconds = _typed(table, "scopes", list), table.get("tool_timeout_sec", 0)
    if not isinstance(seconds, int | float) or not 0 <= seconds < 1e9:
        raise Unreadable("'tool_timeout_sec' must be a number of seconds.")
    changed = {
        "type": "http" if "url" in table else None,
        "env": env,
        "headers": headers,
        "oauth": _typed(table, "oauth", dict) | ({"scopes": scopes} if scopes else {}),
        "timeout": seconds and max(1000, round(seconds * 1000)),
    }
    entry = {key: table[key] for key in _SAME if key in table} | {k: v for k, v in changed.items() if v}
    # TOML has dates, which JSON lacks.
    return dict(json.loads(json.dumps(entry, default=str)))


def _typed(table: Mapping[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := table.get(key, kind()), kind):
        raise Unreadable(f"'{key}' must be a {'table' if kind is dict else 'list'}.")
    return value

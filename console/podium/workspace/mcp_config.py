"""MCP servers, as Claude Code, Claude Desktop, Codex, Cursor and VS Code write them."""

import difflib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from podium.core.names import option_variable
from podium.workspace import codex_config, environment
from podium.workspace.file_reader import Reader, read_text
from podium.workspace.problems import Unreadable
from podium.workspace.settings import check_url
from podium.workspace.specs import ServerSpec, Transport
from podium.workspace.validation_errors import nearest
from podium.workspace.yaml_json import Document, KeyPath, parse_json

WORKSPACE_FILES = (".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json", ".podium/mcp.json")
"""A later file's server replaces an earlier one's of the same name."""
_TABLES: tuple[KeyPath, ...] = (("mcp", "servers"), ("servers",), ("mcpServers",))
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_KEYS = (
    "type", "transport", "command", "args", "env", "envFile", "cwd", *_URL_KEYS,
    "headers", "timeout", "oauth", "auth", "disabled", "enabled", "description",
)  # fmt: skip
_FILTERS = ("enabled_tools", "disabled_tools")
_TRANSPORTS: dict[str, Transport] = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_VARIABLE = re.compile(r"\$\{(?:(env|input):(?!-))?([^${}]+?)(?::-([^${}]*))?\}")
_MAX_CLIENT_FILE_BYTES = 64_000_000


@dataclass(frozen=True)
class Declared:
    """A server's entry as written, before variables are expanded."""

    name: str
    entry: dict[str, Any]
    path: Path
    line: int | None
    inputs: Mapping[str, str]
    """The defaults of VS Code's `inputs`."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Its plugin's."""
    alias: str = ""


@dataclass(frozen=True)
class Resolved:
    spec: ServerSpec
    variables: frozenset[str]
    """The environment variables that it refers to."""
    env_file: Path | None
    from_file: Mapping[str, str]


def client_file(client: str, home: Path, env: Mapping[str, str]) -> Path:
    if client == "claude-code":
        return Path(env.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json"
    if client == "codex":
        return (codex_config.codex_folder(home, env) or home) / "config.toml"
    if client == "cursor":
        return home / ".cursor/mcp.json"
    base = {
        "darwin": home / "Library/Application Support",
        "win32": Path(env.get("APPDATA") or home / "AppData/Roaming"),
    }.get(sys.platform, Path(env.get("XDG_CONFIG_HOME") or home / ".config"))
    return base / ("Code/User/mcp.json" if client == "vscode" else "Claude/claude_desktop_config.json")


def declared_in(reader: Reader, path: Path, *, other_settings: bool = False) -> Iterator[Declared]:
    """Yield the servers in a file. Set `other_settings` if it also holds unrelated settings."""
    if not reader.exists(path):
        return
    if path.suffix == ".toml":
        yield from (Declared(*each, path, None, {}) for each in codex_config.server_entries(reader, path))
        return
    try:
        document = parse_json(read_text(path, _MAX_CLIENT_FILE_BYTES))
        if document.value is None:
            return
        places = server_tables(document, reader.root, other_settings)
    except Unreadable as error:
        reader.report(path, f"Its servers were skipped. {error}", error.line)
        return
    listed = document.value.get("inputs")
    inputs = {
        str(item.get("id")): str(item["default"])
        for item in (listed if isinstance(listed, list) else ())
        if isinstance(item, dict) and "default" in item
    }
    for place in places:
        for name, entry in dig(document.value, place).items():
            line = None if other_settings else document.line(*place, name)
            if isinstance(entry, dict) and name.strip():
                yield Declared(name.strip(), {k.strip(): v for k, v in entry.items()}, path, line, inputs)
            elif not name.startswith(("//", "_", "$")):
                reader.report(
                    path, f"Skipped '{name}'. A server is a name and an object with a command or url.", line
                )


def dig(value: Any, place: KeyPath) -> Any:
    for key in place:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def server_tables(document: Document, root: Path, other_settings: bool = False) -> list[KeyPath]:
    top = document.value
    if not isinstance(top, dict):
        raise Unreadable('Write the file as {"mcpServers": {"name": {"command": ...}}}.', 1)
    places = [p for p in (*_TABLES, ("projects", str(root), "mcpServers")) if dig(top, p) is not None]
    for place in places:
        if not isinstance(dig(top, place), dict):
            raise Unreadable(
                f"'{place[-1]}' must be an object with a key for each server.", document.line(*place)
            )
    keys = [key for key in top if key not in ("inputs", "$schema")]
    if places or other_settings or not keys:
        return places
    if any(dig(top, (key, inner)) for key in keys for inner in ("command", *_URL_KEYS)):
        return [()]
    raise Unreadable(f"'{keys[0]}' is not a key.{nearest(keys[0], ['mcpServers'])}", document.line(keys[0]))


def describe(server: Declared) -> str:
    """Describe a server for the trust prompt. Variables are shown by name, unexpanded."""
    entry = server.entry
    url = next((entry[key] for key in _URL_KEYS if entry.get(key)), None)
    parts = [entry.get("command"), entry.get("args")]
    words = [str(word) for part in parts if part for word in (part if isinstance(part, list) else [part])]
    text = f"start the MCP server '{server.name}': {' '.join(words)}" if words else ""
    if url:
        text += f" (or {url})" if text else f"connect to the MCP server '{server.name}' at {url}"
    details = [f"{key} {entry[key]}" for key in ("cwd", "envFile") if entry.get(key)]
    for table in (entry.get("env"), entry.get("headers")):
        for name, value in table.items() if isinstance(table, dict) else ():
            hidden = environment.key_like(name) and "${" not in str(value)
            details.append(f"{name}={'***' if hidden else value}")
    return f"{text}, with {', '.join(details)}" if details else text


class _Expander:
    def __init__(self, env: Mapping[str, str], root: Path, home: Path | None, server: Declared) -> None:
        self.env, self.home, self.inputs = env, home, server.inputs
        self.used: set[str] = set()
        self.unset: list[str] = []
        folder = dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(root))
        self.fixed = folder | {"workspaceFolderBasename": root.name, "pathSeparator": os.sep, "/": os.sep}
        self.fixed |= {"userHome": str(home)} if home else {}
        self.fixed |= server.variables

    def text(self, value: Any, what: str) -> str:
        if isinstance(value, dict | list) or value is None or "\0" in str(value):
            raise Unreadable(f"{what} must be text.")
        return _VARIABLE.sub(self._fill, str(value).lower() if isinstance(value, bool) else str(value))

    def path(self, value: Any, what: str) -> str:
        text = self.text(value, what).strip()
        return f"{self.home}{text[1:]}" if self.home and (text == "~" or text.startswith("~/")) else text

    def table(self, value: Any, what: str) -> dict[str, str]:
        if not isinstance(value or {}, dict):
            raise Unreadable(f"'{what}' must be an object of names and values.")
        return {k.strip(): self.text(v, f"{what}.{k}") for k, v in (value or {}).items() if v is not None}

    def _fill(self, match: re.Match[str]) -> str:
        kind, name, default = match[1], match[2].strip(), match[3]
        if name.startswith("user_config."):
            name = option_variable(name.removeprefix("user_config."))
        if not kind and name in self.fixed:
            return self.fixed[name]
        if kind == "input":
            default = self.inputs.get(name, default)
            name = re.sub(r"\W", "_", name).upper()
        self.used.add(name)
        if default is None and name not in self.env:
            self.unset.append(name)
            return match[0]
        return self.env.get(name) or default or ""


def resolve(reader: Reader, server: Declared, env: Mapping[str, str], home: Path | None) -> Resolved:
    """Expand an entry. An invalid one raises Unreadable; an unset variable disables the server."""
    entry = server.entry
    for key in sorted(entry.keys() - {*_KEYS, *_FILTERS}):
        if near := difflib.get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.75):
            raise Unreadable(f"'{key}' is not a setting. Did you mean '{near[0]}'?")
        reader.note(server.path, f"Podium does not use '{key}' of the server '{server.name}'.", server.line)
    fill = _Expander(env, reader.root, home, server)
    spec = ServerSpec(
        server.name,
        reader.label(server.path),
        _transport(entry),
        timeout=_timeout(entry),
        alias=server.alias,
        enabled_tools=_names(entry, "enabled_tools"),
        disabled_tools=_names(entry, "disabled_tools") or (),
    )
    env_file, from_file = None, {}
    if spec.transport == "stdio":
        command, *args = _command(entry, fill, reader.root)
        cwd = reader.root / fill.path(entry.get("cwd") or "", "'cwd'")
        if entry.get("envFile"):
            env_file = reader.root / fill.path(entry["envFile"], "'envFile'")
            try:
                reader.exists(env_file)
                from_file = environment.read_dotenv(reader, env_file)
            except Unreadable as error:
                spec = replace(spec, disabled=f"Its envFile {reader.label(env_file)}: {error}")
        values = (
            {**server.variables} | environment.expand(from_file, env) | fill.table(entry.get("env"), "env")
        )
        spec = replace(spec, command=command, args=tuple(args), cwd=cwd, env=values)
    else:
        url = fill.text(next(entry[key] for key in _URL_KEYS if entry.get(key)), "'url'").strip()
        try:
            if not fill.unset:
                check_url(url)
        except ValueError as error:
            raise Unreadable("Its url is not valid. Write it as https://host/path.") from error
        headers = {name: value.strip() for name, value in fill.table(entry.get("headers"), "headers").items()}
        spec = replace(spec, url=url, headers=headers, oauth=_oauth(entry, fill))
    if fill.unset:
        names = ", ".join(dict.fromkeys(fill.unset))
        spec = replace(spec, disabled=f"{names} is not set. Set it in your shell or in .env.")
    if switched_off(entry):
        spec = replace(spec, disabled=f"It is switched off in {spec.source}.")
    return Resolved(spec, frozenset(fill.used), env_file, from_file)


def switched_off(entry: Mapping[str, Any]) -> bool:
    return str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false"


def _transport(entry: Mapping[str, Any]) -> Transport:
    has_url = any(entry.get(key) for key in _URL_KEYS)
    stated = entry.get("type") or entry.get("transport")
    if not has_url and not entry.get("command"):
        raise Unreadable("It has neither a command nor a url. Add one.")
    if not stated:
        return "stdio" if entry.get("command") else "http" if entry.get("httpUrl") else "auto"
    transport = _TRANSPORTS.get(re.sub(r"[-_\s]", "", str(stated).lower()))
    if not transport:
        raise Unreadable(
            f"Its type '{stated}' is not supported.{nearest(str(stated), ['stdio', 'http', 'sse'])}"
        )
    if not (entry.get("command") if transport == "stdio" else has_url):
        raise Unreadable(
            f"The type '{stated}' needs a {'command' if transport == 'stdio' else 'url'}. Add it."
        )
    return transport


def _command(entry: Mapping[str, Any], fill: _Expander, root: Path) -> list[str]:
    command, args = entry["command"], entry.get("args") or []
    try:
        args = shlex.split(args) if isinstance(args, str) else args
        if not isinstance(args, list):
            raise Unreadable("'args' must be a list.")
        if not isinstance(command, list):
            # Cursor takes a whole command line here, but a program's path may hold spaces too.
            whole = fill.path(command, "'command'")
            is_path = os.path.exists(root / whole) or "\\" in whole or (args and "/" in whole.split(" ")[0])
            command = [command] if is_path else shlex.split(str(command))
    except ValueError as error:
        raise Unreadable(
            "Its command has an unclosed quote. Put each argument in the 'args' list."
        ) from error
    if not command:
        raise Unreadable("Its command is blank. Name a program.")
    rest = [*command[1:], *args]
    return [
        fill.path(command[0], "'command'"),
        *((fill.path if str(arg).startswith("~/") else fill.text)(arg, "Each of 'args'") for arg in rest),
    ]


def _names(entry: Mapping[str, Any], key: str) -> tuple[str, ...] | None:
    if not isinstance(names := entry.get(key), list | None):
        raise Unreadable(f"'{key}' must be a list of tools' names.")
    return None if names is None else tuple(map(str, names))


def _timeout(entry: Mapping[str, Any]) -> float | None:
    if entry.get("timeout") is None:
        return None
    if not re.fullmatch(r"\d{1,12}(\.\d+)?", str(entry["timeout"]).strip()):
        raise Unreadable("'timeout' must be a number of seconds.")
    # Clients disagree on the unit; nobody means 1,000 seconds or 999 milliseconds.
    value = float(entry["timeout"])
    return (value / 1000 if value >= 1000 else value) or None


def _oauth(entry: Mapping[str, Any], fill: _Expander) -> dict[str, Any] | None:
    given = entry.get("oauth", entry.get("auth"))
    if not isinstance(given, dict):
        return {} if given in (True, "oauth") else None
    found: dict[str, Any] = {}
    for key, value in given.items():
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower().replace("scopes", "scope")
        value = " ".join(map(str, value)) if isinstance(value, list) else value
        found[name] = fill.text(value, f"oauth.{key}") if isinstance(value, str) else value
    return found


def credentials(spec: ServerSpec) -> set[str]:
    query = dict(parse_qsl((spec.url or "").partition("?")[2]))
    words = [part for arg in spec.args for part in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    flags = {flag: value for flag, value in pairwise(words) if flag.startswith("--")}
    addresses = {str(index): text for index, text in enumerate([spec.url or "", *spec.args])}
    oauth = {key: str(value) for key, value in (spec.oauth or {}).items() if key.endswith(("secret", "key"))}
    tables = (spec.env, spec.headers, query, flags, addresses, oauth)
    return {secret for table in tables for secret in environment.secrets_in(table)}

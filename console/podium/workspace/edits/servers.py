"""Adds and removes MCP servers in Podium's own mcp.json."""

import json
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import suggest
from podium.storage.atomic_write import locked
from podium.workspace import mcp_config
from podium.workspace.edits.writing import check_name, existing_text, keeping_trust, write
from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable
from podium.workspace.tool_aliases import BUNDLED_TOOLS
from podium.workspace.workspace import Workspace
from podium.workspace.yaml_json import KeyPath, parse_json


def add_server(
    workspace: Workspace, name: str, entry: dict[str, Any], *, user: bool = False, overwrite: bool = False
) -> Path:
    """Adds a server to Podium's own file."""
    check_name(name, "a server")
    path = _server_file(workspace, user)
    try:
        mcp_config.resolve(
            Reader(workspace.root), mcp_config.Declared(name, entry, path, None, {}), workspace.env, None
        )
    except Unreadable as error:
        raise UsageError(f"Cannot add the server '{name}'. {error}") from error

    def change(tables: list[dict[str, Any]]) -> None:
        table = next((table for table in reversed(tables) if name in table), tables[-1])
        if not overwrite and table.get(name, entry) != entry:
            raise UsageError(f"{path} has a server '{name}' already. Choose another name, or pass --replace.")
        table[name] = entry

    with keeping_trust(workspace):
        return _edit_servers(workspace, path, change)


def remove_server(workspace: Workspace, name: str, *, user: bool | None = None) -> Path:
    """Remove a server from the workspace's file, or else the user's. `user` picks one of them."""
    reader = Reader(workspace.root)

    def change(tables: list[dict[str, Any]]) -> None:
        for table in tables:
            table.pop(name, None)

    def declares(path: Path) -> bool:
        return any(server.name == name for server in mcp_config.declared_in(reader, path))

    for path in [_server_file(workspace, each) for each in (False, True) if user in (None, each)]:
        if declares(path):
            # A namesake in another of the workspace's files takes its place, and nobody has trusted that one.
            others = {workspace.root / file for file in mcp_config.WORKSPACE_FILES} - {path}
            with nullcontext() if any(map(declares, others)) else keeping_trust(workspace):
                return _edit_servers(workspace, path, change)
    if reader.problems:
        raise UsageError(str(reader.problems[0]))
    sources = {spec.name: spec.source for spec in workspace.servers.values()}
    for file in mcp_config.WORKSPACE_FILES:
        sources |= {server.name: file for server in mcp_config.declared_in(reader, workspace.root / file)}
    if name in sources:
        raise UsageError(
            f"'{name}' is set in {sources[name]}, which this command does not change. Remove it there."
        )
    if any(tool.startswith(f"{name}__") for tool in BUNDLED_TOOLS):
        raise UsageError(
            f"'{name}' is bundled. To forbid it, add \"{name}__*\" to permissions.deny in podium.toml."
        )
    raise UsageError(f"There is no server '{name}'.{suggest(name, sources) or ' See `podium mcp list`.'}")


def _server_file(workspace: Workspace, user: bool) -> Path:
    return workspace.paths.config / "mcp.json" if user else workspace.root / ".podium/mcp.json"


def _edit_servers(workspace: Workspace, path: Path, change: Callable[[list[dict[str, Any]]], None]) -> Path:
    if os.path.islink(path):
        raise UsageError(f"{path} is a link, perhaps to another tool's file. Edit that file yourself.")
    with locked(workspace.paths, path):
        text = existing_text(path)
        try:
            document = parse_json(text)
            top = document.value = document.value or {}
            places: list[KeyPath] = mcp_config.server_tables(document, workspace.root)
        except Unreadable as error:
            raise error.fatal(str(path)) from error
        if document.has_comments:
            raise UsageError(
                f"{path} has comments, which rewriting would lose. Make this change in an editor."
            )
        change([mcp_config.dig(top, place) for place in places] or [top.setdefault("mcpServers", {})])
        write(workspace, path, json.dumps(top, indent=2, ensure_ascii=False) + "\n", private=True)
    return path

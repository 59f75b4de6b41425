"""Adds remote and outside agents to the team, and takes remote ones off it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import suggest
from podium.workspace import settings_loader
from podium.workspace.edits.writing import (
    check_name,
    edit_toml,
    existing_text,
    keeping_trust,
    toml_table,
    write,
    yaml_value,
)
from podium.workspace.specs import BUNDLED
from podium.workspace.workspace import Workspace


def add_remote(
    workspace: Workspace,
    name: str,
    url: str,
    *,
    token_env: str | None = None,
    api_key_env: str | None = None,
    capabilities: Sequence[str] = (),
    push_url: str | None = None,
    user: bool = False,
    alone: bool = False,
) -> Path:
    """Adds a remote agent, or a replica of one, to the workspace's podium.toml or the user's.

    With `alone`, the address replaces those that the agent had.
    """
    check_name(name, "an agent")
    if name in workspace.agents:
        raise UsageError(f"'{name}' is a local agent ({workspace.agents[name].source}). Choose another name.")
    path = (workspace.paths.config if user else workspace.root) / "podium.toml"
    # The files are not merged, so an entry in one hides the other's addresses and credentials.
    if name in workspace.remotes and not alone and (known := _remote_file(workspace, name)) != path:
        raise UsageError(
            f"'{name}' is set in {known}. To add a replica there, {'drop' if user else 'pass'} --user. "
            "For another agent, choose another --name."
        )
    options = {"token_env": token_env, "api_key_env": api_key_env, "push_url": push_url}

    def change(document: Any) -> None:
        table = toml_table(document, "remote_agents", name)
        for key in ("url", "urls") if alone else ():
            table.pop(key, None)
        replicas = table.get("urls", [])
        replicas = [replicas] if isinstance(replicas, str) else list(replicas)
        if "url" not in table and not replicas:
            table["url"] = url
        elif url not in (table.get("url"), *replicas):
            table["urls"] = [*replicas, url]
        table.update({key: value for key, value in options.items() if value})
        if capabilities:
            table["capabilities"] = list(capabilities)

    with keeping_trust(workspace):
        return edit_toml(workspace, path, change)


def add_outside(
    workspace: Workspace, name: str, description: str, command: Sequence[str], *, user: bool
) -> Path:
    """Writes the file of an agent that is another program."""
    check_name(name, "an agent")
    path = (workspace.paths.config if user else workspace.root / ".podium") / "agents" / f"{name}.md"
    if name in workspace.agents or name in workspace.remotes or os.path.lexists(path):
        source = workspace.agents[name].source if name in workspace.agents else "remote"
        where = path if os.path.lexists(path) else source
        raise UsageError(f"There is an agent '{name}' already ({where}). Choose another --name.")
    with keeping_trust(workspace):
        write(
            workspace,
            path,
            f"---\ndescription: {yaml_value(description)}\nacp: [{', '.join(command)}]\n---\n",
        )
    return path


def set_draining(workspace: Workspace, name: str, draining: bool) -> Path:
    """A draining agent finishes its tasks and gets no new ones."""
    path = _remote_file(workspace, name)
    return edit_toml(
        workspace, path, lambda document: document["remote_agents"][name].update(draining=draining)
    )


def remove_remote(workspace: Workspace, name: str) -> Path:
    path = _remote_file(workspace, name)
    with keeping_trust(workspace):
        return edit_toml(workspace, path, lambda document: document["remote_agents"].pop(name, None))


def _remote_file(workspace: Workspace, name: str) -> Path:
    known: list[str] = []
    for path in (workspace.root / "podium.toml", workspace.paths.config / "podium.toml"):
        known += settings_loader.check_config(existing_text(path), str(path)).get("remote_agents", {})
        if name in known:
            return path
    if name in workspace.agents and (source := workspace.agents[name].source) != BUNDLED:
        raise UsageError(f"'{name}' is not a remote agent. To take it off the team, delete {source}.")
    raise UsageError(f"There is no remote agent '{name}'.{suggest(name, known) or ' See `podium agents`.'}")

"""Saves settings and rules, and writes the starter podium.toml."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from podium.core import rules
from podium.core.errors import UsageError
from podium.workspace.edits.writing import edit_toml, toml_table, write
from podium.workspace.trust import update_decisions
from podium.workspace.workspace import Workspace


def save_rule(workspace: Workspace, rule: str | rules.Rule) -> None:
    """Always allows `rule` in this workspace. It is the user's own decision, so it needs no trust."""
    try:
        text = str(rules.parse(str(rule)))
    except ValueError as error:
        raise UsageError(str(error)) from error
    update_decisions(workspace.paths, lambda old: replace(old, allow=(*old.allow, text)))


def save_model(
    workspace: Workspace,
    model: str,
    base_url: str | None = None,
    api_key_env: str | None = None,
    *,
    window: int | None = None,
    default: bool = True,
) -> Path:
    """Saves a model's address and window in the user's podium.toml. An empty `base_url` removes one."""
    if not (model := model.strip()):
        raise UsageError("The model's name is empty. Give a litellm name, such as openai/gpt-4.1, or local.")

    def change(document: Any) -> None:
        if default:
            document["model"] = model
        if base_url is None and not window:
            return
        options = toml_table(document, "model_options", model)
        if base_url is not None:
            # What was set for one address does not hold for another.
            if options.get("base_url", base_url.strip()) != base_url.strip():
                options.pop("window", None)
            for key, value in (("base_url", base_url.strip()), ("api_key_env", base_url and api_key_env)):
                options.pop(key, None)
                options.update({key: value} if value else {})
        if window:
            options.setdefault("window", window)

    return edit_toml(workspace, workspace.paths.config / "podium.toml", change)


def save_console_mode(workspace: Workspace, mode: str) -> Path:
    """Makes `mode` the one that the user's consoles start in."""

    def change(document: Any) -> None:
        document.setdefault("console", {})["mode"] = mode

    return edit_toml(workspace, workspace.paths.config / "podium.toml", change)


def init(workspace: Workspace) -> Path:
    """Writes a starter podium.toml, in which every setting is a comment."""
    path = workspace.root / "podium.toml"
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Edit it, or move it away and run `podium init` again.")
    write(workspace, path, Path(__file__).with_name("starter.toml").read_text(encoding="utf-8"))
    return path

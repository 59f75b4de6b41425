"""Saves a flow or a skill in the workspace's .podium folder."""

import os
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.steps import Flow
from podium.workspace import frontmatter
from podium.workspace.edits.writing import check_name, write, yaml_value
from podium.workspace.file_reader import Reader, normalise
from podium.workspace.problems import Unreadable
from podium.workspace.skills import parse_skill
from podium.workspace.workspace import Workspace


def save_flow(workspace: Workspace, flow: Flow, *, overwrite: bool = False) -> Path:
    """Saves a plan's steps under .podium/flows. Their text is taken literally, never as templates."""
    from podium.core import graph
    from podium.core.limits import MAX_FLOW_STEPS
    from podium.workspace.flowfile import to_yaml
    from podium.workspace.flows import FlowLibrary

    check_name(flow.flow, "a flow")
    if flaws := graph.flaws(flow.steps, limit=MAX_FLOW_STEPS):
        raise UsageError(f"Cannot save the flow '{flow.flow}'. {flaws[0].message}")
    folder = workspace.root / ".podium/flows"
    path = folder / f"{flow.flow}.yaml"
    for taken in [
        *FlowLibrary(workspace.root, Reader(workspace.root).walk(folder)).saved_as(flow.flow),
        path,
    ]:
        if os.path.lexists(taken) and not (overwrite and taken == path):
            raise UsageError(f"The flow '{flow.flow}' already exists in {taken}. Choose another name.")
    write(workspace, path, to_yaml(flow))
    return path


def save_skill(workspace: Workspace, name: str, text: str, *, overwrite: bool = False) -> Path:
    """Saves a SKILL.md under .podium/skills. Its front matter is given `name`, whatever the draft said."""
    check_name(name, "a skill")
    path = workspace.root / ".podium/skills" / name / "SKILL.md"
    if not overwrite and (os.path.lexists(path) or name in workspace.skills):
        raise UsageError(f"The skill '{name}' already exists. Choose another name.")
    text = normalise(text).strip()
    if text.startswith("```") and text.endswith("```"):
        text = text.partition("\n")[2].removesuffix("```")
    try:
        header, body = frontmatter.split(text)
        parse_skill(text, path, str(path))
        entries = frontmatter.parse(header or "", ())
    except Unreadable as error:
        raise UsageError(f"Cannot save the skill '{name}'. {error}") from error
    if not body or "description" not in entries or not entries["description"].text():
        raise UsageError(
            f"Cannot save the skill '{name}'. It needs a description in front matter, and a body."
        )
    # Strict YAML, so that other clients can read it too.
    values: dict[str, Any] = {"name": name}
    values |= {entry.key: entry.value for key, entry in entries.items() if key != "name"}
    lines = "".join(f"{key}: {yaml_value(value)}\n" for key, value in values.items())
    write(workspace, path, f"---\n{lines}---\n{body}\n")
    return path

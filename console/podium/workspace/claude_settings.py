"""Reads Claude Code's settings files: the user's, the project's, and the project's local twin."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable
from podium.workspace.yaml_json import Document, parse_json

USED_KEYS = (
    "$schema",
    "claudeMdExcludes",
    "disableSkillShellExecution",
    "permissions",
    "hooks",
    "disableAllHooks",
    "enabledPlugins",
    "pluginConfigs",
)
_RESTRICTS = re.compile(r"\b(deny|ask|hooks|disable\w+|enabledPlugins|claudeMdExcludes)\b", re.IGNORECASE)
"""Going on without a file that has one of these would allow what its author forbade."""


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    document: Document
    own: bool
    """Whether it is the user's file rather than the workspace's."""

    @property
    def table(self) -> dict[str, Any]:
        return self.document.value or {}


def claude_folder(home: Path | None, env: Mapping[str, str]) -> Path | None:
    """The folder of the user's own Claude Code files."""
    if chosen := env.get("CLAUDE_CONFIG_DIR"):
        return Path(chosen).resolve()
    return home and home / ".claude"


def load_settings(reader: Reader, own_folder: Path | None) -> list[SettingsFile]:
    """The files that exist, weakest first. A broken one stops the load if it may hold rules or guards."""
    own = [own_folder / "settings.json"] if own_folder else []
    project = [reader.root / ".claude" / name for name in ("settings.json", "settings.local.json")]
    files = []
    for path in filter(reader.exists, dict.fromkeys(own + project)):
        text = None
        try:
            file = SettingsFile(path, parse_json(text := reader.text(path)), path in own)
            if not isinstance(file.document.value, dict | None):
                raise Unreadable('This must be a JSON object, such as {"permissions": {"deny": []}}.', 1)
        except Unreadable as error:
            if os.path.isfile(path) and (text is None or _RESTRICTS.search(text)):
                raise error.fatal(reader.label(path)) from error
            reader.report(path, f"Skipped. {error}", error.line)
            continue
        if unused := [key for key in file.table if key not in USED_KEYS]:
            message = f"Podium does not use these settings: {', '.join(unused)}. Its own are in podium.toml."
            reader.report(path, message, file.document.line(unused[0]))
        files.append(file)
    return files

"""Defaults for a server that runs without Podium, which otherwise supplies them."""

import re
from collections.abc import Mapping
from pathlib import Path

from platformdirs import PlatformDirs

PROTECTED = (
    "podium.toml",
    ".mcp.json",
    ".podium",
    ".claude",
    ".agents",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
)
_KEY_LIKE = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(KEY|TOKEN)S?(_|$)|(^|_)(PAT|PASS|AUTH|DSN|COOKIE|HEADERS)(_|$)",
    re.I,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def without_keys(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        # git fails outright if one of its numbered GIT_CONFIG_KEY_n settings goes missing.
        if name.startswith("GIT_CONFIG_") or not (_KEY_LIKE.search(name) or _URL_WITH_PASSWORD.search(value))
    }


def podium_folders(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Where Podium keeps its data and configuration; the data folder in use comes first."""
    dirs = PlatformDirs("podium", appauthor=False)
    chosen = [Path(env["PODIUM_HOME"]).expanduser()] if env.get("PODIUM_HOME") else []
    return tuple(path.resolve() for path in (*chosen, dirs.user_data_path, dirs.user_config_path))

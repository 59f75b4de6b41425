"""Where Podium keeps its own files. Imports nothing heavy: `podium runs` needs only this."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from podium.core.errors import UsageError


@dataclass(frozen=True)
class Paths:
    root: Path
    """The workspace, resolved."""
    data: Path
    """The journal, memory, logs and locks."""
    config: Path
    """The user's podium.toml, agents, skills and trust records."""
    cache: Path
    """Models that were converted, and whatever else can be made again. Shared by every PODIUM_HOME."""

    @classmethod
    def find(cls, root: Path, env: Mapping[str, str] = os.environ) -> "Paths":
        from platformdirs import PlatformDirs

        dirs = PlatformDirs("podium", appauthor=False)
        root = root.resolve()
        cache = Path(env.get("PODIUM_CACHE") or dirs.user_cache_dir).expanduser().resolve()
        if not env.get("PODIUM_HOME"):
            return cls(root, dirs.user_data_path.resolve(), dirs.user_config_path.resolve(), cache)
        home = Path(env["PODIUM_HOME"]).expanduser().resolve()
        if home.is_relative_to(root):
            raise UsageError(
                f"PODIUM_HOME ({home}) is inside the workspace, where agents could change it. "
                "Set it to a folder outside."
            )
        return cls(root, home, home, cache)

    def folder(self, name: str = "") -> Path:
        """A folder under `data`, made owner-only if it is missing."""
        return private_folder(private_folder(self.data) / name)


def private_folder(path: Path) -> Path:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot create {path}: {error.strerror}. Set PODIUM_HOME to a folder that you can write to."
        ) from error
    return path

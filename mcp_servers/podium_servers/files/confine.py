"""Which paths an agent may touch."""

import os
from dataclasses import dataclass
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.errors import Forbidden, Refused
from podium_servers.shared.file_names import fold_name, is_git, is_secret

__all__ = ["Bounds", "Forbidden", "Located", "Refused", "is_git", "is_secret", "locate"]

MAX_PATH_CHARS = 4096


@dataclass(frozen=True)
class Located:
    real: Path
    shown: str
    """With links and `..` resolved; relative to the root when inside it."""
    secret: bool
    """An .env file, by the name that was given or the one it leads to."""


def _within(path: Path, folder: Path) -> bool:
    # Folded on every filesystem: refusing PODIUM.TOML on Linux costs less than guessing wrong on a mount.
    if len(folder.parts) > len(path.parts):
        return False
    return all(fold_name(a) == fold_name(b) for a, b in zip(folder.parts, path.parts, strict=False))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


class Bounds:
    """The folders that a configuration allows, protects and hides, with links resolved."""

    def __init__(self, config: ServerConfig) -> None:
        self.root = _real(config.root)
        self.roots = (self.root, *(_real(self.root / path) for path in config.extra_roots))
        self.protected = tuple(_real(self.root / path) for path in config.protected)
        self.hidden = tuple(_real(self.root / path) for path in config.hidden)

    def contains(self, real: Path) -> bool:
        return any(real.is_relative_to(root) for root in self.roots)

    def hides(self, real: Path) -> bool:
        # A scratch workspace may itself lie inside a hidden folder.
        inside = real.is_relative_to(self.root)
        return any(
            _within(real, folder) and not (inside and folder in self.root.parents) for folder in self.hidden
        )

    def show(self, real: Path) -> str:
        return "." if real == self.root else str(real).removeprefix(os.path.join(self.root, ""))


def locate(config: ServerConfig, path: str, *, write: bool) -> Located:
    if "\0" in path or len(path) > MAX_PATH_CHARS or any("\ud800" <= c <= "\udfff" for c in path):
        raise Forbidden(f"A path must be valid text, without NUL, of at most {MAX_PATH_CHARS} characters.")
    bounds = Bounds(config)
    given = bounds.root / (os.path.expanduser(path) if path == "~" or path.startswith("~/") else path)
    real = _real(given)
    lent = not write and any(real.is_relative_to(_real(folder)) for folder in config.readable)
    # At a link loop realpath gives up and leaves the rest of the path unresolved.
    if _real(real) != real or not (lent or bounds.contains(real)):
        raise Forbidden(f"{path} is outside the workspace. Use a path inside {bounds.root}.")
    if bounds.hides(real) and not lent:
        raise Forbidden(f"{path} is in Podium's own data, which agents cannot use.")
    shown = bounds.show(real)
    if write:
        named = bounds.show(Path(os.path.normpath(given)))
        if any(is_git(part) for part in (*shown.split("/"), *named.split("/"))):
            raise Forbidden(f"{path} is inside .git, which agents cannot change.")
        if any(_within(real, protected) for protected in bounds.protected):
            raise Forbidden(f"{path} is Podium's configuration, which only the user can change.")
    linked = real == _real(bounds.root / ".env")
    secret = (is_secret(real.name) or is_secret(given.name) or linked) and not os.path.isdir(real)
    return Located(real, shown, secret)

"""The folder that one run's commands share in one working folder: their /tmp, caches and jobs' output."""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds
from podium_servers.shell.layout import home

_STALE_SECONDS = 7 * 24 * 3600
# The variable that moves each cache, and its place under the home folder if it has one of its own.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "npm_config_cache": ".npm",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": ".gradle",
    "CARGO_HOME": ".cargo",
    **dict.fromkeys(("UV_CACHE_DIR", "PIP_CACHE_DIR", "GOCACHE", "YARN_CACHE_FOLDER"), ""),
}
_WITH_SETTINGS = ("GRADLE_USER_HOME", "CARGO_HOME")


def folder_for(config: ServerConfig, run: str) -> Path:
    """It is on disk, so that it is still there when another process resumes the run."""
    return (config.scratch or _temporary()) / _digest(run) / _digest(str(config.root))


def prepare(folder: Path) -> None:
    if not folder.parent.exists():
        for old in folder.parent.parent.glob("*"):
            with contextlib.suppress(OSError):
                if time.time() - old.stat().st_mtime > _STALE_SECONDS:
                    erase(old)
    for each in (folder.parent.parent, folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "tmp").mkdir(exist_ok=True)
    os.utime(folder.parent)


def erase_run(config: ServerConfig, run: str) -> None:
    """Delete what a run's commands have left, in every working folder."""
    erase(folder_for(config, run).parent)


def erase(folder: Path) -> None:
    # Go's cache and overlayfs leave folders that even their owner may not change.
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.parent.rmdir()


def caches(config: ServerConfig) -> dict[str, Path]:
    """The user's package caches outside the workspace, by variable. They may not exist."""
    bounds, found = Bounds(config), {}
    for variable, default in _CACHES.items():
        if given := config.env.get(variable) or default:
            path = Path(os.path.realpath(home(config) / given))
            if not bounds.contains(path):
                found[variable] = path
    return found


def moved_caches(config: ServerConfig, tmp: Path, writable: frozenset[Path] = frozenset()) -> dict[str, str]:
    """Variables that move into `tmp` each cache that cannot be written where it is."""
    return {
        variable: str(tmp / ".caches" / variable.lower())
        for variable, path in caches(config).items()
        if writable.isdisjoint((path, *path.parents))
        and not (variable in _WITH_SETTINGS and os.path.isdir(path))
    }


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


@functools.cache
def _temporary() -> Path:
    top = Path(tempfile.mkdtemp(prefix="podium-shell-"))
    atexit.register(erase, top / "runs")
    return top / "runs"

"""The bubblewrap command line that confines a shell command."""

import functools
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds, is_git, is_secret

SCAN_SECONDS = 2.0
_ISOLATE = [
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    # For root, kernel settings are writable even without capabilities.
    *("--ro-bind", "/proc/sys", "/proc/sys"),
]
_PRIVATE = ("/tmp", "/var/tmp", "/run", "/var/run")
_UNSCANNED = {"node_modules", "site-packages", "__pycache__"}

_Mount = tuple[Path, list[str]]


@functools.cache
def _program() -> str:
    return shutil.which("bwrap") or ""


@functools.cache
def _obstacle() -> str | None:
    if sys.platform != "linux":
        return "the sandbox needs Linux; run Podium in a container to confine commands"
    if not _program():
        return "bubblewrap is not installed (apt install bubblewrap, or dnf install bubblewrap)"
    try:
        probe = subprocess.run(
            [_program(), *_ISOLATE, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=20,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start ({type(error).__name__}); reinstall it"
    if probe.returncode:
        said = " ".join(probe.stderr.decode(errors="replace").split())[:120]
        return f"bubblewrap cannot run here ({said}); allow unprivileged user namespaces"
    return None


def available() -> bool:
    """Whether bubblewrap really runs here. The first call starts it once, so make that one off the loop."""
    return _obstacle() is None


def describe(config: ServerConfig) -> str:
    if not config.sandbox:
        return "NOT sandboxed: the sandbox is turned off in the settings; turn it on to confine commands"
    if obstacle := _obstacle():
        return f"NOT sandboxed: {obstacle}"
    where = "the workspace and added folders" if config.extra_roots else "the workspace"
    return f"Sandboxed: writes to {where} only, {'network allowed' if config.network else 'no network'}"


def _sensitive(bounds: Bounds) -> Iterator[Path]:
    """Each .git and .env, shallow ones first, so that a tree too large to finish has its top covered."""
    pending, deadline = deque(map(str, bounds.roots)), time.monotonic() + SCAN_SECONDS
    hidden, tops = set(map(str, bounds.hidden)), set(pending)
    while pending and (pending[0] in tops or time.monotonic() < deadline):
        try:
            with os.scandir(pending.popleft()) as entries:
                for entry in entries:
                    dotted = entry.name[0] == "."
                    if dotted and (is_git(entry.name) or (is_secret(entry.name) and entry.is_file())):
                        yield Path(entry.path)
                    elif entry.is_dir(follow_symlinks=False) and not (
                        entry.name in _UNSCANNED or entry.path in hidden
                    ):
                        pending.append(entry.path)
        except OSError:
            continue


def _bind(option: str, path: Path) -> _Mount:
    return path, [option, str(path), str(path)]


def _system_mounts(config: ServerConfig, bounds: Bounds) -> Iterator[_Mount]:
    private = {Path(folder).resolve() for folder in _PRIVATE if os.path.isdir(folder)}
    yield from ((folder, ["--tmpfs", str(folder)]) for folder in private)
    needed = [sys.prefix, sys.base_prefix, "/etc/resolv.conf", config.env.get("VIRTUAL_ENV", "")]
    for entry in config.env.get("PATH", "").split(os.pathsep):
        needed.append(os.path.dirname(entry) if os.path.exists(f"{entry}/../pyvenv.cfg") else entry)
    paths = {Path(form) for n in needed if os.path.isabs(n) for form in (n, os.path.realpath(n))}
    for path in paths:
        covered = not private.isdisjoint(path.parents) and paths.isdisjoint(set(path.parents) - private)
        if covered and os.path.exists(path) and not bounds.contains(path) and not bounds.hides(path):
            yield _bind("--ro-bind", path)


def wrap(config: ServerConfig, argv: list[str]) -> list[str]:
    """`argv`, run in the sandbox. Protected paths that do not exist yet are left to `sweep`."""
    bounds = Bounds(config)
    for folder in filter(bounds.contains, bounds.hidden):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    locked, secret = set(bounds.protected), set[Path]()
    for path in _sensitive(bounds):
        (locked if is_git(path.name) else secret).add(Path(os.path.realpath(path)))
    locked = {path for path in locked if bounds.contains(path) and os.path.exists(path)}
    hidden = [folder for folder in bounds.hidden if os.path.isdir(folder)]
    # A mount point cannot be renamed. Without this, `mv .claude x` would make room for a new one.
    pinned = {
        parent
        for path in (*locked.intersection(bounds.protected), *hidden)
        for parent in path.parents
        if bounds.contains(parent) and locked.isdisjoint(parent.parents)
    }
    writable = {path for path in (*bounds.roots, *pinned) if os.path.isdir(path) and not bounds.hides(path)}
    mounts = [
        *_system_mounts(config, bounds),
        *(_bind("--bind", path) for path in writable),
        *(_bind("--ro-bind", path) for path in locked if not bounds.hides(path)),
        *((path, ["--tmpfs", str(path)]) for path in hidden),
        *((path, ["--ro-bind", os.devnull, str(path)]) for path in secret if not bounds.hides(path)),
    ]
    mounts.sort(key=lambda mount: len(mount[0].parts))
    return [
        _program(),
        *_ISOLATE,
        *(["--share-net"] if config.network else []),
        *(word for _, words in mounts for word in words),
        *(word for path in hidden for word in ("--remount-ro", str(path))),
        *("--setenv", "TMPDIR", "/tmp", "--chdir", str(bounds.root), "--"),
        *argv,
    ]

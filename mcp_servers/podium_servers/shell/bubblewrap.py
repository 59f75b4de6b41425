"""Confines a command with bubblewrap, on Linux."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds
from podium_servers.shell import namespaces, scratch
from podium_servers.shell.layout import PRIVATE, Layout, Permit, home

_ISOLATE = [
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    # For root, kernel settings are writable even without capabilities.
    *("--ro-bind", "/proc/sys", "/proc/sys"),
]
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_TMP = Path("/tmp")

_Mount = tuple[Path, list[str]]


def _program() -> str:
    return shutil.which("bwrap") or ""


def _probe(*before: str) -> str | None:
    """Start a sandbox, and return what went wrong."""
    try:
        argv = [*before, _program(), *_ISOLATE, "/bin/sh", "-c", ":"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    return " ".join(done.stderr.decode(errors="replace").split())[:120] if done.returncode else None


@functools.cache
def obstacle() -> str | None:
    """Why bubblewrap cannot be used, with the fix. None if it runs."""
    if sys.platform != "linux":
        return "install srt (npm install -g @anthropic-ai/sandbox-runtime), or run Podium in a container"
    if not _program():
        return "bubblewrap is not installed (apt install bubblewrap, or dnf install bubblewrap)"
    if (said := _probe()) is None:
        return None
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        profile = f"profile bwrap {os.path.realpath(_program())} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor keeps bubblewrap from making user namespaces. To allow it, run: "
            f"echo 'abi <abi/4.0>, {profile}' | sudo tee /etc/apparmor.d/bwrap "
            "&& sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    return f"bubblewrap cannot run here ({said}); allow unprivileged user namespaces"


@functools.cache
def can_share() -> bool:
    """Whether commands can share namespaces, which takes util-linux's nsenter."""
    try:
        with closing(namespaces.Namespaces(_program(), {})) as spaces:
            return _probe(*spaces.enter(loopback=True)) is None
    except OSError:
        return False


@contextmanager
def wrap(
    config: ServerConfig, argv: list[str], permit: Permit, layout: Layout, folder: Path
) -> Iterator[list[str]]:
    """`argv` as it runs in the sandbox, which it may do inside the block. `folder` is its scratch folder."""
    online = (config.network or "network" in permit.access) and not permit.frozen
    with ExitStack() as stack:
        enter, caches, loopback = list[str](), frozenset[Path](), False
        if can_share():
            spaces = stack.enter_context(namespaces.shared(_program(), folder, _overlaid(config, layout)))
            # Through a server on the shared loopback, a frozen command could change files.
            loopback = not (online or permit.frozen)
            enter, caches = spaces.enter(loopback=loopback), spaces.caches
        mounts = [
            *_system_mounts(config, folder),
            *(_bind("--bind", path) for path in (*caches, *layout.writable)),
            *(_bind("--ro-bind", path) for path in layout.read_only),
            *_masks(layout, folder),
        ]
        mounts = sorted([*_pins(mounts, folder), *mounts], key=lambda mount: len(mount[0].parts))
        variables = {"TMPDIR": str(_TMP), **scratch.moved_caches(config, _TMP, caches)}
        yield [
            *enter,
            _program(),
            *_ISOLATE,
            *["--share-net"] * (online or loopback),
            *(word for _, words in mounts for word in words),
            *(word for path in layout.hidden_folders for word in ("--remount-ro", str(path))),
            *(word for pair in variables.items() for word in ("--setenv", *pair)),
            *("--chdir", str(layout.root), "--"),
            *argv,
        ]


def _overlaid(config: ServerConfig, layout: Layout) -> list[Path]:
    """The caches that get an overlay. Writes to a workspace under one would be lost."""
    bounds, found = Bounds(config), {*scratch.caches(config).values(), home(config).resolve() / ".m2"}
    apart = (*bounds.roots, *layout.hidden_folders, _TMP)
    return sorted(
        path
        for path in found
        if os.path.isdir(path)
        and found.isdisjoint(path.parents)
        and not any(each.is_relative_to(path) for each in apart)
        and not bounds.contains(path)
        and layout.hidden_folders.isdisjoint(path.parents)
    )


def _bind(option: str, path: Path) -> _Mount:
    return path, [option, str(path), str(path)]


def _system_mounts(config: ServerConfig, scratch_folder: Path) -> Iterator[_Mount]:
    bounds, private = Bounds(config), {Path(each).resolve() for each in PRIVATE if os.path.isdir(each)}
    yield from ((folder, ["--tmpfs", str(folder)]) for folder in private - {_TMP})
    yield _TMP, ["--bind", str(scratch_folder / "tmp"), str(_TMP)]
    needed = [sys.prefix, sys.base_prefix, "/etc/resolv.conf", config.env.get("VIRTUAL_ENV", "")]
    needed += [config.env.get("GIT_CONFIG_GLOBAL", ""), str(home(config) / ".gitconfig")]
    needed += [os.path.join(config.env.get("XDG_CONFIG_HOME") or home(config) / ".config", "git/config")]
    for entry in config.env.get("PATH", "").split(os.pathsep):
        needed.append(os.path.dirname(entry) if os.path.exists(f"{entry}/../pyvenv.cfg") else entry)
    paths = {Path(form) for n in needed if os.path.isabs(n) for form in (n, os.path.realpath(n))}
    for path in paths:
        covered = not private.isdisjoint(path.parents) and paths.isdisjoint(set(path.parents) - private)
        if covered and os.path.exists(path) and not bounds.contains(path) and not bounds.hides(path):
            yield _bind("--ro-bind", path)


def _masks(layout: Layout, folder: Path) -> Iterator[_Mount]:
    """Git would commit a file that looks empty or gone, so with `git` access none of them can be opened."""
    committing, blank = bool(layout.repositories), folder / "empty"
    blank.touch()
    for path in layout.hidden_folders:
        yield path, [*["--perms", "0000"] * (committing and path in layout.ruled), "--tmpfs", str(path)]
    for path in layout.hidden_files | layout.env_files:
        readable = path in layout.env_files and not committing
        yield path, ["--ro-bind", str(blank) if readable else os.devnull, str(path)]


def _pins(mounts: list[_Mount], folder: Path) -> Iterator[_Mount]:
    """Keep mount points under /tmp out of the shared one, where a command could swap them for links."""
    paths = {path for path, _ in mounts if _TMP in path.parents}
    for top in {_TMP / path.parts[2] for path in paths}:
        if (left := folder / "tmp" / top.name).is_symlink():
            left.unlink()
        if top not in paths:
            yield top, ["--tmpfs", str(top)]

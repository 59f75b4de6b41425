"""The bubblewrap command line that confines a shell command."""

import functools
import os
import re
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds, is_git, is_secret

SCAN_SECONDS = 2.0
MAX_RULED_PATHS = 1000
"""Each is a mount, and bubblewrap takes a limited number of arguments."""
_ISOLATE = [
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    # For root, kernel settings are writable even without capabilities.
    *("--ro-bind", "/proc/sys", "/proc/sys"),
]
_PRIVATE = ("/tmp", "/var/tmp", "/run", "/var/run")
# Under the home folder.
_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .oci .password-store .netrc .git-credentials .pgpass .my.cnf .npmrc .pypirc
    .vault-token .docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials
    .terraform.d/credentials.tfrc.json .config/gcloud .config/gh .config/glab-cli .config/hub .config/op
    .config/rclone .config/doctl .config/git/credentials .config/github-copilot .config/litellm
    .config/google-chrome .config/chromium .mozilla .local/share/keyrings .cache/huggingface/token
    .cache/huggingface/stored_tokens .huggingface/token .claude.json .claude/.credentials.json
    .codex/auth.json .gemini/oauth_creds.json .env
"""
_UNSCANNED = {"node_modules", "site-packages", "__pycache__"}

_Mount = tuple[Path, list[str]]


class PathRules(NamedTuple):
    """Lower-case globs, from the permission rules, for paths as `Bounds.show` gives them."""

    hidden: Sequence[str] = ()
    read_only: Sequence[str] = ()


NO_RULES = PathRules()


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


def _credentials(config: ServerConfig, bounds: Bounds) -> set[Path]:
    """Those that exist, but for any that the user has opened as the workspace or added to it."""
    home = config.env.get("HOME") or os.path.expanduser("~")
    paths = {Path(os.path.realpath(os.path.join(home, name))) for name in _CREDENTIALS.split()}
    return {
        path
        for path in paths
        if (os.path.isdir(path) or os.path.isfile(path))
        and not any(root.is_relative_to(path) for root in bounds.roots)
        and not bounds.hides(path)
    }


def _exposed(config: ServerConfig, bounds: Bounds, masked: set[Path]) -> set[Path]:
    """A folder may be a link, so it is never let uncover all of a hidden folder, or any of a masked one."""
    covers = [*bounds.hidden, *masked, *(Path(folder).resolve() for folder in _PRIVATE)]
    return {
        path
        for path in (Path(os.path.realpath(folder)) for folder in config.exposed)
        if os.path.isdir(path)
        and (bounds.hides(path) or not bounds.contains(path))
        and not any(cover.is_relative_to(path) for cover in (*covers, *bounds.roots))
        and masked.isdisjoint(path.parents)
        and any(map(path.is_relative_to, covers))
    }


def _sensitive(bounds: Bounds, exposed: set[Path]) -> Iterator[Path]:
    """Each .git and .env, shallow ones first, so that a tree too large to finish has its top covered."""
    pending, deadline = deque(map(str, (*bounds.roots, *exposed))), time.monotonic() + SCAN_SECONDS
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


def _ruled(bounds: Bounds, globs: Sequence[str]) -> set[Path]:
    """The topmost paths that match. There is no deadline, since a missed file would break a rule."""
    found, pending = set[Path](), list(bounds.roots) if globs else []
    skipped = {name for name in (*_UNSCANNED, ".git") if not any(name in glob for glob in globs)}
    # A folder is entered only if it agrees with some glob up to that glob's first wildcard.
    stems = [re.split(r"[*?\[]", glob)[0] for glob in globs]
    while pending:
        path = pending.pop()
        name = bounds.show(path).lower()
        if path != bounds.root and any(fnmatchcase(name + end, glob) for glob in globs for end in ("", "/")):
            found.add(path)
        elif path.name not in skipped and any(
            path == bounds.root or f"{name}/".startswith(stem) or stem.startswith(f"{name}/")
            for stem in stems
        ):
            with suppress(OSError), os.scandir(path) as entries:
                pending += [Path(entry.path) for entry in entries if not entry.is_symlink()]
    if len(found) > MAX_RULED_PATHS:
        raise OSError(
            f"the permission rules cover {len(found):,} separate paths, and the sandbox can guard "
            f"{MAX_RULED_PATHS:,}. Put those files in a folder, and write the rule for the folder"
        )
    return {path for path in found if not bounds.hides(path)}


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


def wrap(config: ServerConfig, argv: list[str], rules: PathRules = NO_RULES) -> list[str]:
    """`argv`, run in the sandbox. Protected paths that do not exist yet are left to `sweep`."""
    bounds = Bounds(config)
    for folder in filter(bounds.contains, bounds.hidden):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    closed, read_only = _ruled(bounds, rules.hidden), _ruled(bounds, rules.read_only)
    locked, secret = {*bounds.protected, *read_only}, set[Path]()
    masked = _credentials(config, bounds) | closed
    exposed = _exposed(config, bounds, masked)
    for path in _sensitive(bounds, exposed):
        (locked if is_git(path.name) else secret).add(Path(os.path.realpath(path)))
    locked = {
        path
        for path in locked
        if bounds.contains(path) and os.path.exists(path) and closed.isdisjoint((path, *path.parents))
    }
    hidden = [folder for folder in (*bounds.hidden, *masked) if os.path.isdir(folder)]
    secret = {
        path
        for path in secret | masked.difference(hidden)
        if masked.isdisjoint(path.parents) and not (bounds.hides(path) and exposed.isdisjoint(path.parents))
    }
    # A mount point cannot be renamed. Without this, `mv .claude x` would make room for a new one.
    pinned = {
        parent
        for path in (*locked.intersection(bounds.protected), *hidden, *closed, *read_only)
        for parent in path.parents
        if bounds.contains(parent)
        and locked.isdisjoint(parent.parents)
        and closed.isdisjoint((parent, *parent.parents))
    }
    writable = {path for path in (*bounds.roots, *pinned) if os.path.isdir(path) and not bounds.hides(path)}
    mounts = [
        *_system_mounts(config, bounds),
        *(_bind("--bind", path) for path in writable),
        *(_bind("--ro-bind", path) for path in locked if not bounds.hides(path)),
        *((path, ["--tmpfs", str(path)]) for path in hidden),
        *((path, ["--ro-bind", os.devnull, str(path)]) for path in secret),
        *(_bind("--ro-bind", path) for path in exposed),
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

"""Works out which paths a sandboxed command may write, only read, or not see."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds, is_git, is_secret
from podium_servers.shell.git_folders import Repository

SCAN_SECONDS = 2.0
MAX_RULED_PATHS = 1000
"""Each is a mount, and bubblewrap takes a limited number of arguments."""
PRIVATE = ("/tmp", "/var/tmp", "/run", "/var/run")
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


@dataclass(frozen=True)
class Permit:
    """What the gate lets one command do. The globs are lower-case, for paths as `Bounds.show` gives them."""

    hidden: Sequence[str] = ()
    read_only: Sequence[str] = ()
    access: Sequence[str] = ()
    """Any of git, network and host."""
    frozen: bool = False
    """The command may change nothing, so the workspace is read-only and there is no network."""


@dataclass(frozen=True)
class Layout:
    """Where two of these overlap, the deeper path wins. Everything else is read-only."""

    root: Path
    writable: set[Path]
    read_only: set[Path]
    hidden_folders: set[Path]
    hidden_files: set[Path]
    ruled: set[Path]
    """The hidden paths that a permission rule names."""
    env_files: set[Path]
    repositories: list[Repository]
    """Those that `git` access has opened."""


def home(config: ServerConfig) -> Path:
    return Path(config.env.get("HOME") or os.path.expanduser("~"))


def _credentials(config: ServerConfig, bounds: Bounds) -> set[Path]:
    """Those that exist, but for any that the user has opened as the workspace or added to it."""
    paths = {Path(os.path.realpath(home(config) / name)) for name in _CREDENTIALS.split()}
    return {
        path
        for path in paths
        if (os.path.isdir(path) or os.path.isfile(path))
        and not any(root.is_relative_to(path) for root in bounds.roots)
        and not bounds.hides(path)
    }


def _exposed(config: ServerConfig, bounds: Bounds, masked: set[Path]) -> set[Path]:
    """A folder may be a link, so it is never let uncover all of a hidden folder, or any of a masked one."""
    covers = [*bounds.hidden, *masked, *(Path(folder).resolve() for folder in PRIVATE)]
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
    found.update(_ruled_outside(bounds, [glob[1:] for glob in globs if glob.startswith("//")]))
    if len(found) > MAX_RULED_PATHS:
        raise OSError(
            f"the permission rules cover {len(found):,} separate paths, and the sandbox can guard "
            f"{MAX_RULED_PATHS:,}. Put those files in a folder, and write the rule for the folder"
        )
    return {path for path in found if not bounds.hides(path)}


def _ruled_outside(bounds: Bounds, globs: Sequence[str]) -> Iterator[Path]:
    """The same outside the roots. Only folders that a glob spells out are searched, not the whole disk."""
    stems = [re.split(r"[*?\[]", glob)[0] for glob in globs]
    pending = [Path("/")] if globs else []
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                name, path = entry.path.lower(), Path(entry.path)
                if entry.is_symlink() or bounds.contains(path):
                    continue
                matched = any(fnmatchcase(name + end, glob) for glob in globs for end in ("", "/"))
                if matched and not any(root.is_relative_to(path) for root in bounds.roots):
                    yield path
                elif any(stem.startswith(f"{name}/") for stem in stems):
                    pending.append(path)


def plan(config: ServerConfig, permit: Permit) -> Layout:
    """Protected paths that do not exist yet are left to `config_guard`."""
    bounds = Bounds(config)
    for folder in filter(bounds.contains, bounds.hidden):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    closed = _ruled(bounds, permit.hidden)
    read_only = _ruled(bounds, [glob for glob in permit.read_only if not glob.startswith("//")])
    masked = _credentials(config, bounds) | closed
    exposed = _exposed(config, bounds, masked)
    gits, env_files = set[Path](), set[Path]()
    for path in _sensitive(bounds, exposed):
        (gits if is_git(path.name) else env_files).add(path)
    exposed |= {path for path in config.surrounding if path.is_dir() and path != bounds.root}
    own = Repository.around(bounds.root)
    # A command may have written a nested .git file, so where one points is never opened.
    nested = (Repository(path, path) for path in gits if bounds.contains(path) and Repository.is_at(path))
    repositories = [
        each
        for each in dict.fromkeys(filter(None, (own, *nested)))
        if (each.common in exposed or not bounds.hides(each.common))
        and masked.isdisjoint((each.common, *each.common.parents))
    ]
    opened = repositories if "git" in permit.access and not permit.frozen else []
    git_writable = {path for each in opened for path in (each.common, each.private)}
    locked = {*bounds.protected, *read_only, *({Path(os.path.realpath(p)) for p in gits} - git_writable)}
    locked = {
        path
        for path in locked
        if bounds.contains(path) and os.path.exists(path) and closed.isdisjoint((path, *path.parents))
    }
    hidden = {folder for folder in (*bounds.hidden, *masked) if os.path.isdir(folder)}
    files = {
        path
        for path in {Path(os.path.realpath(each)) for each in env_files} | (masked - hidden)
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
    folders = {path for path in (*bounds.roots, *pinned) if os.path.isdir(path) and not bounds.hides(path)}
    locked = {path for path in locked if not bounds.hides(path)} | (exposed - git_writable)
    locked |= {each.common for each in repositories} - git_writable
    locked |= {Path(os.path.realpath(p)) for each in opened for p in each.protected() if os.path.exists(p)}
    return Layout(
        root=bounds.root,
        writable=set() if permit.frozen else folders | git_writable,
        read_only=locked | folders if permit.frozen else locked,
        hidden_folders=hidden,
        hidden_files=files & masked,
        ruled=closed,
        env_files=files - masked,
        repositories=opened,
    )

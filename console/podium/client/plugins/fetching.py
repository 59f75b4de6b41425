"""Gets a commit's files out of git with no checkout, so no hook, filter or submodule is involved."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from podium.client.plugins.copying import check_size
from podium.core.errors import UsageError
from podium.core.text import one_line
from podium.workspace.environment import hide_credentials
from podium.worktrees.git import Git, GitError

_REMOTE = re.compile(r"(?:https?|ssh|git)://\w|\w[\w.-]*@\w[\w.-]*:(?!:)", re.IGNORECASE)
_LINK, _SUBMODULE = "120000", "160000"
_STALLED = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    commit: str
    submodules: tuple[Path, ...] = ()


@dataclass(frozen=True)
class _Item:
    mode: str
    id: str
    size: int
    path: str


def is_remote(url: str) -> bool:
    return bool(_REMOTE.match(url))


def fetch(url: str, ref: str, scratch: Path, env: Mapping[str, str], *, only: str = "") -> Snapshot:
    """The files of a branch, tag or commit, in a new folder under `scratch`. `only` picks a subfolder."""
    shown = hide_credentials(url)
    if not re.fullmatch(r"(\w[\w./+@-]*)?", ref):
        raise UsageError(f"'{ref}' is not a branch, a tag or a commit of {shown}.")
    place = Path(tempfile.mkdtemp(dir=scratch)).resolve()
    git = _git(place, env, "https:http:ssh:git" if is_remote(url) else "file")
    git("init", "--quiet", "--bare", "--template=", "git")
    git = git.at(place / "git")
    try:
        commit = _download(git, url, ref)
    except GitError as error:
        said = [line for line in str(error).split(": ", 1)[-1].splitlines() if line.strip()] or [""]
        cause = hide_credentials(one_line(said[0].removeprefix("fatal: "), 300)).rstrip(".")
        raise UsageError(
            f"Cannot fetch {shown}: {cause}. Check the address and your access to it."
        ) from error
    if commit is None:
        raise UsageError(f"{shown} has no branch, tag or commit '{ref}'.")
    items = _items(git, commit, only)
    check_size(shown, len(items), sum(item.size for item in items))
    _write(git, [item for item in items if item.mode != _SUBMODULE], place / "files", shown)
    submodules = tuple(place / "files" / item.path for item in items if item.mode == _SUBMODULE)
    return Snapshot(place / "files", commit, submodules)


def commit_of(folder: Path, env: Mapping[str, str]) -> str:
    """The commit that a folder is a checkout of. Empty if there is none, or its files have changed since.

    The files are compared here, because `git status` would run the repository's filters.
    """
    git = _git(folder, env, "none")
    try:
        commit = git.commit_id("HEAD")
        items = _items(git, commit) if commit else []
        same = (_blob_id(folder / item.path) == item.id for item in items if item.mode.startswith("100"))
        return commit if commit and items and all(same) else ""
    except (GitError, UsageError, OSError):
        return ""


def _git(folder: Path, env: Mapping[str, str], protocols: str) -> Git:
    guards = {"GIT_ALLOW_PROTOCOL": protocols, "GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1"}
    return Git(folder, {**_STALLED, **env, **guards})


def _download(git: Git, url: str, ref: str) -> str | None:
    command = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
    try:
        git(*command, "--depth=1", "--", url, ref or "HEAD")
        return git.commit_id("FETCH_HEAD")
    except GitError:
        if not re.fullmatch("[0-9a-f]{7,40}", ref):
            raise
    # A short id cannot be asked for, and some servers refuse a whole one.
    git(*command, "--", url, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
    return git.commit_id(ref)


def _items(git: Git, commit: str, only: str = "") -> list[_Item]:
    found = []
    for line in filter(None, git("ls-tree", "-r", "-l", "-z", commit, "--", only or ".").split("\0")):
        about, _, path = line.partition("\t")
        mode, _, blob, size = about.split()
        found.append(_Item(mode, blob, int(size) if size.isdigit() else 0, path))
    return found


def _write(git: Git, items: list[_Item], top: Path, shown: str) -> None:
    stream = git.run("cat-file", "--batch", stdin="".join(f"{item.id}\n" for item in items).encode()).stdout
    top.mkdir()
    start = 0
    for item in items:
        start = stream.index(b"\n", start) + 1
        content, path = stream[start : start + item.size], top / item.path
        start += item.size + 1
        hidden = any(part.lower() == ".git" for part in PurePosixPath(item.path).parts)
        # A tree can be forged to hold `..`, or a link and a folder of one name.
        if hidden or os.path.realpath(path) != str(path) or not path.is_relative_to(top):
            raise UsageError(f"{shown} holds the path '{item.path}', which is not safe to write.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if item.mode == _LINK:
            path.symlink_to(os.fsdecode(content.replace(b"\0", b"")))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if item.mode == "100755" else 0o644)


def _blob_id(path: Path) -> str:
    content = path.read_bytes() if path.is_file() else b""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()

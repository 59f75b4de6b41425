"""The files under a folder, as git would list them: those it tracks, and those it does not ignore."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from podium_servers.shared.gitignore import Ignores, inherited

_SUBMODULE = "160000 "


def list_files(top: Path, folder: Path, deadline: float) -> list[str]:
    """The paths from `folder`, which is in the workspace `top`, in no particular order.

    A folder that is itself ignored is listed all the same, since it was asked for. Links are listed but not
    followed, and a tracked file may have been deleted. Raises TimeoutError at the monotonic `deadline`.
    """
    if not shutil.which("git"):
        return _walk(top, folder, deadline)
    if (listed := _in_repository(folder, deadline)) is None:
        # An empty repository lets git apply the .gitignore files of a folder that is in none.
        with tempfile.TemporaryDirectory() as empty:
            for name in ("objects", "refs"):
                os.mkdir(f"{empty}/{name}")
            Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
            options = (f"--git-dir={empty}", f"--work-tree={top}")
            if folder != top and _is_ignored(folder, deadline, *options):
                options = (options[0], f"--work-tree={folder}")
            listed = _git(folder, deadline, *options, "ls-files", "-zo", "--exclude-standard")
    if listed is None:
        return _walk(top, folder, deadline)
    paths = listed.split("\0")[:-1]
    if "/\0" in listed:  # Git names a repository inside this one, and does not enter it.
        inner = [path for path in paths if path.endswith("/")]
        paths = [path for path in paths if not path.endswith("/")]
        for each in inner:
            if not (below := folder / each).is_symlink() and below.is_dir():
                paths += [each + path for path in list_files(below, below, deadline)]
    return paths


def shallow_first(path: str) -> tuple[int, list[str]]:
    """A sort key for paths."""
    return path.count("/"), path.split("/")


def _in_repository(folder: Path, deadline: float) -> str | None:
    """Git's listing, with a slash after each submodule. None if no repository covers the folder."""
    root = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if root is None or (root != folder and _is_ignored(folder, deadline)):
        return None
    listed = _git(folder, deadline, "ls-files", "-zco", "--exclude-standard", "--deduplicate")
    if listed and os.path.exists(root / ".gitmodules"):
        for entry in (_git(folder, deadline, "ls-files", "-z", "--stage") or "").split("\0"):
            if entry.startswith(_SUBMODULE):
                path = entry.partition("\t")[2]
                listed = f"\0{listed}".replace(f"\0{path}\0", f"\0{path}/\0")[1:]
    # In a submodule that is not checked out, git lists only the folder itself.
    return None if listed and listed.startswith("./") else listed


def _is_ignored(folder: Path, deadline: float, *options: str) -> bool:
    return _git(folder, deadline, *options, "check-ignore", "-q", "--no-index", str(folder)) is not None


def _git(folder: Path, deadline: float, *arguments: str) -> str | None:
    """The command's output, or None if it fails."""
    # In a hook, these variables name the repository that ran the hook.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(
            # A repository's own settings could name any program as its monitor.
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def _walk(top: Path, start: Path, deadline: float) -> list[str]:
    """Without git, the ignore files alone decide."""
    root = next((each for each in (top, *top.parents) if os.path.exists(each / ".git")), top)
    rules, found = inherited(root, start), list[str]()
    folders = [("", Ignores() if start != root and rules.ignores(f"{start}/") else rules)]
    for prefix, above in folders:
        if time.monotonic() > deadline:
            raise TimeoutError
        rules = above.entering(start / prefix)
        try:
            entries = list(os.scandir(start / prefix))
        except OSError:
            continue
        for entry in entries:
            slash = "/" * entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or rules.ignores(entry.path + slash):
                continue
            if slash:
                folders.append((f"{prefix}{entry.name}/", rules))
            else:
                found.append(prefix + entry.name)
    return found

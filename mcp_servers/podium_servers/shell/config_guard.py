"""Removes configuration that a sandboxed command created.

A read-only mount needs an existing path, and placeholders would show in `git status` and outlive a
crash. So missing paths are noted before the command, and whatever appears there is moved out after it.
This file also runs as a script if Podium is killed, so it imports only the standard library.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# Nothing is written to its stdin. End of file means that the owner has died, and the sandbox with it.
_WATCHER = 'read -r _ || { sleep 0.2; exec "$@"; }'


class GuardedPath(NamedTuple):
    path: str
    link: str | None
    """Where the link there pointed; None if nothing was there."""
    protected: bool
    """False for a folder above a protected path: it may be created, but not as a link."""

    def disturbed(self) -> bool:
        try:
            return os.readlink(self.path) != self.link
        except OSError:
            return bool(self.link) or (self.protected and os.path.lexists(self.path))


def survey(roots: Iterable[Path], protected: Iterable[Path]) -> list[GuardedPath]:
    """The protected paths that a read-only mount cannot cover, parents first."""
    tops, paths = set(roots), set(protected)
    guarded = []
    for path in sorted({step for leaf in paths for step in (leaf, *leaf.parents)}):
        if tops.isdisjoint(path.parents) or os.path.realpath(path.parent) != str(path.parent):
            continue
        if os.path.islink(path):
            guarded.append(GuardedPath(str(path), os.readlink(path), True))
        elif not os.path.lexists(path):
            guarded.append(GuardedPath(str(path), None, path in paths))
    return guarded


def restore(guarded: list[GuardedPath], quarantine: str | None) -> list[str]:
    """Moves what appeared into a new folder under `quarantine`. Never deletes: the user may have made it."""
    report = []
    for path, link, protected in guarded:
        if not GuardedPath(path, link, protected).disturbed():
            continue
        if os.path.realpath(parent := os.path.dirname(path)) != parent:
            continue
        try:
            if os.path.lexists(path):
                report.append(
                    f"[{path} is protected. What was put there is now in {_move_aside(path, quarantine)}.]"
                )
            if link:
                os.symlink(link, path)
                report.append(f"[{path} is protected. The link was put back.]")
        except OSError as error:
            report.append(f"[{path} is protected, and could not be put back as it was: {error}.]")
    for entry in reversed(guarded if report else []):
        if not entry.protected:
            with contextlib.suppress(OSError):
                os.rmdir(entry.path)
    return report


def _move_aside(path: str, quarantine: str | None) -> str:
    # The rename disarms it at once, even if the copy to another filesystem then fails.
    disarmed = f"{path}.set-aside-{os.urandom(4).hex()}"
    os.rename(path, disarmed)
    if quarantine:
        os.makedirs(quarantine, mode=0o700, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="podium-set-aside-", dir=quarantine)
    shutil.move(disarmed, os.path.join(folder, os.path.basename(path)))
    return folder


@contextlib.contextmanager
def watched(guarded: list[GuardedPath], quarantine: str | None) -> Iterator[None]:
    """Has another process call `restore` if this one is killed inside the block."""
    script = [sys.executable, "-I", "-S", __file__, json.dumps([guarded, quarantine])]
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "podium-config-guard", *script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    )
    try:
        yield
    finally:
        watcher.kill()
        watcher.communicate()


if __name__ == "__main__":
    _guarded, _quarantine = json.loads(sys.argv[1])
    restore([GuardedPath(*entry) for entry in _guarded], _quarantine)

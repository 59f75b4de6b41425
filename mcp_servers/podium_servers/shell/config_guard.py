"""Takes away configuration that a sandboxed command created.

A read-only mount needs something to mount on, and placeholders would show in `ls` and `git status` and
outlive a crash. So what is missing is noted before the command, and moved out once all of it is dead.
Run as a script by the watcher of a killed Podium, hence the standard library alone.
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


class Spot(NamedTuple):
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


def survey(roots: Iterable[Path], protected: Iterable[Path]) -> list[Spot]:
    """The places that no mount can hold, parents first."""
    tops, paths = set(roots), set(protected)
    spots = []
    for path in sorted({step for leaf in paths for step in (leaf, *leaf.parents)}):
        if tops.isdisjoint(path.parents) or os.path.realpath(path.parent) != str(path.parent):
            continue
        if os.path.islink(path):
            spots.append(Spot(str(path), os.readlink(path), True))
        elif not os.path.lexists(path):
            spots.append(Spot(str(path), None, path in paths))
    return spots


def sweep(spots: list[Spot], shelf: str | None) -> list[str]:
    """Moves what appeared into a new folder under `shelf`. Never deletes: the user may have made it."""
    report = []
    for path, link, protected in spots:
        if not Spot(path, link, protected).disturbed():
            continue
        if os.path.realpath(parent := os.path.dirname(path)) != parent:
            continue
        try:
            if os.path.lexists(path):
                report.append(f"[{path} is protected. What was put there is now in {_shelve(path, shelf)}.]")
            if link:
                os.symlink(link, path)
                report.append(f"[{path} is protected. The link was put back.]")
        except OSError as error:
            report.append(f"[{path} is protected, and could not be put back as it was: {error}.]")
    for spot in reversed(spots if report else []):
        if not spot.protected:
            with contextlib.suppress(OSError):
                os.rmdir(spot.path)
    return report


def _shelve(path: str, shelf: str | None) -> str:
    # The rename disarms it at once, even if the copy to another filesystem then fails.
    disarmed = f"{path}.set-aside-{os.urandom(4).hex()}"
    os.rename(path, disarmed)
    if shelf:
        os.makedirs(shelf, mode=0o700, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="podium-set-aside-", dir=shelf)
    shutil.move(disarmed, os.path.join(folder, os.path.basename(path)))
    return folder


@contextlib.contextmanager
def watched(spots: list[Spot], shelf: str | None) -> Iterator[None]:
    """Has the sweep made by another process, should this one be killed inside the block."""
    script = [sys.executable, "-I", "-S", __file__, json.dumps([spots, shelf])]
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "podium-sweep", *script],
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
    _spots, _shelf = json.loads(sys.argv[1])
    sweep([Spot(*spot) for spot in _spots], _shelf)

"""Holds open what the commands of one scratch folder share: a loopback, and writable views of the caches.

Each command has a sandbox of its own, since its mounts differ, and starts it inside these namespaces. A cache
is an overlay, so a command reads what the user has downloaded and can never change it.
"""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_IDLE_SECONDS = 30.0
"""Nothing is lost when idle namespaces close: no process listens, and the overlays' files are on disk."""
_lock = threading.Lock()
_open: dict[Path, "Namespaces"] = {}


class Namespaces:
    """They belong to a process that ends when its stdin closes, so also when Podium is killed."""

    def __init__(self, bwrap: str, overlays: dict[Path, Path]) -> None:
        """`overlays` gives each cache the folder for its changes. Raises OSError if they cannot be made."""
        self.caches = frozenset(overlays)
        self.users = 0
        self.timer: threading.Timer | None = None
        argv = [bwrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--chdir", "/"]
        for cache, folder in overlays.items():
            for name in ("upper", "work"):
                (folder / name).mkdir(parents=True, exist_ok=True)
            argv += [
                "--overlay-src",
                str(cache),
                "--overlay",
                f"{folder}/upper",
                f"{folder}/work",
                str(cache),
            ]
        self._process = subprocess.Popen(
            [*argv, "/bin/sh", "-c", "echo $$; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        assert self._process.stdout
        self._pid = self._process.stdout.readline().decode().strip()
        if not self._pid:
            self.close()
            raise OSError("bubblewrap could not make the shared namespaces")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def enter(self, *, loopback: bool) -> list[str]:
        """The words that run a program inside."""
        spaces = ["--user", "--mount", *["--net"] * loopback]
        return [
            shutil.which("nsenter") or "nsenter",
            "--preserve-credentials",
            "--target",
            self._pid,
            *spaces,
        ]

    def close(self) -> None:
        if self.timer:
            self.timer.cancel()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            pipe.close()
        # Unmounting an overlay syncs its disk, which nobody needs to wait for.
        threading.Thread(target=self._process.wait, daemon=True).start()


@contextmanager
def shared(bwrap: str, folder: Path, caches: Sequence[Path]) -> Iterator[Namespaces]:
    with _lock:
        spaces = _open.get(folder)
        if spaces is None or not spaces.alive:
            spaces = _open[folder] = _start(bwrap, folder, caches)
        if spaces.timer:
            spaces.timer.cancel()
        spaces.users += 1
    try:
        yield spaces
    finally:
        with _lock:
            spaces.users -= 1
            if not spaces.users:
                spaces.timer = threading.Timer(_IDLE_SECONDS, release, (folder,))
                spaces.timer.daemon = True
                spaces.timer.start()


def release(folder: Path) -> None:
    """Close the folder's namespaces, unless a command is using them."""
    with _lock:
        if folder in _open and not _open[folder].users:
            _open.pop(folder).close()


def _start(bwrap: str, folder: Path, caches: Sequence[Path]) -> Namespaces:
    # Overlays need bubblewrap 0.11, and a file system that can hold their changes.
    with suppress(OSError):
        return Namespaces(bwrap, {path: folder / "caches" / str(path).lstrip(os.sep) for path in caches})
    return Namespaces(bwrap, {})

"""Reads and atomic writes of paths that are already resolved.

No link is followed here, so a command that swaps a folder for a link after the check gains nothing.
"""

import contextlib
import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from podium_servers.errors import Refused

MAX_FILE_BYTES = 32 * 2**20
LOCK_SECONDS = 30
_STEP = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def _folder(real: Path, *, create: bool = False) -> Iterator[int]:
    handle = os.open(real.anchor, _STEP)
    try:
        for part in real.parts[1:]:
            try:
                inner = os.open(part, _STEP, dir_fd=handle)
            except FileNotFoundError:
                if not create:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=handle)
                inner = os.open(part, _STEP, dir_fd=handle)
            os.close(handle)
            handle = inner
        yield handle
    finally:
        os.close(handle)


def _open(real: Path, shown: str) -> BinaryIO:
    with _folder(real.parent) as folder:
        mode = os.lstat(real.name or ".", dir_fd=folder).st_mode
        if stat.S_ISDIR(mode):
            raise Refused(f"{shown} is a folder, not a file. List it to see its files.")
        if not stat.S_ISREG(mode):
            raise Refused(f"{shown} is not a regular file (it is a pipe, socket, device or link loop).")
        return open(os.open(real.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")


def load(real: Path, shown: str) -> bytes | None:
    """The file's bytes, or None if it does not exist."""
    try:
        with _open(real, shown) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
                raise Refused(
                    f"{shown} is {size / 2**20:,.0f} MiB, over the limit of {MAX_FILE_BYTES >> 20} MiB. "
                    "Use the shell (head, grep, sed) on it."
                )
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot open {shown}: {error.strerror}.") from error


def digest(real: Path) -> str:
    """The file's SHA-256, or "" if no readable regular file is there."""
    try:
        with _open(Path(os.path.realpath(real)), real.name) as file:
            total = hashlib.sha256()
            while chunk := file.read(2**20):
                total.update(chunk)
            return total.hexdigest()
    except (OSError, Refused):
        return ""


def stale(shown: str) -> Refused:
    return Refused(f"{shown} changed since this was proposed, so nothing was written. Read it again first.")


def replace(real: Path, shown: str, data: bytes, before: str) -> None:
    """Replace the file atomically, provided that its digest is still `before`."""
    try:
        with _folder(real.parent, create=True) as parent:
            folder = os.open(".", os.O_RDONLY, dir_fd=parent)
        # The name is the same each time, so a write that is made again after a kill clears the old draft.
        draft = f".podium-{hashlib.sha256(os.fsencode(real.name) + data).hexdigest()[:12]}.tmp"
        try:
            _lock(folder, shown)
            _land(folder, draft, real, shown, data, before)
        finally:
            os.close(folder)
    except OSError as error:
        raise Refused(f"Cannot write {shown}: {error.strerror}. It is unchanged.") from error


def _land(folder: int, draft: str, real: Path, shown: str, data: bytes, before: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)
    try:
        old = os.lstat(real) if before else None
        _write_draft(folder, draft, data, old)
        if old and real.suffix == ".py":
            _outdate_bytecode(folder, draft, old)
        if digest(real) != before:
            raise stale(shown)
        os.replace(draft, real.name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=folder)
    # The file has landed; some network filesystems cannot sync a folder.
    with contextlib.suppress(OSError):
        fcntl.flock(folder, fcntl.LOCK_UN)
        os.fsync(folder)


def _write_draft(folder: int, name: str, data: bytes, like: os.stat_result | None) -> None:
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666, dir_fd=folder)
    with open(handle, "wb") as file:
        file.write(data)
        file.flush()
        if like:
            with contextlib.suppress(PermissionError):
                os.fchown(handle, like.st_uid, like.st_gid)
            os.fchmod(handle, stat.S_IMODE(like.st_mode))
        os.fsync(handle)


def _outdate_bytecode(folder: int, name: str, old: os.stat_result) -> None:
    """Python trusts cached bytecode while a file's size and the whole second of its mtime are the same."""
    later = int(old.st_mtime) + 1
    # A time far ahead comes from another clock, and is not carried on.
    if 0 < later - os.stat(name, dir_fd=folder).st_mtime < 60:
        with contextlib.suppress(OSError):
            os.utime(name, (later, later), dir_fd=folder, follow_symlinks=False)


def _lock(folder: int, shown: str) -> None:
    """Lock out other Podium processes until the rename, without a lock file."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.005)
        except OSError:
            return None  # NFS cannot lock a folder; the digest check still stands.
    raise Refused(f"Another process keeps the folder of {shown} locked. Nothing was written; try again.")

"""The OS lock that lets one process drive a run. The OS lifts it when that process dies."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from podium.journal.base import WriteFailed


class RunLock:
    def __init__(self, folder: Path, run: str) -> None:
        self._path = folder / f"{run}.lock"
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        try:
            descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise WriteFailed(f"Cannot create {self._path}: {error.strerror}. Check that disk.") from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file between our opening and locking it.
            if os.fstat(descriptor).st_ino != self._path.stat().st_ino:
                raise FileNotFoundError
        except (BlockingIOError, FileNotFoundError):
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        with suppress(OSError):
            os.write(descriptor, f"{os.getpid():<12}".encode())
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def holder(self) -> str | None:
        """The id of the process that holds it, if one does."""
        try:
            with self._path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return file.read().strip() or "unknown"
        except FileNotFoundError:
            pass
        return None

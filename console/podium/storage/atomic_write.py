"""Atomic, locked file writes, so that a crash or a second console loses nothing."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.text import clean
from podium.storage.paths import Paths
from podium_servers.shared.text_encoding import Decoded, decode_settings

LOCK_SECONDS = 10


@contextmanager
def locked(paths: Paths, path: Path) -> Iterator[None]:
    """Lock `path` against other Podium processes during a read-modify-write."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]
    lock = FileLock(paths.folder("locks") / f"edit-{name}.lock", mode=0o600)
    try:
        lock.acquire(timeout=LOCK_SECONDS)
    except Timeout as error:
        raise UsageError(f"Another Podium process is still changing {path}. Try again.") from error
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str, *, private: bool) -> None:
    """Replace atomically. A file keeps its permissions, encoding and line endings, and links stay."""
    target = Path(os.path.realpath(path))
    mode = 0o600 if private else 0o644
    stored = Decoded()
    try:
        target.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
        if target.exists():
            mode = stat.S_IMODE(target.stat().st_mode)
            stored = decode_settings(target.read_bytes())
            if "\r\n" in stored.text:
                text = text.replace("\n", "\r\n")
        handle, draft = tempfile.mkstemp(dir=target.parent, prefix=".podium-")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(stored.encode(clean(text)))
                file.flush()
                os.fsync(file.fileno())
            os.chmod(draft, mode)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except UnicodeEncodeError as error:
        raise UsageError(f"{path} cannot hold the new text. Save it as UTF-8 and try again.") from error
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Check its folder and permissions."
        ) from error

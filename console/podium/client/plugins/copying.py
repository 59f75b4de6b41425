"""Copies a plugin's files, and nothing that lies outside it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from podium.core.errors import UsageError

MAX_FILES = 20_000
MAX_BYTES = 256 << 20
_LEFT_OUT = (".git", "__pycache__", ".DS_Store")


def check_size(what: object, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise UsageError(
            f"{what} holds over {MAX_FILES:,} files or {MAX_BYTES >> 20} MB, the limit for a plugin. "
            "Add a folder that holds the plugin alone."
        )


def copy_plugin(source: Path, target: Path) -> tuple[str, list[str]]:
    """Return a digest of what was copied, and a sentence for each thing that was left out."""
    listed: list[tuple[Path, os.stat_result]] = []
    size = 0
    for path in _walk(source):
        listed.append((path, path.lstat()))
        size += listed[-1][1].st_size
        check_size(source, len(listed), size)
    digest, skipped = hashlib.sha256(), []
    target.mkdir()
    for path, status in listed:
        name = path.relative_to(source)
        copy, real = target / name, Path(os.path.realpath(path))
        copy.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISREG(status.st_mode):
            content, mode = path.read_bytes(), 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)
        elif not stat.S_ISLNK(status.st_mode):
            skipped.append(f"Left out {name}, which is not a regular file.")
            continue
        elif not real.is_relative_to(source) or not os.path.exists(real):
            skipped.append(f"Left out {name}, a link that leads to nothing inside the plugin.")
            continue
        else:
            content, mode = os.fsencode(os.path.relpath(real, path.parent)), 0
            copy.symlink_to(os.fsdecode(content))
        digest.update(b"%b\0%o\0%d\0%b" % (os.fsencode(name), mode, len(content), content))
    return digest.hexdigest()[:20], skipped


def _walk(top: Path) -> Iterator[Path]:
    """Everything under `top` but its folders, in a stable order. No link is followed."""

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(top, onerror=fail):
        folders[:] = sorted(name for name in folders if name not in _LEFT_OUT)
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        yield from (Path(folder, name) for name in sorted(files + links) if name not in _LEFT_OUT)

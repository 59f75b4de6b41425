"""Tells whether an indexed file has changed, without reading it."""

import os
from collections.abc import Mapping
from pathlib import Path

from podium_servers.shared.documents import kind_of

UNREAD = "!"
"""Starts the stamp of a file that was indexed once, and could not be read when it last changed."""


def file_stamp(path: str | Path, place: str) -> str:
    """The file's size and times, and the copy of the workspace that it is in."""
    try:
        stat = os.lstat(path)
    except OSError:
        return f"gone@{place}" if place else "gone"
    # A document whose stamp lacks its kind was indexed as plain text, and so is read again.
    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {kind_of(str(path)) or ''}".rstrip()
    return f"{stamp}@{place}" if place else stamp


def changed(stamps: Mapping[str, str], root: Path, place: str) -> list[str]:
    """The files that differ from their stamps, among those that were indexed from this place."""
    return [
        name
        for name, stamp in stamps.items()
        if stamp.partition("@")[2] == place
        and stamp.removeprefix(UNREAD) != file_stamp(os.path.join(root, name), place)
    ]

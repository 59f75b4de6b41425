"""The workspace's files, for completing `@file`."""

import os
import time
from pathlib import Path

from podium_servers.shared import file_listing
from podium_servers.shared.gitignore import SKIPPED_FOLDERS

MAX_FILES = 200_000
SECONDS = 10.0


def list_files(root: Path) -> list[str]:
    """Up to `MAX_FILES` of the paths that git would list: the shallowest first, and hidden ones last."""
    try:
        paths = file_listing.list_files(root, root, time.monotonic() + SECONDS)
    except TimeoutError:
        paths = os.listdir(root)
    own = (path for path in paths if SKIPPED_FOLDERS.isdisjoint(path.split("/")))
    ordered = sorted(own, key=lambda path: ("/." in f"/{path}", file_listing.shallow_first(path)))
    return [path for path in ordered[:MAX_FILES] if os.path.isfile(f"{root}/{path}")]

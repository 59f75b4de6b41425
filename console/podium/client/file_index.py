"""The workspace's files, for completing `@file`."""

import os
from pathlib import Path

from podium_servers.shared.gitignore import EXCLUDE, SKIPPED_FOLDERS, Ignores

MAX_FILES = 20_000


def list_files(root: Path) -> list[str]:
    """Up to `MAX_FILES` paths, the shallowest first, without hidden or ignored ones."""
    found: list[str] = []
    folders = [("", Ignores().below("", root / EXCLUDE))]
    for folder, above in folders:
        rules = above.below(folder, root / folder / ".gitignore")
        try:
            entries = sorted(
                (entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(root / folder)
            )
        except OSError:
            continue
        for name, is_folder in entries:
            path = folder + name + "/" * is_folder
            if name[0] == "." or name in SKIPPED_FOLDERS or rules.ignores(path):
                continue
            if is_folder:
                folders.append((path, rules))
            else:
                found.append(path)
        if len(found) + len(folders) >= MAX_FILES:
            break
    return found[:MAX_FILES]

"""Walking a folder as git sees it: ignored files left out, links never followed."""

import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from podium_servers.errors import Refused
from podium_servers.files.confine import Bounds, is_git
from podium_servers.shared.gitignore import Ignores, inherited


def walk(bounds: Bounds, start: Path, deadline: float, *, deep: bool) -> Iterator[tuple[Path, bool]]:
    """Yields each path and whether it is a folder, shallow ones first. Raises TimeoutError at `deadline`.

    Without `deep` it is a plain listing of one folder, ignored entries included.
    """
    top = next(root for root in bounds.roots if start.is_relative_to(root))
    rules = inherited(top, start)
    # Whoever names an ignored folder wants to see inside it.
    pending = deque([(start, Ignores() if start != top and rules.ignores(f"{start}/") else rules)])
    while pending:
        folder, rules = pending.popleft()
        rules = rules.entering(folder) if deep else Ignores()
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            if folder == start:
                raise Refused(f"Cannot list {bounds.show(start)}: {error.strerror}.") from error
            continue
        for entry in entries:
            if time.monotonic() > deadline:
                raise TimeoutError
            path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            if is_git(entry.name) or rules.ignores(entry.path + "/" * is_folder):
                continue
            if is_folder and bounds.hides(path):
                continue
            yield path, is_folder
            if is_folder and deep:
                pending.append((path, rules))

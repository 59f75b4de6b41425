"""Walking a folder as git sees it: ignored files left out, links never followed."""

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from podium_servers.errors import Refused
from podium_servers.files import disk
from podium_servers.files.confine import Bounds, is_git


class _IgnoreFile:
    """A path is tried only on the patterns whose plain text it holds: trying all is most of a walk's time."""

    def __init__(self, folder: Path, text: str) -> None:
        self._start = len(os.path.join(folder, ""))
        self._specs: dict[tuple[int, ...], GitIgnoreSpec] = {}
        self._patterns: list[Any] = []
        self._clues: list[str] = []
        for line in text.splitlines():
            plain = re.split(r"[\[\\]", line.removeprefix("!"))[0]
            # git passes over a malformed pattern too.
            with contextlib.suppress(ValueError):
                for pattern in GitIgnoreSpec.from_lines([line]).patterns:
                    self._patterns.append(pattern)
                    self._clues.append(max(re.split(r"[*?/\s]", plain), key=len))

    def verdict(self, path: str) -> bool | None:
        path = path[self._start :]
        likely = tuple([index for index, clue in enumerate(self._clues) if clue in path])
        if likely not in self._specs:
            self._specs[likely] = GitIgnoreSpec([self._patterns[index] for index in likely])
        return self._specs[likely].check_file(path).include if likely else None


_Rules = tuple[_IgnoreFile, ...]


def _with_rules(rules: _Rules, folder: Path, name: str = ".gitignore") -> _Rules:
    try:
        data = disk.load(folder / name, name) if os.path.lexists(folder / name) else None
    except Refused:
        return rules
    return (_IgnoreFile(folder, data.decode("utf-8-sig", "replace")), *rules) if data else rules


def _ignored(rules: _Rules, path: str) -> bool:
    verdicts = (each.verdict(path) for each in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def walk(bounds: Bounds, start: Path, deadline: float, *, deep: bool) -> Iterator[tuple[Path, bool]]:
    """Yields each path and whether it is a folder, shallow ones first. Raises TimeoutError at `deadline`.

    Without `deep` it is a plain listing of one folder, ignored entries included.
    """
    top = next(root for root in bounds.roots if start.is_relative_to(root))
    rules = _with_rules((), top, ".git/info/exclude")
    for parent in reversed(start.parents):
        if parent.is_relative_to(top):
            rules = _with_rules(rules, parent)
    # Whoever names an ignored folder wants to see inside it.
    pending = deque([(start, () if start != top and _ignored(rules, f"{start}/") else rules)])
    while pending:
        folder, rules = pending.popleft()
        rules = _with_rules(rules, folder) if deep else ()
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
            if is_git(entry.name) or _ignored(rules, entry.path + "/" * is_folder):
                continue
            if is_folder and bounds.hides(path):
                continue
            yield path, is_folder
            if is_folder and deep:
                pending.append((path, rules))

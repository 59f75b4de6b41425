"""What git would ignore. Paths are text, all from one base, and a folder's ends with a slash."""

import contextlib
import os
import re
import stat
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

EXCLUDE = ".git/info/exclude"
VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj"})
DEPENDENCIES = frozenset(
    {"node_modules", "bower_components", ".venv", "venv", ".tox", ".nox", ".gradle", ".terraform"}
)
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"})
SKIPPED_FOLDERS = VERSION_CONTROL | DEPENDENCIES | CACHES | {"__MACOSX"}
"""Folders that tools generate. Podium does not look in them, whether or not git ignores them."""
_MAX_BYTES = 2**20


class Ignores:
    """The ignore files from the top down to one folder. Without arguments it ignores nothing."""

    def __init__(self, parent: "Ignores | None" = None, prefix: str = "", text: bytes = b"") -> None:
        self.parent, self.prefix, self.text = parent, prefix, text
        self._specs: dict[tuple[int, ...], GitIgnoreSpec] = {}

    def below(self, prefix: str, file: str | Path) -> "Ignores":
        """Add the rules in `file`, if it exists, for the paths that begin with `prefix`."""
        # Git follows no link here either, and a pipe must not block.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.lstat(file).st_mode):
                with open(os.open(file, flags), "rb") as stream:
                    return Ignores(self, prefix, stream.read(_MAX_BYTES) or b"")
        return self

    def entering(self, folder: Path) -> "Ignores":
        """Add a folder's .gitignore and git exclude file, for absolute paths."""
        prefix = os.path.join(folder, "")
        return self.below(prefix, prefix + EXCLUDE).below(prefix, prefix + ".gitignore")

    def ignores(self, path: str) -> bool:
        if self.text and (verdict := self._verdict(path[len(self.prefix) :])) is not None:
            return verdict
        return self.parent is not None and self.parent.ignores(path)

    def _verdict(self, path: str) -> bool | None:
        """A path is tried only on the patterns whose plain text it holds: trying all takes most of a walk."""
        clues, patterns = self._rules
        likely = tuple([index for index, clue in enumerate(clues) if clue in path])
        if not likely:
            return None
        if likely not in self._specs:
            from pathspec import GitIgnoreSpec

            self._specs[likely] = GitIgnoreSpec([patterns[index] for index in likely], backend="simple")
        return self._specs[likely].check_file(path).include

    @cached_property
    def _rules(self) -> tuple[list[str], list[Any]]:
        from pathspec import GitIgnoreSpec

        clues, patterns = [], []
        for line in self.text.decode("utf-8-sig", "surrogateescape").splitlines():
            # Git passes over a malformed pattern too.
            with contextlib.suppress(ValueError, re.error):
                for pattern in GitIgnoreSpec.from_lines([line], backend="simple").patterns:
                    if pattern.include is not None:
                        patterns.append(pattern)
                        clues.append(_clue(line))
        return clues, patterns


def inherited(top: Path, folder: Path) -> Ignores:
    """The rules of the folders from `top` down to the one above `folder`, for absolute paths."""
    rules = Ignores()
    for above in reversed(folder.parents):
        if above.is_relative_to(top):
            rules = rules.entering(above)
    return rules


def _clue(line: str) -> str:
    """Text that every path which the pattern matches must hold."""
    plain = re.split(r"[\[\\]", line.removeprefix("!"))[0]
    return max(re.split(r"[*?/\s]", plain), key=len)

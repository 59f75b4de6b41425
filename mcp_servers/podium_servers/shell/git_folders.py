"""Finds a folder's git repository, and the parts of it that `git` access leaves read-only."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# These hold code or settings that git would later run outside the sandbox, or say where those are.
_SHARED = ("hooks", "config", "modules", "worktrees")
_PRIVATE = ("config.worktree", "commondir", "gitdir")


@dataclass(frozen=True)
class Repository:
    private: Path
    """The folder with this checkout's HEAD and index."""
    common: Path
    """The folder with the objects and refs. It differs only in a linked worktree."""

    @staticmethod
    def is_at(folder: Path) -> bool:
        return not os.path.islink(folder) and os.path.isfile(folder / "HEAD")

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """The repository that a folder is in. Git is not asked, as it would read the repository's config."""
        for top in (folder, *folder.parents):
            if os.path.lexists(entry := top / ".git"):
                private = _pointed_to(entry, "gitdir: ") or Path(os.path.realpath(entry))
                common = _pointed_to(private / "commondir") or private
                return cls(private, common) if cls.is_at(private) and cls.is_at(common) else None
        return None

    def protected(self) -> list[Path]:
        """They may not exist."""
        main_checkout = ("HEAD", "index") if self.private != self.common else ()
        return [
            *(self.common / name for name in (*_SHARED, *_PRIVATE, *main_checkout)),
            *(self.private / name for name in _PRIVATE),
        ]


def _pointed_to(file: Path, prefix: str = "") -> Path | None:
    try:
        text = os.fsdecode(file.read_bytes()) if file.is_file() else ""
        return Path(os.path.realpath(file.parent / text.removeprefix(prefix).strip())) if text else None
    except (OSError, ValueError):
        return None

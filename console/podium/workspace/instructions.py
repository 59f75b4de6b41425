"""AGENTS.md files, from the farthest to the nearest, within a budget."""

import os
from collections.abc import Sequence
from pathlib import Path

from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable

BUDGET_CHARS = 32_000
NEAREST_CHARS = 128_000
"""The nearest file may exceed the budget, but not a whole context window."""
_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", ".claude/CLAUDE.md")
"""A folder's file is the first of these that it has."""


def standing(reader: Reader) -> str:
    """The instructions from the repository's root, if any, down to the workspace."""
    chain = [reader.root, *reader.root.parents]
    top = next((index for index, folder in enumerate(chain) if os.path.exists(folder / ".git")), 0)
    return _gather(reader, chain[: top + 1])


def nested(root: Path, path: Path | str) -> str:
    target = Path(os.path.realpath(root / str(path).replace("\0", "")))
    chain = [folder for folder in (target, *target.parents) if folder != root and folder.is_relative_to(root)]
    return _gather(Reader(root), chain)


def _gather(reader: Reader, nearest_first: Sequence[Path]) -> str:
    sections: list[str] = []
    left = BUDGET_CHARS
    for folder in nearest_first:
        path = next((folder / name for name in _NAMES if reader.exists(folder / name)), None)
        try:
            text = reader.markdown(path).strip() if path else ""
        except Unreadable as error:
            reader.report(path or folder, f"Skipped. {error}", error.line)
            continue
        if not path or not text:
            continue
        room = max(left, 0) if sections else NEAREST_CHARS
        left -= len(text)
        if len(text) > room:
            kept = text[:room].rpartition("\n")[0] or text[:room]
            cut = f"The last {len(text) - len(kept):,} of its {len(text):,} characters were cut to fit"
            reader.report(path, f"{cut}. Shorten it, or move detail into skills.", kept.count("\n") + 1)
            text = f"{kept}\n[{cut}.]"
        sections.append(f"From {Path(os.path.relpath(path, reader.root)).as_posix()}:\n{text}")
    if len(sections) > 1:
        sections.append("Where these instructions disagree, the later one wins.")
    return "\n\n".join(reversed(sections))

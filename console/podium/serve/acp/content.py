"""Text and unified diffs, as the content of a tool call."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from acp import schema as acp

from podium.core.text import fenced, visible

Content = acp.ContentToolCallContent | acp.FileEditToolCallContent

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_NO_FILE = "/dev/null"


def markdown(text: str) -> acp.ContentToolCallContent:
    return acp.ContentToolCallContent(content=acp.TextContentBlock(text=text))


@dataclass
class Hunk:
    path: str
    created: bool
    line: int
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


def hunks(diff: str) -> list[Hunk] | None:
    """None if the diff is cut short, or is not a unified diff."""
    found, sides, names = list[Hunk](), list[list[str]](), {"---": "", "+++": ""}
    old_left = new_left = 0
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        if sign == "\\":
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
        elif old_left or new_left:
            if sign not in (" ", "-", "+"):
                return None
            sides = [found[-1].old] * (sign != "+") + [found[-1].new] * (sign != "-")
            for side in sides:
                side.append(line[1:] + "\n")
            old_left, new_left = old_left - (sign != "+"), new_left - (sign != "-")
        elif line[:3] in names:
            names[line[:3]] = line[4:]
        elif head := _HUNK.match(line):
            before, after = names.values()
            path = before.removeprefix("a/") if after == _NO_FILE else after.removeprefix("b/")
            found.append(Hunk(path, before == _NO_FILE, max(int(head[2]), 1)))
            old_left, new_left = int(head[1] or 1), int(head[3] or 1)
        else:
            return None
    return None if old_left or new_left or not found else found


def changes(diff: str, root: Path) -> list[Content]:
    """The journal keeps no whole files, so each hunk is a change of its own."""
    if (found := hunks(diff)) is None:
        return [markdown(fenced(visible(diff), "diff"))]
    return [
        acp.FileEditToolCallContent(
            path=str(root / hunk.path),
            old_text=None if hunk.created else visible("".join(hunk.old)),
            new_text=visible("".join(hunk.new)),
        )
        for hunk in found
    ]

"""When a rule file applies, by its front matter: always, for some paths, or when an agent chooses."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from podium.core.text import one_line
from podium.workspace import frontmatter
from podium.workspace.frontmatter import Entry
from podium.workspace.problems import Unreadable
from podium_servers.shared.file_names import alternatives

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_GLOB_KEYS = ("paths", "globs", "applyto")
_KEYS = (*_GLOB_KEYS, "alwaysapply", "description")
_ITEM = re.compile(r"(?:\{[^{}]*\}|[^,])+")
_EVERYTHING = {"**", "**/*"}
_MANUAL = {
    "cursor": "`globs`, a `description` or `alwaysApply: true`",
    "copilot": "`applyTo` or a `description`",
}


@dataclass(frozen=True)
class Scope:
    globs: tuple[str, ...]
    """As written. With none, an agent chooses by the description."""
    description: str
    root: Path
    """The working folder."""
    base: Path
    """The folder at which the globs start."""
    anchored: bool
    """Whether `*.md` means only the files directly in `base`, as it does to Claude Code."""

    def covers(self, path: str) -> bool:
        """`path` is relative to the working folder."""
        below = Path(os.path.relpath(self.root / path, self.base)).as_posix()
        return not below.startswith("../") and self._spec.match_file(below)

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        lines = []
        for glob in (each for written in self.globs for each in alternatives(written)):
            negation, plain = "!" * glob.startswith("!"), glob.removeprefix("!").removeprefix("./")
            # Web frameworks name folders like [id], so brackets may be meant either way.
            for spelling in {plain, re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", plain)}:
                lines.append(
                    negation + "/" * (self.anchored and not spelling.startswith(("/", "**"))) + spelling
                )
        return GitIgnoreSpec.from_lines(filter(_is_pattern, lines), backend="simple")


def _is_pattern(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except (ValueError, re.error):
        return False
    return True


def read_scope(header: str, tool: str, root: Path, base: Path) -> Scope | None:
    """None if the rule always applies. Raises `Unreadable` if it never would."""
    entries = frontmatter.parse(header, _KEYS)
    always, about = entries.get("alwaysapply"), entries.get("description")
    globs = tuple(glob for key in _GLOB_KEYS if key in entries for glob in _globs(entries[key]))
    if (always and always.text() and always.flag()) or {*globs} & _EVERYTHING == {*globs} != set():
        return None
    description = one_line(about.text(), 300) if about else ""
    if not globs and tool == "claude":
        return None
    if not globs and not description:
        raise Unreadable(f"It applies only when you attach it with @. Otherwise give it {_MANUAL[tool]}.")
    return Scope(globs, description, root, base, anchored=tool == "claude")


def _globs(entry: Entry) -> list[str]:
    """A list, or text with commas. Globs are often left unquoted, which YAML cannot read."""
    value = entry.value
    if isinstance(value, dict):
        value = "\n".join(entry.lines)
    if isinstance(value, str):
        value = re.split(r"(?:^|\s)-\s", re.sub(r"(?s)\A\[(.*)\]\Z", r"\1", value.strip()))
    items = (item.strip().strip("\"'“”‘’`") for each in value for item in _ITEM.findall(str(each)))
    found = [item for item in items if item not in ("", "null", "~")]
    try:
        for glob in found:
            alternatives(glob)
    except ValueError as error:
        raise Unreadable(f"A glob in {entry.key} has {error}. Use fewer braces.", entry.line) from error
    return found

"""Finds the instruction files of Podium, Claude Code, Codex, Cursor and Copilot, and what they import."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from podium.core import markdown
from podium.workspace import frontmatter
from podium.workspace.file_reader import Reader
from podium.workspace.instructions.scope import Scope, read_scope
from podium.workspace.problems import Unreadable
from podium_servers.shared.file_names import is_secret

MAX_HOPS = 4
MAX_IMPORTS = 200
_MAX_MENTIONS = 1_000
AGENTS_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD")
_CLAUDE_NAMES = ("CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD")
_MEANT_AS_FILE = re.compile(r"(?:\.\.?|~)/.*\w|.*\w\.(?:md|mdc|markdown|txt)", re.IGNORECASE)
"""Any other name after an at sign may be a person, a package or a decorator."""


@dataclass(frozen=True)
class _Kind:
    names: tuple[str, ...]
    """Spellings of one file, or a folder of rules."""
    priority: int
    """The lowest gets the budget first."""
    endings: tuple[str, ...] = ()
    """Those of the files in a folder."""
    tool: str = "claude"


_KINDS = (
    _Kind((".github/copilot-instructions.md",), 5, tool="copilot"),
    _Kind((".github/instructions",), 7, (".instructions.md",), "copilot"),
    _Kind((".cursorrules",), 6, tool="cursor"),
    _Kind((".cursor/rules",), 7, (".mdc", "/rule.md"), "cursor"),
    _Kind(AGENTS_NAMES, 0),
    _Kind(_CLAUDE_NAMES, 1),
    _Kind((".claude/CLAUDE.md",), 2),
    _Kind((".claude/rules",), 4, (".md",)),
    _Kind(("CLAUDE.local.md",), 3),
)
"""What one folder may have, in the order of the prompt."""
_OWN_DEPTH = -1


@dataclass(frozen=True)
class Source:
    """One file's text."""

    label: str
    path: Path
    text: str
    reached: tuple[str, ...]
    """The files that lead to it, and then itself, spelled as permission rules see them."""
    top: str
    """The label of the file that was found by its name. It differs from `label` for an import."""
    order: tuple[int, int]
    """Its folder's depth, and its kind's place in the prompt."""
    priority: int
    importer: str = ""
    scope: Scope | None = None
    """None if it always applies."""


@dataclass(frozen=True)
class Bounds:
    """Where a workspace's instructions may lead, apart from the workspace itself."""

    home: Path | None
    opened: tuple[Path, ...] = ()
    """The folders and files that the permissions name."""
    hidden: tuple[Path, ...] = ()
    excluded: tuple[str, ...] = ()
    """Globs for the absolute paths of instruction files to leave out."""


def _is_prose(path: Path) -> bool:
    """In an imported script or Makefile, an at sign or a comment means something else."""
    return path.suffix.lower() in (".md", ".markdown", ".mdc", ".txt") or path.name in (
        "README",
        ".cursorrules",
    )


class Finder:
    """Reads instruction files for the working folder `reader.root`, and reports what it skips."""

    def __init__(self, reader: Reader, bounds: Bounds) -> None:
        self._reader, self._root, self._bounds = reader, reader.root, bounds
        chain = (self._root, *self._root.parents)
        self._top = next((folder for folder in chain if os.path.exists(folder / ".git")), self._root)

    def own(self, places: Sequence[Path]) -> Iterator[Source]:
        """The user's own files, and folders of rules. They may import from anywhere."""
        for index, place in enumerate(places):
            kind = _Kind((place.name,), index, () if place.suffix else (".md",))
            for path in self._files(place.parent, kind):
                yield from self._read(path, kind, (_OWN_DEPTH, index), self._root, None)

    def standing(self) -> Iterator[Source]:
        """Those of each folder from the repository's root, if any, down to the working folder."""
        chain = [each for each in (self._root, *self._root.parents) if each.is_relative_to(self._top)]
        for depth, folder in enumerate(reversed(chain)):
            yield from self._folder(folder, depth, folder)

    def below(self, path: str) -> Iterator[Source]:
        """Those of each subfolder on the way to `path`."""
        target = Path(os.path.realpath(self._root / path.replace("\0", "")))
        for folder in reversed((target, *target.parents)):
            if self._root in folder.parents and os.path.isdir(folder):
                yield from self._folder(folder, len(folder.parts), self._root)

    def _folder(self, folder: Path, depth: int, within: Path) -> Iterator[Source]:
        for index, kind in enumerate(_KINDS):
            for path in self._files(folder, kind):
                yield from self._read(path, kind, (depth, index), folder, within)

    def _files(self, folder: Path, kind: _Kind) -> Iterator[Path]:
        reader = self._reader
        if not (place := next(filter(reader.exists, (folder / name for name in kind.names)), None)):
            return
        if not kind.endings:
            yield place
            return
        links = len(reader.links)
        paths = list(reader.walk(place))
        # Instructions are not configuration, so a link to them protects nothing.
        del reader.links[links:]
        for path in paths:
            if path.as_posix().lower().endswith(kind.endings):
                yield path
            elif path.suffix.lower() in (".md", ".mdc", ".txt") and path.stem.lower() != "readme":
                reader.report(
                    path, f"Skipped. The name of a rule here ends with {kind.endings[0]}. Rename it."
                )

    def _read(
        self, path: Path, kind: _Kind, order: tuple[int, int], base: Path, within: Path | None
    ) -> Iterator[Source]:
        """The file, then its imports. `base` is where its globs start, and `within` bounds where it leads."""
        reader, real = self._reader, Path(os.path.realpath(path))
        if any(fnmatchcase(str(each), glob) for glob in self._bounds.excluded for each in (path, real)):
            return
        try:
            # People link these two to a Markdown file that they keep elsewhere. Not so in a subfolder.
            linkable = path.name in (*AGENTS_NAMES, *_CLAUDE_NAMES) and base == within
            self._check(real, None if linkable else within)
            text, scope = reader.markdown(path), None
            if kind.endings:
                header, text = frontmatter.split(text)
                scope = read_scope(header or "", kind.tool, self._root, base)
        except Unreadable as error:
            reader.report(path, f"Skipped. {error}", error.line)
            return
        label, text = self._label(path), markdown.without_comments(text).strip()
        first = Source(label, path, text, (reader.label(real),), label, order, kind.priority, scope=scope)
        if scope and not scope.globs:
            line = f"Read {label} when this concerns your work: {scope.description}"
            yield replace(first, text=line, scope=None)
        elif kind.tool == "copilot":
            yield first
        else:
            yield from self._with_imports(first, [base] * (kind.tool == "cursor"), within)

    def _with_imports(self, first: Source, bases: list[Path], within: Path | None) -> Iterator[Source]:
        """Breadth first, so that each file is reached by its shortest way, and once."""
        seen, waiting = set(first.reached), deque([first])
        while waiting:
            source, named = waiting.popleft(), []
            folders = [source.path.parent, Path(os.path.realpath(source.path)).parent, *bases]
            for name in markdown.mentions(source.text)[:_MAX_MENTIONS] if _is_prose(source.path) else ():
                try:
                    if not (path := self._locate(name, folders)):
                        continue
                    named.append(name)
                    if (spelled := self._reader.label(real := Path(os.path.realpath(path)))) not in seen:
                        self._check_import(source, real, within, len(seen))
                        seen.add(spelled)
                        text = self._reader.text(path)
                        text = (markdown.without_comments(text) if _is_prose(path) else text).strip()
                        found = replace(source, label=self._label(path), path=path, text=text)
                        waiting.append(
                            replace(found, reached=(*source.reached, spelled), importer=source.label)
                        )
                except Unreadable as error:
                    self._reader.report(source.path, f"Skipped the import @{name}. {error}")
            only_imports = {f"@{name}" for name in named} >= {*source.text.split()} - {"-", "*"}
            yield replace(source, text="") if only_imports else source

    def _locate(self, name: str, folders: Sequence[Path]) -> Path | None:
        bare = name.rstrip(markdown.TRAILING + "]*_").partition("#")[0]
        for each in filter(None, dict.fromkeys((name, bare))):
            if each.startswith("~/") and self._bounds.home:
                each = str(self._bounds.home / each[2:])
            for path in (Path(os.path.normpath(folder / each.replace("\0", ""))) for folder in folders):
                if self._reader.exists(path) and not os.path.isdir(path):
                    return path
        if _MEANT_AS_FILE.fullmatch(bare) and not any(os.path.isdir(folder / bare) for folder in folders):
            raise Unreadable("There is no such file. Fix the path, or put it in backquotes.")
        return None

    def _check_import(self, source: Source, real: Path, within: Path | None, count: int) -> None:
        if len(source.reached) > MAX_HOPS:
            raise Unreadable(f"Imports nest at most {MAX_HOPS} deep. Import it from {source.top}.")
        if count > MAX_IMPORTS:
            raise Unreadable(f"{source.top} may bring in at most {MAX_IMPORTS} files. Join some of them.")
        self._check(real, within)
        if within and any(
            each in real.parents and each not in self._root.parents for each in self._bounds.hidden
        ):
            raise Unreadable("It is in Podium's own data, which agents cannot use.")

    def _check(self, real: Path, within: Path | None) -> None:
        if is_secret(real.name) or real == Path(os.path.realpath(self._root / ".env")):
            raise Unreadable("That file holds secrets, which are kept from models.")
        if within and not any(map(real.is_relative_to, (within, *self._bounds.opened))):
            raise Unreadable(
                f'It leads outside the workspace. To let it, add "files__read({real})" to `allow` under '
                "[permissions]."
            )

    def _label(self, path: Path) -> str:
        home = self._bounds.home
        if path.is_relative_to(self._top) and (path.is_relative_to(self._root) or self._top != home):
            return Path(os.path.relpath(path, self._root)).as_posix()
        return f"~/{path.relative_to(home).as_posix()}" if home and home in path.parents else str(path)

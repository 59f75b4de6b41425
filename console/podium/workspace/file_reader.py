"""Reads a workspace's files, in any line ending, and notices when they change."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from podium.workspace.problems import Problem, Unreadable
from podium_servers.shared.gitignore import SKIPPED_FOLDERS
from podium_servers.shared.text_encoding import Decoded, decode_settings

MAX_FILE_BYTES = 4_000_000
MAX_FOLDERS = 5_000
_SKIPPED_FOLDERS = SKIPPED_FOLDERS - {"venv"}  # A skill may be named venv.


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text, with LF line endings and no byte-order mark."""
    return normalise(_load(path, limit).text)


def _load(path: Path, limit: int = MAX_FILE_BYTES, status: os.stat_result | None = None) -> Decoded:
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG((status := status or os.stat(path)).st_mode):
            raise Unreadable("This is not a regular file. Replace it with one.")
        with open(path, "rb", buffering=0) as file:
            # Asking for the limit at once would allocate all of it, for every file.
            data = file.read(min(status.st_size, limit) + 1)
            # Its size may have been wrong, and one read may give less than was asked.
            while len(data) != status.st_size and (more := file.read(max(0, limit + 1 - len(data)))):
                data += more
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.is_symlink():
            raise Unreadable("This link points to nothing. Fix or remove it.") from error
        raise Unreadable(f"Cannot read it: {error.strerror}. Check its path and permissions.") from error
    if len(data) > limit:
        raise Unreadable(f"The file is over {limit // 1_000_000} MB. Shorten or split it.")
    found = decode_settings(data)
    if found.is_binary:
        raise Unreadable("This is binary data, not text. Save the file as UTF-8 text.")
    if found.is_garbled:
        raise Unreadable("This text is in an encoding that Podium cannot identify. Save the file as UTF-8.")
    return found


def normalise(text: str) -> str:
    text = text.lstrip("\ufeff").rstrip("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _stamp(path: str) -> tuple[int, ...]:
    try:
        return _marks(os.stat(path))
    except (OSError, ValueError):
        return ()


def _marks(found: os.stat_result) -> tuple[int, ...]:
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


class Reader:
    """Reads a workspace's files, and records which it looked at and what problems it found."""

    def __init__(self, root: Path) -> None:
        self.root, self._prefix = root, f"{root}{os.sep}"
        self.problems: list[Problem] = []
        self.notes: list[Problem] = []
        """What was changed or left unused, and is no mistake. Only `podium doctor` shows these."""
        self.links: list[Path] = []
        """Where the linked agents, skills and flows really are."""
        self._stamps: dict[str, tuple[int, ...]] = {}

    def label(self, path: Path) -> str:
        return str(path).removeprefix(self._prefix)

    def report(self, path: Path, message: str, line: int | None = None) -> None:
        self.problems.append(Problem(self.label(path), message, line))

    def note(self, path: Path, message: str, line: int | None = None) -> None:
        self.notes.append(Problem(self.label(path), message, line))

    def exists(self, path: Path) -> bool:
        """Check for a path and watch it. A broken link counts, so that reading it reports the fault."""
        name = str(path)
        return bool(self._stamps.setdefault(name, _stamp(name))) or os.path.islink(name)

    def markdown(self, path: Path) -> str:
        """Read Markdown for a model. A link to anything else, such as a private key, is refused."""
        # Hundreds are read at launch, so a plain file is examined only once.
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                self._stamps.setdefault(str(path), _marks(status))
                return self.text(path, status)
        self.exists(path)
        if os.path.islink(path) and os.path.exists(path):
            target = path.resolve()
            if target.suffix.lower() not in (".md", ".markdown", ".mdc"):
                raise Unreadable(f"This links to {target}, which is not Markdown. Link to a .md file.")
        return self.text(path)

    def text(self, path: Path, status: os.stat_result | None = None) -> str:
        """Like `read_text`, and reports a file whose encoding had to be guessed."""
        if not (found := _load(path, status=status)).is_unicode:
            self.report(path, "This is not UTF-8, so it was read as Windows-1252. Save the file as UTF-8.")
        return normalise(found.text)

    def walk(self, top: Path) -> Iterator[Path]:
        """The files under `top`, in a stable order. Follows links, and enters each real folder once."""
        todo, seen = [top] if self.exists(top) else [], set()
        while todo:
            folder = todo.pop()
            try:
                found = os.stat(folder)
                self._stamps.setdefault(str(folder), _marks(found))
                if (found.st_dev, found.st_ino) in seen:
                    continue
                seen.add((found.st_dev, found.st_ino))
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=attrgetter("name"))
            except OSError as error:
                self.report(folder, f"Cannot list this folder: {error.strerror}. Fix or remove it.")
                continue
            if len(seen) > MAX_FOLDERS:
                self.report(top, f"Only the first {MAX_FOLDERS:,} folders were searched. Move the rest away.")
                return
            below = []
            for entry in entries:
                path = folder / entry.name
                # "._x" is a macOS resource fork, ".#x" an Emacs lock.
                if entry.name in _SKIPPED_FOLDERS or entry.name.startswith(("._", ".#")):
                    continue
                if entry.is_symlink():
                    if not os.path.exists(path):
                        self.exists(path)
                        self.report(path, "This link points to nothing. Fix or remove it.")
                        continue
                    self.links.append(path.resolve())
                if entry.is_dir():
                    below.append(path)
                else:
                    yield path
            todo += reversed(below)

    def changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in list(self._stamps.items()))

"""Project files as passages: which files to read, and where to cut them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.policy import Policy
from podium.core.text import clean, redact
from podium.memory.file_stamps import UNREAD, file_stamp
from podium.memory.items import IndexReport, Progress
from podium.memory.store import Store
from podium_servers.errors import Refused
from podium_servers.shared import documents
from podium_servers.shared.gitignore import SKIPPED_FOLDERS, inherited
from podium_servers.shared.text_encoding import decode

MAX_BYTES = 2_000_000
PASSAGE = 800
"""In UTF-8 bytes, which track tokens across scripts better than characters do."""
_NEVER = SKIPPED_FOLDERS | {".ssh", ".aws"}
_SECRET = re.compile(
    r"\.env(\..*|rc)?|.*\.(env|pem|key|p12|pfx|tfstate(\.backup)?)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(netrc|npmrc|pypirc|pgpass|mcp\.json)|(\.git-)?credentials(\.json)?",
    re.I,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}")
_HEADING = re.compile(r"#{1,6} |(async def|def|class|func|function|fn) ")


class Skipped(Exception):
    """A file is not indexed. The message says why."""


@dataclass(frozen=True)
class FileIndexer:
    store: Store
    root: Path
    secrets: Collection[str] = ()
    deny: Collection[str] = ()
    place: str = ""
    """Names this copy of the files, where several machines share the store."""

    def index(self, given: str | Path, progress: Progress | None) -> IndexReport:
        """Read what is new or changed under a path, and drop what is gone."""
        store, root = self.store, self.root
        top = Path(os.path.realpath(root / os.path.expanduser(given)))
        stamps = {path: stamp for path, stamp in store.stamps().items() if (root / path).is_relative_to(top)}
        if not os.path.exists(top) and not stamps:
            raise UsageError(f"Cannot index {given}: there is no such file or folder.")
        files = list(_walk(top, root)) if top.is_dir() else [top] * top.exists()
        if not files and not stamps:
            raise UsageError(
                f"There is nothing to index in {given}: it is empty, or .gitignore leaves it all out."
            )
        counts: Counter[str] = Counter()
        reasons: dict[str, str] = {}
        for done, path in enumerate(files, 1):
            name = clean((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())
            try:
                self._check_rules(name)
                if stamps.get(name) == (stamp := file_stamp(path, self.place)):
                    counts["unchanged"] += 1
                else:
                    counts["chunks"] += store.put_file(name, stamp, self._read(path, name))
                    counts["files"] += 1
                stamps.pop(name, None)
            except Skipped as why:
                reasons[name] = str(why)
            if progress:
                progress(done, len(files), "read")
        for gone in stamps:
            store.put_file(gone, None, [])
        if stamps:
            store.scrub()
        return IndexReport(
            counts["files"], counts["unchanged"], len(stamps), len(reasons), counts["chunks"], reasons
        )

    def read_again(self, name: str) -> None:
        """Bring one indexed file up to date. One that cannot be read has no passages until it changes."""
        path = self.root / name
        stamp = file_stamp(path, self.place)
        try:
            self._check_rules(name)
            found = self._read(path, name)
        except Skipped:
            # The mark keeps `index` from taking the file for unchanged.
            found, stamp = [], UNREAD + stamp
        self.store.put_file(name, stamp, found)

    @cached_property
    def _policy(self) -> Policy:
        return Policy(deny=self.deny)

    def _check_rules(self, name: str) -> None:
        verdict = self._policy.judge("files__read", name, default="allow")
        if verdict.action == "deny":
            raise Skipped(f"the rule {verdict.rule} denies it to agents")

    def _read(self, path: Path, name: str) -> list[tuple[str, str]]:
        """The file's passages, each with its source."""
        data = _bytes(path)
        if parts := _parts(data, path.name):
            texts = [(", ".join(filter(None, (name, clean(part.label)))), part.text) for part in parts]
        else:
            texts = [("", _text(data))]
        if any(_PRIVATE_KEY.search(text) for _, text in texts):
            raise Skipped("it holds a private key")
        return [
            (source or f"{name}:{line}", passage)
            for source, text in texts
            for line, passage in passages(redact(clean(text), self.secrets))
        ]


def passages(text: str) -> list[tuple[int, str]]:
    """Each with its line number. Cuts fall at headings and blank lines, so an edit moves few of them."""
    found: list[tuple[int, str]] = []
    lines: list[str] = []
    first = size = 0
    for number, line in _pieces(text):
        length = len(line.encode())
        blank = not line.strip()
        if lines and (
            size + length > PASSAGE
            or (blank and size > PASSAGE // 2)
            or (size > PASSAGE // 8 and _HEADING.match(line))
        ):
            found.append((first, "".join(lines).rstrip()))
            lines, size = [], 0
        if lines or not blank:
            first = first if lines else number
            lines.append(line)
            size += length
    return [*found, (first, "".join(lines).rstrip())] if lines else found


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        width = PASSAGE - 1 if line.isascii() else PASSAGE // 3
        start = 0
        while len(line) - start > width:
            cut = line.rfind(" ", start + width // 2, start + width) + 1 or start + width
            yield number, line[start:cut]
            start = cut
        yield number, line[start:] + "\n"


def _bytes(path: Path) -> bytes:
    if _SECRET.fullmatch(path.name):
        raise Skipped("it may hold secrets")
    try:
        if path.resolve() != path or not path.is_file():
            raise Skipped("it is a link, or not a regular file")
        if documents.kind_of(path.name) in (None, "image"):
            _check_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(documents.MAX_BYTES + 1)
    except (OSError, RuntimeError) as error:
        raise Skipped(f"it cannot be read ({getattr(error, 'strerror', error)})") from error


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Skipped(f"it is over {MAX_BYTES // 1_000_000} MB")


def _parts(data: bytes, name: str) -> list[documents.Part]:
    """A document's pages, sheets or sections. Empty for a plain file."""
    kind = documents.kind_of(name, data)
    if kind == "image":
        raise Skipped("it is not text")
    if kind is None:
        return []
    try:
        parts = [part for part in documents.read_document(data, name, kind).parts if part.text.strip()]
    except Refused as error:
        # Text under a document's name, such as an export called .xls.
        if kind in ("notebook", "word", "excel") and b"\0" not in data:
            return []
        raise Skipped(str(error).rstrip(".")) from error
    if not parts:
        raise Skipped("it has no text; a scan needs text recognition first")
    return parts


def _text(data: bytes) -> str:
    _check_size(len(data))
    found = decode(data)
    if found.is_binary:
        raise Skipped("it is not text")
    if found.is_garbled:
        raise Skipped("it is not UTF-8; if it is text, save it as UTF-8")
    return found.text


def _walk(top: Path, root: Path) -> Iterator[Path]:
    base = next((folder for folder in (top, *top.parents) if (folder / ".git").exists()), root)
    folders = [(top, inherited(base, top))]
    while folders:
        folder, rules = folders.pop()
        rules = rules.entering(folder)
        try:
            paths = sorted(folder.iterdir())
        except OSError:
            continue
        for path in paths:
            inside = os.path.isdir(path) and not os.path.islink(path)
            if path.name in _NEVER or path.name == ".gitignore" or rules.ignores(str(path) + "/" * inside):
                continue
            if inside:
                folders.append((path, rules))
            else:
                yield path

"""Project files as passages: which files to read, and where to cut them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.policy import Policy
from podium.core.text import clean, redact
from podium.memory.items import IndexReport, Progress
from podium.memory.store import Store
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


def index(
    store: Store,
    root: Path,
    given: str | Path,
    progress: Progress | None,
    secrets: Collection[str] = (),
    deny: Collection[str] = (),
) -> IndexReport:
    top = Path(os.path.realpath(root / os.path.expanduser(given)))

    def name(path: Path) -> str:
        return clean((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())

    stamps = {path: stamp for path, stamp in store.stamps().items() if (root / path).is_relative_to(top)}
    if not os.path.exists(top) and not stamps:
        raise UsageError(f"Cannot index {given}: there is no such file or folder.")
    files = list(_walk(top, root)) if top.is_dir() else [top] * top.exists()
    if not files and not stamps:
        raise UsageError(
            f"There is nothing to index in {given}: it is empty, or .gitignore leaves it all out."
        )
    policy = Policy(deny=deny)
    counts: Counter[str] = Counter()
    reasons: dict[str, str] = {}
    for done, path in enumerate(files, 1):
        stamp = _stamp(path)
        verdict = policy.judge("files__read", name(path), default="allow")
        if verdict.action == "deny":
            reasons[name(path)] = f"the rule {verdict.rule} denies it to agents"
        elif stamp and stamps.get(name(path)) == stamp:
            counts["unchanged"] += 1
            del stamps[name(path)]
        elif not stamp or (text := _read(path)) is None:
            reasons[name(path)] = _why_skipped(path)
        elif _PRIVATE_KEY.search(text):
            reasons[name(path)] = "it holds a private key"
        else:
            counts["files"] += 1
            counts["chunks"] += store.put_file(name(path), stamp, passages(redact(text, secrets)))
            stamps.pop(name(path), None)
        if progress:
            progress(done, len(files), "read")
    for gone in stamps:
        store.put_file(gone, None, [])
    if stamps:
        store.scrub()
    return IndexReport(
        counts["files"], counts["unchanged"], len(stamps), len(reasons), counts["chunks"], reasons
    )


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


def _stamp(path: Path) -> str | None:
    """None for a file that is never read."""
    try:
        if _SECRET.fullmatch(path.name) or path.is_symlink() or not path.is_file():
            return None
        stat = path.stat()
    except OSError:
        return None
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" if stat.st_size <= MAX_BYTES else None


def _why_skipped(path: Path) -> str:
    if _SECRET.fullmatch(path.name):
        return "it may hold secrets"
    try:
        if path.is_symlink() or not path.is_file():
            return "it is a link, or not a regular file"
        if path.stat().st_size > MAX_BYTES:
            return f"it is over {MAX_BYTES // 1_000_000} MB"
        with path.open("rb") as file:
            binary = b"\0" in file.read()
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    return "it is not text" if binary else "it is not UTF-8; if it is text, save it as UTF-8"


def _read(path: Path) -> str | None:
    try:
        found = decode(path.read_bytes())
    except OSError:
        return None
    return None if found.is_binary or found.is_garbled else found.text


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

"""Read, list and search."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import regex
from pathspec import GitIgnoreSpec

from podium_servers.errors import Refused
from podium_servers.files import disk
from podium_servers.files.confine import Bounds, Located, is_secret
from podium_servers.files.text import Document, lines
from podium_servers.files.walk import walk
from podium_servers.result import Result

MAX_PAGE_CHARS = 500_000
MAX_ENTRIES = 1_000
MAX_MATCHES = 200
MAX_MATCH_CHARS = 300
WALK_SECONDS = 20.0
_PASSED_OVER = "[Files that a permission rule keeps from being read were not searched.]"


def _document(target: Located) -> Document:
    if (data := disk.load(target.real, target.shown)) is None:
        raise Refused(f"{target.shown} does not exist. List its folder to see what does.")
    return Document.load(data, target.shown)


def read(target: Located, offset: int, limit: int) -> Result:
    if offset < 0 or limit < 1:
        raise Refused("`offset` is a line number from 1, and `limit` a count of at least 1.")
    document = _document(target)
    every, first = lines(document.text), max(offset - 1, 0)
    if first and first >= len(every):
        raise Refused(f"{target.shown} has only {len(every)} lines.")
    page, size, cuts = list[str](), 0, list[str]()
    for line in every[first : first + limit]:
        size += len(line)
        if page and size > MAX_PAGE_CHARS:
            break
        page.append(line[:MAX_PAGE_CHARS])
        if len(line) > MAX_PAGE_CHARS:
            cuts.append(f"[Line cut at {MAX_PAGE_CHARS:,} characters. Use the shell for the rest of it.]")
    if (last := first + len(page)) < len(every):
        cuts.append(f"[Lines {first + 1}-{last} of {len(every)}. Read on with offset={last + 1}.]")
    guessed = (
        "[This file is not UTF-8. It is shown as Windows-1252, so characters outside ASCII may be wrong.]"
    )
    text = "".join(page)
    return Result("\n".join([text, *[guessed] * (not document.is_unicode), *cuts]), text, "\n".join(cuts))


def _alternatives(glob: str) -> list[str]:
    """`*.{js,ts}` as two patterns: gitignore syntax has no braces."""
    pending, plain = [glob], list[str]()
    while pending:
        if len(pending) + len(plain) > 100:
            raise ValueError("too many alternatives")
        item = pending.pop()
        if braces := re.search(r"\{([^{}]*)\}", item):
            pending += [item[: braces.start()] + one + item[braces.end() :] for one in braces[1].split(",")]
        else:
            plain.append(item)
    return plain


def _entries(
    bounds: Bounds, start: Located, glob: str, deadline: float, *, deep: bool
) -> Iterator[tuple[Path, bool]]:
    try:
        spec = GitIgnoreSpec.from_lines(_alternatives(glob.removeprefix("./")))
    except (ValueError, re.error) as error:
        raise Refused(f"{glob} is not a usable glob ({error}). Try one like *.py or src/**/*.ts.") from error
    top = os.path.join(start.real, "")
    for path, is_folder in walk(bounds, start.real, deadline, deep=deep):
        names = (str(path).removeprefix(top), bounds.show(path)) if glob else ()
        if not glob or any(spec.match_file(name + "/" * is_folder) for name in names):
            yield path, is_folder


def listing(bounds: Bounds, start: Located, glob: str) -> Result:
    if os.path.isfile(start.real):
        return Result(start.shown)
    found, notes = list[str](), []
    try:
        for path, is_folder in _entries(
            bounds, start, glob, time.monotonic() + WALK_SECONDS, deep=bool(glob)
        ):
            if len(found) == MAX_ENTRIES:
                notes = [f"[Stopped at {MAX_ENTRIES} entries. Narrow the path or the glob.]"]
                break
            found.append(bounds.show(path) + "/" * is_folder)
    except TimeoutError:
        notes = [f"[Stopped after {WALK_SECONDS:g} s. Narrow the path.]"]
    found.sort()
    text = "\n".join(found + notes) or ("No files match." if glob else "The folder is empty.")
    return Result(text, "\n".join(found), "".join(notes))


def _searchable(
    bounds: Bounds, start: Located, glob: str, deadline: float, closed: Sequence[str], notes: list[str]
) -> Iterator[tuple[str, str]]:
    if not os.path.isdir(start.real):
        yield start.shown, _document(start).text
        return
    keys = Path(os.path.realpath(bounds.root / ".env"))
    for path, is_folder in _entries(bounds, start, glob, deadline, deep=True):
        if is_folder or is_secret(path.name) or path == keys:
            continue
        shown = bounds.show(path)
        if any(fnmatchcase(shown.lower() + end, each) for each in closed for end in ("", "/")):
            notes += [] if _PASSED_OVER in notes else [_PASSED_OVER]
            continue
        try:
            if path.lstat().st_size > disk.MAX_FILE_BYTES and len(notes) < 5:
                notes.append(f"[{shown} is too large and was not searched.]")
            yield shown, _document(Located(path, shown, False)).text
        except (Refused, OSError):
            continue


def _matching_lines(pattern: regex.Pattern[str], text: str, deadline: float) -> Iterator[tuple[int, str]]:
    position, counted, number = 0, 0, 1
    while position < len(text):
        left = max(deadline - time.monotonic(), 0.001)
        match = pattern.search(text, position, timeout=left, concurrent=True)
        if not match or (begin := text.rfind("\n", 0, match.start()) + 1) == len(text):
            return
        end = len(text) if (end := text.find("\n", match.start())) < 0 else end
        number += text.count("\n", counted, begin)
        low = begin if end - begin <= MAX_MATCH_CHARS else max(begin, match.start() - MAX_MATCH_CHARS // 3)
        high = min(end, low + MAX_MATCH_CHARS)
        yield number, "…" * (low > begin) + text[low:high] + "…" * (high < end)
        counted, position = begin, end + 1


def search(bounds: Bounds, start: Located, pattern: str, glob: str, closed: Sequence[str] = ()) -> Result:
    if not pattern:
        raise Refused("`pattern` is empty. Give the text or regular expression to find.")
    found, notes, cuts = list[str](), list[str](), list[str]()
    try:
        # `regex` unrolls counted repeats in memory, before any timeout applies.
        if re.search(r"\{\d{5,}", pattern):
            raise regex.error("a repeat count is too large")
        compiled = regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        compiled = regex.compile(regex.escape(pattern))
        notes.append(f"[Not a valid regular expression ({error}), so it was searched as plain text.]")
    deadline = time.monotonic() + WALK_SECONDS
    hits = (
        f"{shown}:{number}:{line}"
        for shown, text in _searchable(bounds, start, glob, deadline, closed, notes)
        for number, line in _matching_lines(compiled, text.replace("\r\n", "\n"), deadline)
    )
    try:
        for hit in hits:
            if len(found) == MAX_MATCHES:
                cuts.append(f"[Stopped at {MAX_MATCHES} matches. Narrow the pattern, path or glob.]")
                break
            found.append(hit)
    except TimeoutError:
        cuts.append(f"[Stopped after {WALK_SECONDS:g} s. Simplify the pattern or narrow the path.]")
    return Result("\n".join((found or ["No matches."]) + notes + cuts), "\n".join(found), "".join(cuts))

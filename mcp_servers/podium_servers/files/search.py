"""Finding lines in files."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import translate
from itertools import islice
from pathlib import Path

import regex

from podium_servers.errors import Refused
from podium_servers.files import disk, ripgrep
from podium_servers.files.confine import Bounds, Located, is_git, is_secret
from podium_servers.files.finding import files_under, matching, missing, prefix
from podium_servers.files.reading import as_document
from podium_servers.files.text import Document, lines
from podium_servers.result import Result
from podium_servers.shared.file_listing import shallow_first

MAX_MATCHES = 200
MAX_MATCH_CHARS = 300
MAX_CONTEXT = 50
SECONDS = 20.0
_NOTE_CHARS = 1_000
_PASSED_OVER = "[Files that a permission rule keeps from being read were not searched.]"


def search(
    bounds: Bounds,
    start: Located,
    pattern: str,
    glob: str,
    context: int = 0,
    closed: Sequence[str] = (),
    room: int | None = None,
) -> Result:
    """`closed` are globs for the files that must not be read. `room` limits the characters for a model."""
    if not pattern:
        raise Refused("`pattern` is empty. Give the text or regular expression to find.")
    if context < 0:
        raise Refused(f"`context` must be from 0 to {MAX_CONTEXT} lines.")
    notes, deadline = list[str](), time.monotonic() + SECONDS
    if context > MAX_CONTEXT:
        context = MAX_CONTEXT
        notes.append(f"[Context stops at {MAX_CONTEXT} lines. Read the file for more.]")
    compiled = _compile(pattern, notes)
    if os.path.isdir(start.real):
        texts = _texts(bounds, start, compiled.pattern, glob, closed, deadline, notes)
    elif (data := disk.load(start.real, start.shown)) is None:
        raise missing(bounds, start)
    else:
        document = as_document(data, start.shown, for_model=room is not None)
        texts = iter([(start.shown, (document or Document.load(data, start.shown)).text)])
    found, size, cut = list[str](), 0, ""
    try:
        for block in (each for text in texts for each in _blocks(compiled, *text, context, deadline)):
            size += len(block) + 1
            if len(found) == MAX_MATCHES or (found and room and size > room - _NOTE_CHARS):
                cut = f"[Stopped at {len(found)} matches. Narrow the pattern, path or glob.]"
                break
            found.append(block)
    except TimeoutError:
        cut = f"[Stopped after {SECONDS:g} s. Simplify the pattern or narrow the path.]"
    output = "\n".join(found).removeprefix("--\n")
    return Result("\n".join(filter(None, (output or "No matches.", *notes, cut))), output, cut)


def _compile(pattern: str, notes: list[str]) -> regex.Pattern[str]:
    try:
        # `regex` unrolls counted repeats in memory, before any timeout applies.
        if re.search(r"\{\d{5,}", pattern):
            raise regex.error("a repeat count is too large")
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        notes.append(f"[Not a valid regular expression ({error}), so it was searched as plain text.]")
        return regex.compile(regex.escape(pattern))


def _texts(
    bounds: Bounds,
    start: Located,
    pattern: str,
    glob: str,
    closed: Sequence[str],
    deadline: float,
    notes: list[str],
) -> Iterator[tuple[str, str]]:
    """The name and text of each file under `start` that may be read and may match."""
    above, keys = prefix(start), Path(os.path.realpath(bounds.root / ".env"))
    with ripgrep.ruling_out(pattern, start.real, deadline) as remaining:
        paths = every = files_under(bounds, start, deadline)
        if closed:
            # The note must not depend on what the closed files hold, so they go before ripgrep is heard.
            caught = re.compile("|".join(map(translate, closed))).match
            names = ((path, (above + path).lower()) for path in paths)
            shut = {path for path, name in names if caught(name) or caught(f"{name}/")}
            notes += [_PASSED_OVER] * any(matching(glob, start, shut, every) if glob else shut)
            paths = [path for path in paths if path not in shut]
        paths = remaining(paths)
    for path in sorted(matching(glob, start, paths, every) if glob else paths, key=shallow_first):
        if time.monotonic() > deadline:
            raise TimeoutError
        real, shown = start.real / path, above + path
        if is_secret(real.name) or real == keys or any(map(is_git, path.split("/"))) or bounds.hides(real):
            continue
        try:
            if real.lstat().st_size > disk.MAX_FILE_BYTES and len(notes) < 5:
                notes.append(f"[{shown} is too large and was not searched.]")
            file = Document.load(disk.load(real, shown) or b"", shown)
        except (Refused, OSError):
            continue
        if not file.encoding.startswith("utf_32"):  # Ripgrep cannot read it.
            yield shown, file.text


def _blocks(
    pattern: regex.Pattern[str], shown: str, text: str, context: int, deadline: float
) -> Iterator[str]:
    """Each matching line with the lines around it, as grep prints them. No line is given twice."""
    text = text.replace("\r\n", "\n")
    hits = dict(islice(_matching_lines(pattern, text, deadline), MAX_MATCHES + 1))
    every, printed = lines(text) if hits and context else [], 0

    def beside(number: int) -> str:
        line = every[number - 1].removesuffix("\n")
        return f"{shown}-{number}-{line[:MAX_MATCH_CHARS]}{'…' * (len(line) > MAX_MATCH_CHARS)}"

    for number, following in zip(hits, [*hits, len(every) + 1][1:], strict=True):
        first, last = max(number - context, printed + 1), min(number + context, following - 1)
        gap = ["--"] * bool(context and (not printed or first > printed + 1))
        before, after = map(beside, range(first, number)), map(beside, range(number + 1, last + 1))
        yield "\n".join([*gap, *before, f"{shown}:{number}:{hits[number]}", *after])
        printed = max(last, number)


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

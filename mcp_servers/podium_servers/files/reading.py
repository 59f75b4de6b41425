"""Reading a file a page at a time."""

import re
from dataclasses import replace
from functools import lru_cache

from podium_servers.errors import Refused
from podium_servers.files import disk
from podium_servers.files.confine import Bounds, Located
from podium_servers.files.finding import missing
from podium_servers.files.text import Document, lines
from podium_servers.result import Result
from podium_servers.shared import documents

MAX_PAGE_CHARS = 500_000
MAX_PICTURES = 4
_NOTE_CHARS = 400
_GUESSED = "[This file is not UTF-8. It is shown as Windows-1252, so characters outside ASCII may be wrong.]"
_NUMBERED = re.compile(r"^(\d+)\t(.*)$", re.MULTILINE)
_READ_ON = re.compile(
    r"^\[Lines \d+-\d+ of (\d+)\. Read on with offset=\d+(, column=\d+)?\.\]$", re.MULTILINE
)

# Each page of a long document would otherwise parse all of it again.
_read_document = lru_cache(maxsize=2)(documents.read_document)


def as_document(data: bytes, shown: str, *, for_model: bool = True) -> documents.Document | None:
    """None for a file that is read as text: HTML, which is source code, and for a program a notebook."""
    kind = documents.kind_of(shown, data)
    if kind is None or kind == "html" or (kind == "notebook" and not for_model):
        return None
    try:
        return _read_document(data, shown, kind)
    except Refused:
        # Text under a document's name, such as an export called .xls or a notebook with a merge conflict.
        if kind in ("notebook", "word", "excel") and data and b"\0" not in data and data[:2] != b"PK":
            return None
        raise


def shown_text(data: bytes, shown: str) -> str:
    """The whole text of a file as a model reads it."""
    document = as_document(data, shown)
    return document.text if document else Document.load(data, shown).text


def read(bounds: Bounds, target: Located, offset: int, limit: int, column: int, room: int | None) -> Result:
    """`room` is the number of characters that a model can be given at once, or None for a program."""
    if offset < 0 or limit < 1 or column < 0:
        raise Refused("`offset` is a line number from 1, `limit` a count of at least 1, and `column` from 1.")
    if (data := disk.load(target.real, target.shown)) is None:
        raise missing(bounds, target)
    first, notes, drawn = max(offset - 1, 0), list[str](), dict[int, documents.Part]()
    if document := as_document(data, target.shown, for_model=room is not None):
        every = list[str]()
        for part in document.parts:
            if part.picture and len(every) >= first:
                drawn[len(every)] = part
            every += lines(part.shown)
        if len(drawn) > MAX_PICTURES:
            limit = min(limit, list(drawn)[MAX_PICTURES] - first)
    else:
        file = Document.load(data, target.shown)
        every, notes = lines(file.text), [_GUESSED] * (not file.is_unicode)
    if first and first >= len(every):
        raise Refused(f"{target.shown} has only {len(every)} lines.")
    skipped = max(column - 1, 0)
    if skipped and not (every and skipped < len(every[first])):
        raise Refused(f"Line {first + 1} of {target.shown} ends before column {column}.")
    if skipped:
        every[first] = every[first][skipped:]
    if room is None:
        result, last = _plain(every, first, limit, notes)
    else:
        result, last = _numbered(every, first, limit, skipped, room - _NOTE_CHARS, notes)
    pictures = tuple(part.picture() for line, part in drawn.items() if line < last and part.picture)
    if document and document.kind == "image":
        return Result(document.text.strip(), pictures=pictures)
    return replace(result, pictures=pictures)


def _read_on(first: int, last: int, total: int, where: str = "") -> str:
    return f"[Lines {first + 1}-{last} of {total}. Read on with {where or f'offset={last + 1}'}.]"


def _plain(every: list[str], first: int, limit: int, notes: list[str]) -> tuple[Result, int]:
    page, size, cuts = list[str](), 0, list[str]()
    for line in every[first : first + limit]:
        size += len(line)
        if page and size > MAX_PAGE_CHARS:
            break
        page.append(line[:MAX_PAGE_CHARS])
        if len(line) > MAX_PAGE_CHARS:
            cuts.append(f"[Line cut at {MAX_PAGE_CHARS:,} characters. Use the shell for the rest of it.]")
    if (last := first + len(page)) < len(every):
        cuts.append(_read_on(first, last, len(every)))
    text = "".join(page)
    return Result("\n".join([text, *notes, *cuts]), text, "\n".join(cuts)), last


def _numbered(
    every: list[str], first: int, limit: int, skipped: int, room: int, notes: list[str]
) -> tuple[Result, int]:
    page, size, where = list[str](), 0, ""
    for number, line in enumerate(every[first : first + limit], first + 1):
        line = line.removesuffix("\n").removesuffix("\r")
        size += len(str(number)) + len(line) + 2
        if page and size > room:
            break
        page.append(f"{number}\t{line[:room]}")
        if len(line) > room:
            where = f"offset={number}, column={skipped + room + 1}"
    last = first + len(page)
    cut = _read_on(first, last, len(every), where) if where or last < len(every) else ""
    return Result("\n".join(filter(None, (*page, *notes, cut))) or "[The file is empty.]", cut=cut), last


def parse_page(text: str) -> tuple[dict[int, str], int, bool]:
    """From a model's page: its lines by number, the file's length in lines, and whether a line was cut."""
    found = {int(number): line for number, line in _NUMBERED.findall(text)}
    footer = _READ_ON.search(text)
    return found, int(footer[1]) if footer else max(found, default=0), bool(footer and footer[2])

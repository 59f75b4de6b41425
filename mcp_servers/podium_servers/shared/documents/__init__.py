"""Reads images, PDF, Word, Excel, notebooks and HTML. Each reader's library is imported on first use."""

import importlib
import os
import time

from podium_servers.errors import Refused
from podium_servers.shared.documents.model import MAX_BYTES, Document, Kind, Part, Picture

__all__ = ["MAX_BYTES", "Document", "Kind", "Part", "Picture", "kind_of", "read_document"]

MAX_CHARS = 10_000_000
SECONDS = 30.0
_SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif"), "image"),
    **dict.fromkeys((".docx", ".docm", ".dotx", ".doc"), "word"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xltx", ".xls"), "excel"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
    ".ipynb": "notebook",
}
_SIGNATURES: dict[bytes, Kind] = {b"%PDF-": "pdf", b"\x89PNG\r\n": "image", b"\xff\xd8\xff": "image"}
_NAMES = {"pdf": "PDF", "word": "Word document", "excel": "Excel workbook", "html": "HTML page"}


def kind_of(name: str, data: bytes = b"") -> Kind | None:
    """The kind of document, by its first bytes or else its name. None means plain text or an unknown kind."""
    signed = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    return signed or _SUFFIXES.get(os.path.splitext(name)[1].lower())


def read_document(data: bytes, name: str, kind: Kind) -> Document:
    """Read a document of that kind. It blocks, so call it off the event loop.

    Raises `Refused`, with a message about `name`, if the document is damaged, encrypted or too large.
    """
    if len(data) > MAX_BYTES:
        raise Refused(f"{name} is over the limit of {MAX_BYTES >> 20} MiB. Split it into smaller files.")
    if not data:
        raise Refused(f"{name} is empty (0 bytes). Save or download it again.")
    reader = importlib.import_module(f"{__name__}.{kind}")
    parts, size, deadline = list[Part](), 0, time.monotonic() + SECONDS
    try:
        for part in reader.parts(data, name):
            parts.append(part)
            if (size := size + len(part.text)) > MAX_CHARS:
                raise Refused(f"{name} has over {MAX_CHARS:,} characters of text. Split it up.")
            if time.monotonic() > deadline:
                raise Refused(f"{name} takes over {SECONDS:g} s to read. Split it up.")
    except Refused:
        raise
    except Exception as error:  # Parsers raise errors of any type on a damaged file.
        raise Refused(
            f"{name} is damaged, or is not a real {_NAMES.get(kind, kind)} "
            f"({str(error)[:120].rstrip('.') or type(error).__name__}). Save or download it again."
        ) from error
    return Document(kind, tuple(parts))

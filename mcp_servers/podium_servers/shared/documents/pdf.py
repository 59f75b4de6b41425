"""PDF files, a part for each page."""

import threading
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import pypdfium2

from podium_servers.errors import Refused
from podium_servers.shared.documents.model import Part, Picture

MAX_PAGES = 5_000
_DRAWN_SIDE = 1_600
_LOCKED = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
_pdfium = threading.Lock()
"""PDFium may be used by only one thread at a time."""


def parts(data: bytes, name: str) -> Iterator[Part]:
    with _pdfium:
        try:
            document = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in _LOCKED:
                raise Refused(f"{name} is encrypted. Save a copy without the password.") from error
            raise
        count = len(document)
    try:
        if count > MAX_PAGES:
            raise Refused(f"{name} has {count:,} pages; the limit is {MAX_PAGES:,}. Split it up.")
        for index in range(count):
            with _pdfium, closing(document[index]) as page, closing(page.get_textpage()) as content:
                # PDFium marks a hyphen at which a word was broken with one of these.
                text = content.get_text_range().replace("\ufffe", "-").replace("\x02", "-")
            label, text = f"page {index + 1}", "\n".join(text.splitlines()).strip()
            if text:
                yield Part(label, text)
            else:
                yield Part(label, "", "no text; a scan or a drawing", partial(_draw, data, name, index))
    finally:
        with _pdfium:
            document.close()


def _draw(data: bytes, name: str, index: int) -> Picture:
    from podium_servers.shared.documents.image import fitted

    try:
        with _pdfium, closing(pypdfium2.PdfDocument(data)) as document, closing(document[index]) as page:
            scale = _DRAWN_SIDE / max(page.get_size())
            with closing(page.render(scale=scale)) as bitmap:
                return fitted(bitmap.to_pil())
    except (pypdfium2.PdfiumError, ValueError) as error:
        raise Refused(f"Page {index + 1} of {name} is damaged and cannot be drawn.") from error

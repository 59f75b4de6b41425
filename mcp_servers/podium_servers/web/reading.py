"""A downloaded page as text. Slow to import and to run: call it off the loop."""

import codecs
import contextlib

import trafilatura
from charset_normalizer.utils import any_specified_encoding

from podium_servers.errors import Refused
from podium_servers.shared.text_encoding import decode
from podium_servers.web.download import MAX_BYTES, Page

MAX_EXTRACTED_CHARS = 2_000_000
"""Longer HTML is only stripped of its tags: finding the main text takes more than linear time."""
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "toml", "x-sh", "octet-stream")
# Pages that declare these are written for browsers, which read each as its larger successor.
_AS_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}


def _decode(page: Page) -> str:
    """Use the encoding that the response or the page declares, as a browser does."""
    in_markup = any_specified_encoding(page.body) if page.media_type.endswith(("html", "xml")) else None
    with contextlib.suppress(LookupError, ValueError):
        name = codecs.lookup(page.charset or in_markup or "").name
        return page.body.decode(_AS_BROWSERS.get(name, name), "replace").removeprefix("\ufeff")
    if (found := decode(page.body)).is_binary:
        raise Refused(f"{page.url} is binary data, which cannot be read as text.")
    return found.text


def readable(page: Page) -> str:
    kind = page.media_type
    if kind and not kind.startswith("text/") and not kind.endswith(_TEXT_ENDINGS):
        raise Refused(f"{page.url} is {kind}, which cannot be read as text.")
    text = _decode(page)
    if "html" in kind or (not kind and text.lstrip().startswith("<")):
        text = _from_html(text, page.url)
    if not text.strip():
        raise Refused(f"{page.url} has no readable text. It may need JavaScript.")
    return text + (f"\n[Only the first {MAX_BYTES >> 20} MiB were downloaded.]" if page.cut else "")


def _from_html(html: str, url: str) -> str:
    tree = trafilatura.load_html(html if "<html" in html[:5000].lower() else f"<html>{html}</html>")
    if tree is None:
        return ""
    title = " ".join((tree.findtext(".//title") or "").split())
    text = None
    if len(html) <= MAX_EXTRACTED_CHARS:
        tree.make_links_absolute(url, handle_failures="discard")
        text = trafilatura.extract(tree, output_format="markdown", include_links=True, favor_recall=True)
    text = text or trafilatura.html2txt(tree)
    return f"# {title}\n\n{text}" if text and title and title not in text[:200] else text

"""A downloaded page as text. Slow to import and to run: call it off the loop."""

import copy

import trafilatura
from lxml.html import HtmlElement, tostring  # type: ignore[import-untyped]

from podium_servers.errors import Refused
from podium_servers.shared.documents import read_document
from podium_servers.shared.documents.html import markdown
from podium_servers.shared.text_encoding import decode, decode_markup
from podium_servers.web.download import MAX_BYTES, Page

MAX_EXTRACTED_CHARS = 2_000_000
"""Longer HTML is only stripped of its tags: finding the main text takes more than linear time."""
_MARK = "Table number {} of this page stands here, and is put back after the main text has been found."
# Not those that lay out the page or hold a menu.
_DATA_TABLES = (
    ".//table[count(.//tr) > 1 and .//tr[count(td | th) > 1] and not(.//table | .//h1 | .//h2 | .//pre)"
    " and not(ancestor::nav | ancestor::footer | ancestor::aside)"
    " and not(ancestor-or-self::*[@role='navigation']) and not(@role='presentation')]"
)
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "toml", "x-sh", "octet-stream")


def _decode(page: Page) -> str:
    declares = page.charset or page.media_type.endswith(("html", "xml"))
    text = decode_markup(page.body, page.charset) if declares else decode(page.body).text
    if "\0" in text and not page.charset:
        raise Refused(f"{page.url} is binary data, which cannot be read as text.")
    return text


def _from_pdf(page: Page) -> str:
    if page.cut:
        raise Refused(f"{page.url} is a PDF over the download limit of {MAX_BYTES >> 20} MiB.")
    document = read_document(page.body, page.url, "pdf")
    if not any(part.text for part in document.parts):
        raise Refused(f"{page.url} is a PDF of pictures, with no text. Download it and read it as a file.")
    return document.text


def readable(page: Page) -> str:
    kind = page.media_type
    if kind == "application/pdf" or page.body.startswith(b"%PDF-"):
        return _from_pdf(page)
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
        text = _main_text(tree)
    text = text or trafilatura.html2txt(tree)
    return f"# {title}\n\n{text}" if text and title and title not in text[:200] else text


def _main_text(page: HtmlElement) -> str | None:
    """The article as Markdown. Its tables are set aside meanwhile, as those rich in links pass for menus."""
    tree, tables = copy.deepcopy(page), list[str]()
    for table in tree.xpath(_DATA_TABLES):
        mark = tree.makeelement("p")
        mark.text, mark.tail = _MARK.format(len(tables)), table.tail
        tables.append(markdown(tostring(table, encoding="unicode", with_tail=False)))
        # A figure is dropped whole, with whatever is in it.
        for figure in table.iterancestors("figure"):
            figure.tag = "div"
        table.getparent().replace(table, mark)
    text = trafilatura.extract(tree, output_format="markdown", include_links=True, favor_recall=True) or ""
    for number, table in enumerate(tables):
        mark = _MARK.format(number)
        text = text.replace(mark, table) if mark in text else f"{text}\n\n{table}"
    return text.strip()

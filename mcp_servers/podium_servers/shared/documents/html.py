"""HTML as Markdown, a part for each heading."""

import re
from collections.abc import Iterator
from typing import Any

from markdownify import ATX, MarkdownConverter

from podium_servers.errors import Refused
from podium_servers.shared.documents.model import Part
from podium_servers.shared.text_encoding import decode_markup

MAX_HTML_BYTES = 10 * 2**20
_HEADING_OR_CODE = re.compile(r"^```.*?^```$|^#{1,6} ([^\n]+)", re.MULTILINE | re.DOTALL)


class _Converter(MarkdownConverter):
    def convert_img(self, el: Any, text: str, parent_tags: Any) -> str:
        """Leave out the address, which may be the whole image in base64."""
        return f"[image: {el['alt']}]" if el.get("alt") else "[image]"

    def convert_title(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"{text}\n\n"


def markdown(html: str) -> str:
    converter = _Converter(
        bs4_options="lxml",
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return converter.convert(html).strip()


def sections(text: str) -> Iterator[Part]:
    """Split Markdown before each heading."""
    label, start = "", 0
    for found in _HEADING_OR_CODE.finditer(text):
        if found[1]:
            if before := text[start : found.start()].strip():
                yield Part(label, before)
            label, start = f"section {found[1].strip('*_ ')[:80]}", found.start()
    if rest := text[start:].strip():
        yield Part(label, rest)


def parts(data: bytes, name: str) -> Iterator[Part]:
    if len(data) > MAX_HTML_BYTES:
        raise Refused(f"{name} is over the limit of {MAX_HTML_BYTES >> 20} MiB for HTML. Split it up.")
    yield from sections(markdown(decode_markup(data)))

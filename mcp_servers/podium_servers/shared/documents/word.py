"""Word documents as Markdown, a part for each heading. They have no fixed pages."""

from collections.abc import Iterator

import mammoth

from podium_servers.shared.documents import html, office
from podium_servers.shared.documents.model import Part

MAX_XML_BYTES = 20 * 2**20
_STYLES = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"


def parts(data: bytes, name: str) -> Iterator[Part]:
    converted = mammoth.convert_to_html(
        office.checked(data, name, ".docx", MAX_XML_BYTES),
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    yield from html.sections(html.markdown(converted.value))

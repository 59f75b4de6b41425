"""A MkDocs hook for links that leave docs/. They work in the repository, but the site has no such page."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.pages import Page

_LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]*)[^)]*\)")


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, **_: object) -> str:
    """Replace each such link with the file's path. A link to a missing file stays, and fails the build."""
    docs = Path(config.docs_dir).resolve()

    def replace(link: re.Match[str]) -> str:
        target = ((docs / page.file.src_uri).parent / link[2]).resolve()
        if target.is_relative_to(docs) or not target.exists():
            return link[0]
        path = target.relative_to(docs.parent).as_posix()
        return f"`{path}`" if link[1].strip("`") == path else f"{link[1]} (`{path}` in the repository)"

    return _LINK.sub(replace, markdown)

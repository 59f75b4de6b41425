"""How the `files` server shows a file to a model, for Podium to do the same outside a tool call.

Import it on first use, to keep it out of launch.
"""

from podium_servers.files.diff import unified
from podium_servers.files.reading import as_document, parse_page, shown_text

__all__ = ["as_document", "parse_page", "shown_text", "unified"]

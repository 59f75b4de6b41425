"""Edits to a notebook's cells, whose text is stored as escaped JSON."""

import json
import re
from typing import Any

from podium_servers.errors import Refused
from podium_servers.files.nearest import nearest
from podium_servers.files.reading import shown_text
from podium_servers.files.text import Document, lines

_BETWEEN = "\n\0\n"


def cells(text: str) -> list[dict[str, Any]] | None:
    """None unless the text is a notebook."""
    try:
        found = list(json.loads(text)["cells"])
        return found if all(isinstance("".join(cell["source"]), str) for cell in found) else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def edited(file: Document, old: str, new: str, everywhere: bool, shown: str) -> str:
    """Replace `old` in the cells' source, or else in the JSON. The file keeps its indentation."""
    sources = ["".join(cell["source"]) for cell in cells(file.text) or ()]
    if not sources or (old in file.text and not any(old in source for source in sources)):
        return file.edited(old, new, everywhere, shown)
    if not any(old in source for source in sources):
        raise Refused(
            f"`old` is in no cell of {shown}. {nearest(shown_text(file.text.encode(), shown), old)}"
        )
    joined = Document(_BETWEEN.join(sources))
    if not everywhere and (count := joined.text.count(old)) > 1 and old:
        raise Refused(f"`old` occurs {count} times in {shown}. Include more of its cell, or set replace_all.")
    changed = joined.edited(old, new, everywhere, shown).split(_BETWEEN)
    if len(changed) != len(sources):
        raise Refused("`old` must lie inside one cell.")
    notebook = json.loads(file.text)
    for cell, before, after in zip(notebook["cells"], sources, changed, strict=True):
        if after != before:
            cell["source"] = after if isinstance(cell["source"], str) else lines(after)
    indent = re.match(r"\{\r?\n([ \t]*)", file.text)
    escaped = file.text.isascii() and "\\u" in file.text.replace("\\u001b", "")
    text = json.dumps(notebook, indent=indent[1] if indent else None, ensure_ascii=escaped)
    return file.rewritten(text + "\n" * file.text.endswith("\n"), shown)

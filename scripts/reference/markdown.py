"""The little Markdown that the pages need."""

import re
from collections.abc import Iterable, Sequence


def code(text: object) -> str:
    return f"`{text}`"


def prose(text: str) -> str:
    """One line, in which `--options` are code so that no site joins their dashes."""
    marked = re.sub(r"(`[^`]*`)|(?<![\w-])(--[a-z][\w-]*)", lambda match: match[1] or code(match[2]), text)
    return " ".join(marked.split())


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table without its empty columns. Sites disagree about a bar in code, so code is split at each."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = (
        " | ".join(prose(cell).replace("|", "`\\|`") for cell in row) for row in zip(*columns, strict=True)
    )
    top, *rest = (f"| {line} |" for line in lines)
    return "\n".join([top, "|---" * len(columns) + "|", *rest])
